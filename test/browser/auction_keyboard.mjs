import assert from "node:assert/strict";
import { idle, kill, openTab, says, screenshots, shows, startHouse } from "./auction_house.mjs";

// Every tab of a headless browser is visible, so this tells the page what a real one would.
const setHidden = (page, hidden) => page.evaluate((value) => {
  Object.defineProperty(document, "hidden", { value, configurable: true });
  document.dispatchEvent(new Event("visibilitychange"));
}, hidden);

// One window bids by keyboard and another watches, through a kill of the auction house.
export async function keyboardAndRestart(phone) {
  let house = await startHouse("keyboard");
  const call = (...request) => house.call(...request);
  await call("POST", "/wallets/grace/deposits", { amount: 5000 });
  await call("PUT", "/lots/clock", { seller: "alan", seconds: 3600 });
  await call("PUT", `/lots/${"a-very-long-name".repeat(4)}`, { seller: "alan", seconds: 3600 });
  await phone.goto(house.url);
  await says(phone, "connection", "Live");
  const desk = await openTab(phone, house.url);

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
  await shows(phone, "vase", "nobody");
  await tabTo("for clock");
  await phone.keyboard.press("Enter");
  await shows(desk, "clock", "10");

  await call("POST", "/lots/clock/bids", { bidder: "grace", amount: 100 });
  await shows(phone, "clock", "100");
  await says(phone, "results", "10 refunded");
  await idle(phone);
  await phone.keyboard.press("Enter"); // the focus has stayed on the button
  await shows(desk, "clock", "110");
  await says(desk, "balance", "ada has 390 to spend, and 110 in bids");
  await screenshots(desk, "auction");

  await kill(house);
  await says(desk, "connection", "Not connected");
  house = await startHouse("keyboard", new URL(house.url).host);
  await call("POST", "/lots/clock/bids", { bidder: "grace", amount: 900 });
  await call("PUT", "/lots/brief", { seller: "alan", seconds: 3600 });
  for (const page of [phone, desk]) {
    await says(page, "connection", "Live");
    await shows(page, "clock", "900");
    await shows(page, "brief", "nobody");
    await says(page, "balance", "ada has 500 to spend, and 0 in bids");
  }
  await idle(phone);
  await phone.keyboard.press("Enter");
  await phone.locator("#outcome.bad").waitFor(); // ada cannot afford it

  await desk.getByLabel("Your name").fill("grace");
  await desk.getByLabel("Your name").blur();
  await says(desk, "balance", "grace has 4100 to spend, and 900 in bids");

  // A hidden tab holds no connection, and catches up when it is seen again.
  await setHidden(desk, true);
  await says(desk, "connection", "Connecting");
  await call("POST", "/lots/clock/bids", { bidder: "grace", amount: 950 });
  await setHidden(desk, false);
  await shows(desk, "clock", "950");
  await desk.close();
}
