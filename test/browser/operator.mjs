// What an operator relies on the live page for. operator_test.go sets up the runtimes, and has the actions that act() names.
import assert from "node:assert/strict";
import { screenshot, withPage } from "./browser.mjs";

const [server, which, host] = process.argv.slice(2);
const act = (name) => fetch(`${server}/${name}`, { method: "POST" });
const see = (page, selector, text) => page.locator(selector).filter({ hasText: text }).first().waitFor();
const texts = (page, selector) => page.locator(selector).allInnerTexts();
const lanes = async (page) => (await texts(page, "#addresses tbody th")).map((name) => Number(/\d+/.exec(name)));
const sortBy = (page, list, name) => page.locator(`#${list} thead`).getByRole("button", { name, exact: true }).click();

async function updates(page) {
  await page.waitForResponse(/overview=/);
  await page.waitForResponse(/overview=/); // the first has been drawn by now
}

// The lanes are in three sixes, each of one rate.
const sixesAre = (page, wanted) => page.waitForFunction((sixes) => [...document.querySelectorAll("#addresses tbody th")]
  .map((name) => Math.floor(/\d+/.exec(name.textContent) / 6)).join("") === sixes, wanted);

async function fits(page, name) {
  for (const width of [320, 1280]) {
    await page.setViewportSize({ width, height: 900 });
    assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), `it scrolls sideways at ${width} px`);
    await page.evaluate(() => scrollTo(0, 0));
    await screenshot(page, `${name}-${width}`);
  }
}

async function theBusiestComeFirstAndColumnsSort(page) {
  await page.goto(`${server}/traffic/`);
  await sixesAre(page, "222222111111000");
  await sortBy(page, "addresses", "sent");
  await see(page, "#addresses [aria-sort=descending]", "sent");
  await sortBy(page, "addresses", "sent");
  await see(page, "#addresses [aria-sort=ascending]", "sent");
  await sixesAre(page, "000000111111222");
  await page.setViewportSize({ width: 320, height: 900 });
  await sortBy(page, "addresses", "address");
  await see(page, "#addresses [aria-sort=ascending]", "address");
  await page.reload();
  await see(page, "#addresses [aria-sort=ascending]", "address");
  assert.deepEqual(await lanes(page), [...Array(15).keys()]);
  await fits(page, "traffic");
}

async function aPauseKeepsItsFigures(page) {
  await page.goto(`${server}/traffic/`);
  await sixesAre(page, "222222111111000");
  await page.click("#pause");
  await see(page, "#state", "Paused");
  const figures = () => texts(page, "#addresses tbody tr, #charts .figure, #verticles tbody tr:not(.under), #places tbody tr");
  const frozen = await figures();
  await see(page, "#age", /data ([2-9]|\d\d+) s old/); // so the runtime has newer ones
  await page.click("#verticles .toggle");
  await see(page, "#verticles tr.under", "#17");
  assert.deepEqual(await figures(), frozen);
  await page.fill("#find", "lane.12");
  await see(page, "#addresses", "The search hides 17");
  assert.ok(frozen.includes(await page.innerText("#addresses tbody tr")));
  await page.click("#pause");
  await see(page, "#state", "Live");
  await page.waitForFunction((old) => !old.includes(document.querySelector("#addresses tbody tr").innerText), frozen);
}

async function rowsStayWhileTheyAreRead(page) {
  await page.goto(`${server}/traffic/`);
  await sixesAre(page, "222222111111000");
  await see(page, "#flows tbody tr", "lane");
  await page.hover("#addresses tbody tr:nth-child(8)");
  await see(page, "#age", "rows keep their order");
  const order = await lanes(page);
  await act("swap");
  const colleague = await page.context().newPage();
  await colleague.goto(`${server}/traffic/`);
  await sixesAre(colleague, "000000111111222");
  await colleague.close();
  await updates(page);
  assert.deepEqual(await lanes(page), order);
  await see(page, "#addresses tbody tr:first-child td[data-label='per s']", /^0$/); // and yet the figures are new
  await page.mouse.move(0, 0);
  await sixesAre(page, "000000111111222");
}

async function aSearchFindsErrorsOfManyLines(page) {
  await page.goto(`${server}/trouble/`);
  await see(page, "#alerts", "13 deliveries are stuck");
  await see(page, "#alerts", "5 instances have failed");
  for (const [text, key] of [["debtor-7", "debtor-7"], ["r11x", "debtor-11"], ["debtor-3 bank", "debtor-3"]]) {
    await page.fill("#find", text);
    await see(page, "#kinds [data-item]", key);
    await see(page, "#kinds", "The search hides 12");
  }
  assert.equal(await page.innerText("#kinds .error"), "the bank says no\nreference R3X");
  await page.fill("#find", "R99X");
  await page.locator("#kinds [data-kind=debt][data-key='odd%2F%20%2B%FF'][data-item]").waitFor();

  await page.fill("#find", "folio twelve");
  await see(page, "#kinds", "Nothing matches");
  await see(page, "#verticles", "and 2 more");
  for (const list of ["#verticles", "#panics"]) assert.equal((await texts(page, `${list} .error`))[0], "panic: the ledger is torn\nat folio twelve");
}

async function heldMessagesAndForgottenLettersAreSaid(page) {
  await page.fill("#find", "");
  await see(page, "#alerts a[href='#addresses']", "1 address holds messages and handles none");
  await see(page, "#addresses tbody tr", /held stalled.*50K/);
  await act("lose");
  await see(page, "#deadLetters", /Only the latest 32 rows are kept, which leaves out 13 earlier/); // with the ledger's five
  await see(page, "#addresses tbody tr:first-child", "held stalled");
}

async function aSlowStoreLeavesTheLastRows(page) {
  await page.click("#kinds .toggle");
  await see(page, "#kinds .pager", "1–10 of 13");
  const rows = await texts(page, "#kinds tr.under");
  await act("slow");
  await see(page, "#kinds", /The store is slow, so the stuck deliveries are old: they were read at \d/);
  assert.deepEqual(await texts(page, "#kinds tr.under"), rows);
  await page.getByRole("button", { name: "Next page of the stuck deliveries" }).click();
  await see(page, "#kinds .pager", "11–13 of 13");
  await fits(page, "trouble");
  await act("mend");
  await page.locator("#kinds .remark").waitFor({ state: "detached" });
}

async function aBlockIsNeitherHiddenNorForgotten(page) {
  await page.goto(`${server}/blocking/?find=nonsense`);
  await see(page, "#stuck", "The search hides 1 stuck task");
  await page.getByRole("link", { name: "Clear the search" }).click();
  await see(page, "#stuck mark", "writeReport");
  assert.equal(await page.inputValue("#find"), "");
  await act("release");
  await page.locator("#stuck .card").waitFor({ state: "detached" });
  assert.match(await page.innerText("#alerts"), /^1 task was blocked\s+0 instances$/);
}

async function anotherNodeShowsWhatIsStuck(page) {
  const ownerOn = async (node) => {
    await page.goto(`${server}/${node}/?find=debtor-7`);
    await see(page, "#alerts", "13 deliveries are stuck");
    await see(page, "#kinds [data-key=debtor-7]", /parked.*the bank says no/);
    await see(page, "#kinds td[data-label=stuck]", /^13$/);
    assert.equal(await page.innerText("#kinds .owner .name"), host);
    return page.getAttribute("#kinds .owner [title]", "title");
  };
  assert.equal(await ownerOn("owner"), await ownerOn("other"));
  await see(page, "#kinds", "debt not on this node");
}

async function nodesHaveNamesAndTheirTrafficCounts(page) {
  const owner = await page.getAttribute("#kinds .owner [title]", "title");
  await page.fill("#find", "");
  await see(page, "#nodes tbody tr:nth-child(1)", "this node");
  await see(page, "#nodes tbody tr:nth-child(2)", `${host} ${owner.slice(0, 8)}`);
  await page.click("#kinds .toggle");
  await see(page, "#addresses tbody tr", /far 1 remote, ([1-9]\d*) per s to other nodes0\1/); // then its consumers, and its rate
  await see(page, "#charts .figure", /^[1-9]/);
  await see(page, "#kinds .pager", "1–10 of 13");
  await fits(page, "other-node");
}

const jobs = {
  postgres: [anotherNodeShowsWhatIsStuck],
  all: [
    aSearchFindsErrorsOfManyLines, heldMessagesAndForgottenLettersAreSaid, aSlowStoreLeavesTheLastRows, aBlockIsNeitherHiddenNorForgotten,
    anotherNodeShowsWhatIsStuck, nodesHaveNamesAndTheirTrafficCounts, theBusiestComeFirstAndColumnsSort, aPauseKeepsItsFigures, rowsStayWhileTheyAreRead,
  ],
};

await withPage("about:blank", { width: 1280 }, async (page) => {
  for (const job of jobs[which]) {
    console.log(`${(performance.now() / 1000).toFixed(1)} s: ${job.name}`);
    await page.mouse.move(0, 0);
    await job(page).catch(async (error) => {
      console.log(await page.innerText("body"));
      throw error;
    });
  }
});
