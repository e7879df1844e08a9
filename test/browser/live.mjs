// An operator's jobs on the live page. live_test.go sets up the runtime, and has the actions that act() names.
import assert from "node:assert/strict";
import { screenshot, withPage } from "./browser.mjs";

const server = process.argv[2];
const url = `${server}/debug/vertigo/`;
const act = async (name) => (await fetch(`${server}/${name}`, { method: "POST" })).text();

const see = (page, selector, text) => page.locator(selector).filter({ hasText: text }).first().waitFor();
const names = (page, list) => page.locator(`#${list} tbody th`).allInnerTexts();
const selected = (page) => page.evaluate(() => getSelection().toString());
const focused = (page) => page.evaluate(() => document.activeElement.textContent);
const answer = (page) => page.waitForResponse(/overview=/);

async function updates(page) {
  await answer(page);
  await answer(page); // the first has been drawn by now
}

async function search(page, text, selector, expected) {
  await page.fill("#find", text);
  await see(page, selector, expected);
}

async function tabTo(page, selector) {
  for (let presses = 0; presses < 100; presses++) {
    await page.keyboard.press("Tab");
    if (await page.evaluate((wanted) => document.activeElement.matches(wanted), selector)) return;
  }
  assert.fail(`the keyboard does not reach ${selector}`);
}

const markIsInView = (page, within) => page.locator(`${within} mark`).first().evaluate((mark) => {
  const [own, box] = [mark.getBoundingClientRect(), mark.parentNode.getBoundingClientRect()];
  return own.height > 0 && own.top >= box.top - 1 && own.bottom <= box.bottom + 1;
});

async function troubleComesFirst(page) {
  await see(page, "#verticles tr.under", /#1900 failed.*the cart is damaged/);
  await see(page, "#verticles tr.under", /#1700 refusing/);
  await see(page, "#verticles tr.under", /#1500 (restarted|panicked|dead letters)/);
  await see(page, "#alerts", "1 instance has failed");
  await see(page, "#panics summary", /40 × panic: order 10\d\d has no price/);
  await see(page, "#panics summary", /3 × panic: the cart is damaged.*and others/);
  assert.equal(await page.locator("#panics details").count(), 2);
}

async function flowsEntitiesAndNodes(page) {
  await see(page, "#flows tbody tr", /startFront to browser.startCart by cart\.\d+ and [\d,]+ more[1-9]/);
  await see(page, "#flows tbody tr", /startOrders to wallet entities by wallet.pay/);
  await see(page, "#flows tbody tr", /startFront to other nodes by archive/);
  const [lines, rows] = await page.evaluate(() => ["path", "tbody tr"].map((part) => document.querySelectorAll(`#flows ${part}`).length));
  assert.equal(lines, rows);
  await see(page, "#nodes tbody tr", /this node.*wallet 64/);
  await see(page, "#nodes tbody tr", /out of credit.*wallet 64.*archive, 10 of 10 spent/);
  await see(page, "#kinds td[data-label=mean]", /\d [µm]?s/);
  await see(page, "#kinds td[data-label='active keys']", /^[1-9]/);
  await page.click("#kinds .toggle");
  await see(page, "#kinds tr.under", /debtor-\d+ parked.*the wallet is empty/);
  await page.click("#kinds .toggle");
  await page.locator("#kinds tr.under").first().waitFor({ state: "detached" });
}

async function aBlockShowsItsCurrentStack(page) {
  await see(page, "#stuck mark", "writeReport");
  assert.ok(await markIsInView(page, "#stuck"));
  await page.evaluate(() => scrollTo(0, 0));
  await screenshot(page, "live-1280");
  await page.setViewportSize({ width: 390, height: 800 });
  await updates(page);
  assert.ok(await markIsInView(page, "#stuck"));
  await screenshot(page, "live-390");
  await page.setViewportSize({ width: 1280, height: 900 });
  await act("release");
}

async function eachBlockIsOneReport(page) {
  await page.fill("#find", "");
  const reports = page.locator("#blocked summary").filter({ hasText: "TestTheLivePage" });
  await reports.nth(1).waitFor();
  await page.locator("#stuck .card").waitFor({ state: "detached" });
  const shown = (await reports.allInnerTexts()).reverse().map((text) => Number(/for ([\d.]+) s/.exec(text)[1]));
  const lengths = JSON.parse(await act("lengths")).map((nanoseconds) => nanoseconds / 1e9);
  assert.equal(shown.length, 2);
  // The test in virtual time is exact. Here the watchdog may be kept waiting.
  lengths.forEach((length, i) => assert.ok(Math.abs(shown[i] - length) < 2, `${shown} for ${lengths}`));
}

async function namesCanBeRead(page) {
  for (const width of [320, 390, 768, 1280]) {
    await page.setViewportSize({ width, height: 900 });
    await search(page, "", "#addresses th", "cart.");
    const cramped = await page.evaluate(() => [...document.querySelectorAll("tbody th, .picture p, summary")]
      .filter((box) => box.clientWidth < 90 || box.scrollWidth > box.clientWidth + 1 || box.getBoundingClientRect().right > innerWidth)
      .map((box) => box.textContent));
    assert.deepEqual(cramped, [], `at ${width} px`);
    assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), `it scrolls sideways at ${width} px`);
    await search(page, "fulfilment", "#addresses", "Nothing matches");
    assert.deepEqual((await names(page, "verticles")).map((name) => name.split(".").at(-1).trim()), ["startPacking", "startPicking"]);
  }
  await search(page, "<img", "#verticles th", `<img src=x onerror="alert(1)">`);
  assert.equal(await page.locator("img").count(), 0);
}

async function everyRowCanBeFound(page) {
  await search(page, "tenant-1", "#verticles .pager", "of 111");
  assert.equal((await names(page, "verticles"))[0].trim(), "tenant-1");
  for (const list of ["addresses", "flows", "kinds", "nodes", "panics", "blocked", "deadLetters", "places"]) await see(page, `#${list}`, "Nothing matches");
  await page.getByRole("button", { name: "Last page of verticles" }).click();
  await see(page, "#verticles th", "tenant-199");
  await search(page, "1234", "#verticles tr.under", "#1234");
  await see(page, "#addresses th", "cart.1234");
}

async function theKeyboardKeepsItsPlace(page) {
  await page.goto(url);
  await tabTo(page, "#find");
  await page.keyboard.type("startCart");
  await see(page, "#addresses", "Nothing matches");
  await tabTo(page, "#verticles .toggle");
  await page.keyboard.press("Enter");
  await see(page, "#verticles .pager", "1–20 of 2,000");
  await tabTo(page, "#verticles [aria-label^=Next]");
  await page.keyboard.press("Space");
  await see(page, "#verticles .pager", "21–40 of 2,000");
  await updates(page);
  assert.equal(await focused(page), "Next");
  await page.reload();
  await see(page, "#verticles .pager", "21–40 of 2,000");
  assert.equal(await focused(page), "Next");
}

async function anOpenStackStays(page) {
  await page.goto(`${url}?find=price`);
  await see(page, "#panics summary", "40 ×");
  await tabTo(page, "#panics summary");
  await page.keyboard.press("Enter");
  await see(page, "#panics details[open] mark", "startOrders");
  assert.ok(await markIsInView(page, "#panics"));
  await page.locator("#panics pre").evaluate((pre) => getSelection().selectAllChildren(pre));
  const text = await selected(page);
  assert.match(text, /order 10\d\d has no price/);
  await act("panic");
  await see(page, "#panics summary", "41 ×");
  assert.equal(await selected(page), text);
  assert.match(await focused(page), /41 ×/);

  await page.locator("#panics mark").evaluate((mark) => getSelection().selectAllChildren(mark));
  const frame = await selected(page);
  await page.reload();
  await see(page, "#panics details[open]", "order 2000");
  assert.equal(await selected(page), frame);
  assert.match(await focused(page), /41 ×/);

  const colleague = await page.context().newPage();
  await colleague.goto(page.url());
  await see(colleague, "#panics details[open]", "order 2000");
  assert.equal(await colleague.inputValue("#find"), "price");
  await colleague.close();
}

async function oldDataSaysSo(page) {
  await page.clock.install();
  await page.goto(url);
  await see(page, "#state", "Live");
  await page.evaluate(() => scrollTo(0, document.body.scrollHeight));
  await act("freeze");
  await page.waitForRequest(/overview=/); // which hangs, so nothing newer can come
  await page.clock.runFor(2000); // after the pause of 1 s before that request
  assert.match(await page.innerText("#status"), /Stale data \d+ s old/);
  assert.ok(await page.locator("#status").evaluate((status) => scrollY > 500 && status.getBoundingClientRect().top >= 0));
  await screenshot(page, "live-stale", {});
  await act("thaw");
  await see(page, "#state", "Live");

  await act("close");
  await see(page, "#status", /Closed data \d+ s old/);
  assert.match(await page.innerText("#charts .figure"), /^0\s/);
  await see(page, "#flows", "Nothing is being sent");
}

await withPage(url, { width: 1280 }, async (page) => {
  const run = async (...jobs) => {
    for (const job of jobs) {
      console.log(`${(performance.now() / 1000).toFixed(1)} s: ${job.name}`);
      await job(page).catch(async (error) => {
        console.log(await page.innerText("body"));
        throw error;
      });
    }
  };
  await run(troubleComesFirst, flowsEntitiesAndNodes, aBlockShowsItsCurrentStack, namesCanBeRead, everyRowCanBeFound, eachBlockIsOneReport);
  await page.setViewportSize({ width: 390, height: 800 });
  await page.emulateMedia({ colorScheme: "dark" });
  await run(everyRowCanBeFound, theKeyboardKeepsItsPlace, anOpenStackStays, oldDataSaysSo);
});
