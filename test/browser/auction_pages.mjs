import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { button, program, says, screenshots, shows, startHouse, until } from "./auction_house.mjs";
import { screenshot } from "./browser.mjs";

const pageSize = 20;
const names = Array.from({ length: 1025 }, (_, i) => `lot-${String(i).padStart(4, "0")}`);

// The page reaches each of more than a thousand open lots, and follows those that it shows.
export async function manyLots(page) {
  const house = await startHouse("pages");
  await house.call("POST", "/wallets/grace/deposits", { amount: 5000 });
  for (let first = 0; first < names.length; first += 25) {
    // A minute apart, so that they end in the order of their names.
    await Promise.all(names.slice(first, first + 25).map((name, i) => house.call("PUT", `/lots/${name}`, { seller: "alan", seconds: 3600 + 60 * (first + i) })));
  }
  await page.goto(house.url);
  const shown = () => page.locator("#lots td:first-child").allTextContents();
  const turn = async (button, number) => {
    await page.getByRole("button", { name: button }).click();
    await page.getByText(`Page ${number}`, { exact: true }).waitFor();
  };
  await says(page, "connection", "Live");
  await screenshots(page, "auction-full");

  // The answer to a bid is on the screen, wherever the list is scrolled to.
  for (const width of [320, 1280]) {
    await page.setViewportSize({ width, height: 500 });
    for (const name of [names[0], names[10], names[19]]) {
      await button(page, `for ${name}`).click();
      await says(page, "outcome", `for ${name} was refused: ada has only 0`);
      const box = await page.locator("#outcome").boundingBox();
      assert(box.y >= 0 && box.y + box.height <= 500, `at ${width} px the refusal for ${name} is off the screen`);
    }
    await screenshot(page, `auction-refused-${width}`, {});
  }

  // The load's lots end sooner, and so take the first page. Once they have closed, no other is missing.
  await promisify(execFile)(program, ["-load", "200ms", "-listen", new URL(house.url).host]);
  await until("the load's lots to go", async () => (await shown()).join() === names.slice(0, pageSize).join());
  const seen = await shown();
  const pages = Math.ceil(names.length / pageSize);
  for (let number = 2; number <= pages; number++) {
    await turn("Next", number);
    seen.push(...(await shown()));
  }
  assert.deepEqual(seen, names);
  assert(await page.getByRole("button", { name: "Next" }).isDisabled());

  await says(page, "connection", "Live");
  await house.call("POST", `/lots/${names.at(-1)}/bids`, { bidder: "grace", amount: 77 });
  await shows(page, names.at(-1), "77");
  await house.call("PUT", "/lots/last", { seller: "alan", seconds: 1_000_000 });
  await shows(page, "last", "nobody");
  await turn("Previous", pages - 1);
  assert.deepEqual(await shown(), names.slice(1000, 1020));
}
