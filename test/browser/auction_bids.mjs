// Scenes that share one auction house. Each has its own names.
import assert from "node:assert/strict";
import { become, button, idle, openTab, says, screenshots, shows, until } from "./auction_house.mjs";

// arrive opens a lot of alan's, and shows the page to a bidder who has 500.
async function arrive(page, house, bidder, lot) {
  await house.call("POST", `/wallets/${bidder}/deposits`, { amount: 500 });
  await house.call("PUT", `/lots/${lot}`, { seller: "alan", seconds: 86_400 });
  await page.goto(house.url);
  await become(page, bidder);
  await shows(page, lot, "nobody");
}

export async function keptName(page, house) {
  await arrive(page, house, "edsger", "pen");
  const other = await openTab(page, house.url);
  await says(other, "balance", "edsger has 500");
  await become(other, "barbara");
  await other.close();

  await page.reload();
  await button(page, "Bid 10 for pen").click();
  await shows(page, "pen", "edsger");
  await says(page, "balance", "edsger has 490");
}

export async function raiseAndOwnLot(page, house) {
  await arrive(page, house, "leslie", "lamp");
  await house.call("POST", "/lots/lamp/bids", { bidder: "leslie", amount: 250 });
  await button(page, "Bid 260 for lamp").click();
  await says(page, "balance", "leslie has 240 to spend, and 260 in bids");

  await idle(page);
  await house.call("POST", "/wallets/alan/deposits", { amount: 500 });
  await become(page, "alan");
  assert(await button(page, "Yours: lamp").isDisabled());
  await button(page, "Yours: lamp").press("Enter");
  await says(page, "outcome", "a seller may not bid for their own lot");
  await house.balances();
}

// The first try is held up, and then counts but loses its answer.
export async function slowServer(page, house) {
  await arrive(page, house, "tony", "rug");
  const held = new Promise((hold) => page.route("**/bids", hold, { times: 1 }));
  await button(page, "for rug").click();
  const route = await held;
  await says(page, "outcome", "Bidding 10 for rug…");
  assert(await button(page, "for rug").isDisabled());

  await route.fetch();
  await route.abort();
  await says(page, "outcome", "You bid 10 for rug.");
  await says(page, "balance", "tony has 490 to spend, and 10 in bids");
}

// All can be seen, as windows side by side are, and the browser has only six connections for them.
export async function sevenTabs(page, house) {
  await arrive(page, house, "niklaus", "desk");
  const tabs = [page];
  while (tabs.length < 7) tabs.push(await openTab(page, house.url));
  await button(tabs.at(-1), "Bid 10 for desk").click();
  await button(page, "Bid 20 for desk").click();
  for (const tab of tabs) await shows(tab, "desk", "20");
  for (const tab of tabs.slice(1)) await tab.close();
}

export async function results(seller, house) {
  await seller.goto(house.url);
  const [loser, winner] = [await openTab(seller, house.url), await openTab(seller, house.url)];
  // A slow machine may not list the lot and bid twice before it closes, and then tries a longer one.
  for (let seconds = 2; ; seconds *= 2) {
    assert(seconds < 100, "no lot stayed open for two bids");
    const lot = `vase-${seconds}`;
    const [sam, lou, win] = ["sam", "lou", "win"].map((name) => `${name}-${seconds}`);
    for (const name of [lou, win]) await house.call("POST", `/wallets/${name}/deposits`, { amount: 500 });
    await Promise.all([become(seller, sam), become(loser, lou), become(winner, win)]);
    for (const name of [`un${lot}`, lot]) await house.call("PUT", `/lots/${name}`, { seller: sam, seconds });
    const row = seller.getByRole("row").filter({ has: seller.getByRole("cell", { name: lot, exact: true }) });
    await house.ask("POST", `/lots/${lot}/bids`, { bidder: lou, amount: 100 });
    const last = await house.ask("POST", `/lots/${lot}/bids`, { bidder: win, amount: 120 });
    const listed = await row.waitFor({ timeout: 1000 * seconds }).then(() => true, () => false);
    if (last.status !== 200 || !listed) continue;

    await says(loser, "results", `You lost the lead for ${lot}: 100 refunded.`);
    await says(loser, "balance", "has 500 to spend, and 0 in bids");
    await says(winner, "results", `You won ${lot} for 120.`);
    await says(winner, "outcome", `You won ${lot} for 120.`);
    await says(winner, "balance", "has 380 to spend, and 0 in bids");
    await says(seller, "results", `You sold ${lot} for 120.`);
    await says(seller, "results", `Nobody bid for your un${lot}.`);
    await says(seller, "balance", "has 120 to spend");
    await screenshots(seller, "auction-sold");
    await house.balances();
    await row.waitFor({ state: "detached" });
    break;
  }
  await Promise.all([loser.close(), winner.close()]);
}

// The page's clock moves only as told, so the clicks are as far apart on any machine. The answer to the first
// comes before the second, which is the worst case.
export async function doubleClicks(page, house) {
  await page.clock.install({ time: Date.now() - 3_600_000 });
  await arrive(page, house, "donald", "book");
  await page.clock.pauseAt(Date.now());
  const calls = [];
  page.on("request", (request) => request.method() !== "GET" && calls.push(request.url()));
  const twice = async (name, gap, done) => {
    await button(page, name).click();
    await says(page, "outcome", done);
    await page.clock.runFor(gap);
    await button(page, name).click({ force: true });
    await page.clock.runFor(1000);
  };
  const gaps = [60, 150, 300];
  for (const [i, gap] of gaps.entries()) {
    await twice("for book", gap, `You bid ${10 * (i + 1)} for book.`);
    await until("the price", async () => {
      await page.clock.runFor(250); // a stream may be due to be opened
      return button(page, `Bid ${10 * (i + 2)} for book`).isVisible();
    });
    await twice("Deposit", gap, "You deposited 500.");
  }
  for (const gap of gaps) { // last, since a new lot moves the rows
    await page.getByLabel("Sell").fill(`map-${gap}`);
    await twice("Open lot", gap, `map-${gap} is open`);
  }
  await page.clock.resume();
  await says(page, "balance", "donald has 1970 to spend, and 30 in bids");
  assert.equal(calls.length, 9, calls.join("\n"));
}
