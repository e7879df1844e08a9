// One window bids by keyboard and another watches, through a kill of the auction house.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { screenshot, withPage } from "./browser.mjs";

const [program, data] = process.argv.slice(2);

async function start(listen) {
  const house = spawn(program, ["-child", "-data", data, "-listen", listen], { stdio: ["pipe", "pipe", "inherit"] });
  const [line] = await once(createInterface(house.stdout), "line");
  return Object.assign(house, { url: line.match(/http:\S+/)[0] });
}

let house = await start("127.0.0.1:0");
const call = async (method, path, body) => {
  const response = await fetch(house.url + path, { method, body: JSON.stringify(body), headers: { Connection: "close" } });
  assert.equal(response.status, 200, await response.text());
};
const says = (page, id, text) => page.locator(`#${id}`).getByText(text).waitFor();
const shows = (page, lot, price) => page.getByRole("row").filter({ hasText: lot }).getByRole("cell", { name: price, exact: true }).waitFor();

try {
  await call("POST", "/wallets/grace/deposits", { amount: 5000 });
  await call("PUT", "/lots/clock", { seller: "alan", seconds: 3600 });
  await call("PUT", `/lots/${"a-very-long-name".repeat(4)}`, { seller: "alan", seconds: 3600 });
  await withPage(house.url, { width: 390, height: 700, expectedErrors: [/net::ERR_|402/] }, async (phone) => {
    const desk = await phone.context().newPage();
    await desk.setViewportSize({ width: 1280, height: 700 });
    await desk.goto(house.url);
    for (const page of [phone, desk]) await says(page, "connection", "Live");

    const tabTo = async (name) => {
      const target = phone.getByRole("button", { name });
      for (let presses = 0; !(await target.evaluate((button) => button === document.activeElement)); presses++) {
        assert(presses < 20, `the keyboard cannot reach ${name}`);
        await phone.keyboard.press("Tab");
      }
    };
    await tabTo("Deposit");
    await phone.keyboard.press("Enter");
    await says(phone, "outcome", "You have 500");
    await phone.keyboard.press("Tab");
    await phone.keyboard.type("vase\n");
    await shows(desk, "vase", "nobody");
    await tabTo("for clock");
    await phone.keyboard.press("Enter");
    await shows(desk, "clock", "10");

    await call("POST", "/lots/clock/bids", { bidder: "grace", amount: 100 });
    await shows(phone, "clock", "100");
    await phone.keyboard.press("Enter"); // the focus has stayed on the button
    await shows(desk, "clock", "110");
    for (const [name, page] of Object.entries({ "auction-390": phone, "auction-1280": desk })) {
      assert(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), `${name} scrolls sideways`);
      await screenshot(page, name);
    }

    house.kill("SIGKILL");
    await once(house, "exit");
    await says(desk, "connection", "Not connected");
    house = await start(new URL(house.url).host);
    await call("POST", "/lots/clock/bids", { bidder: "grace", amount: 900 });
    await call("PUT", "/lots/brief", { seller: "alan", seconds: 3600 });
    for (const page of [phone, desk]) {
      await says(page, "connection", "Live");
      await shows(page, "clock", "900");
      await shows(page, "brief", "nobody");
    }
    await phone.keyboard.press("Enter");
    await phone.locator("#outcome.bad").waitFor(); // ada cannot afford it
  });
} finally {
  house.stdin.end();
}
