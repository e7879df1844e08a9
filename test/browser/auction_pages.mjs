// The page reaches each of more than a thousand open lots, and follows those that it shows.
import assert from "node:assert/strict";
import { says, screenshots, shows, startHouse } from "./auction_house.mjs";
import { withPage } from "./browser.mjs";

const pageSize = 20;
const names = Array.from({ length: 1025 }, (_, i) => `lot-${String(i).padStart(4, "0")}`);
const house = await startHouse("127.0.0.1:0");

try {
  await house.call("POST", "/wallets/grace/deposits", { amount: 5000 });
  for (let first = 0; first < names.length; first += 25) {
    // A minute apart, so that they end in the order of their names.
    await Promise.all(names.slice(first, first + 25).map((name, i) => house.call("PUT", `/lots/${name}`, { seller: "alan", seconds: 3600 + 60 * (first + i) })));
  }
  await withPage(house.url, {}, async (page) => {
    const shown = () => page.locator("#lots td:first-child").allTextContents();
    const turn = async (button, number) => {
      await page.getByRole("button", { name: button }).click();
      await page.getByText(`Page ${number}`, { exact: true }).waitFor();
    };
    await says(page, "connection", "Live");
    await screenshots(page, "auction-full");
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
  });
} finally {
  house.stdin.end();
}
