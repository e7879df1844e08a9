// One window bids by keyboard and another watches, through a kill of the auction house.
import assert from "node:assert/strict";
import { once } from "node:events";
import { says, screenshots, shows, startHouse } from "./auction_house.mjs";
import { withPage } from "./browser.mjs";

let house = await startHouse("127.0.0.1:0");
const call = (...request) => house.call(...request);

// Every tab of a headless browser is visible, so this tells the page what a real one would.
const setHidden = (page, hidden) => page.evaluate((value) => {
  Object.defineProperty(document, "hidden", { value, configurable: true });
  document.dispatchEvent(new Event("visibilitychange"));
}, hidden);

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
    for (const page of [phone, desk]) await says(page, "balance", "ada has 500 to spend");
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
    await says(desk, "balance", "ada has 390 to spend, and 110 in bids");
    await screenshots(desk, "auction");

    house.kill("SIGKILL");
    await once(house, "exit");
    await says(desk, "connection", "Not connected");
    house = await startHouse(new URL(house.url).host);
    await call("POST", "/lots/clock/bids", { bidder: "grace", amount: 900 });
    await call("PUT", "/lots/brief", { seller: "alan", seconds: 3600 });
    for (const page of [phone, desk]) {
      await says(page, "connection", "Live");
      await shows(page, "clock", "900");
      await shows(page, "brief", "nobody");
      await says(page, "balance", "ada has 500 to spend, and 0 in bids");
    }
    await phone.keyboard.press("Enter");
    await phone.locator("#outcome.bad").waitFor(); // ada cannot afford it

    await desk.getByLabel("Your name").fill("grace");
    await desk.getByLabel("Your name").blur();
    await says(desk, "balance", "grace has 4100 to spend, and 900 in bids");

    // Hidden tabs hold no connection, so more than six can be open. Each catches up when it is seen again.
    await setHidden(desk, true);
    for (let tabs = 0; tabs < 6; tabs++) {
      const tab = await phone.context().newPage();
      await tab.goto(house.url);
      await says(tab, "connection", "Live");
      await setHidden(tab, true);
    }
    await call("POST", "/lots/clock/bids", { bidder: "grace", amount: 950 });
    await setHidden(desk, false);
    await shows(desk, "clock", "950");

    // A lot that closes leaves the page. On a slow machine it may close before the page has listed it.
    for (let seconds = 2; ; seconds *= 2) {
      const row = desk.getByRole("row").filter({ hasText: `fleeting-${seconds}` });
      await call("PUT", `/lots/fleeting-${seconds}`, { seller: "alan", seconds });
      const listed = await row.waitFor({ timeout: 1000 * seconds }).then(() => true, () => false);
      assert(listed || seconds < 30, "a new lot is never listed");
      if (!listed) continue;
      await row.waitFor({ state: "detached" });
      break;
    }
  });
} finally {
  house.stdin.end();
}
