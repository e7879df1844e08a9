// Parked and failing runs on the live page. runs_test.go sets up the runtime.
import assert from "node:assert/strict";
import { screenshot, withPage } from "./browser.mjs";

const server = process.argv[2];
const markup = `<img src=x onerror="alert(1)">`;

await withPage(`${server}/debug/vertigo/`, { width: 1280 }, async (page) => {
  const see = (selector, text) => page.locator(selector).filter({ hasText: text }).first().waitFor();

  await see("#alerts a[href='#runs']", "1 run is parked");
  await see("#alerts a[href='#runs']", "13 runs are failing");
  await see("#runs li:first-child", /fulfil run order-0 parked.*step charge, 1 attempt, started .*panic: the order has no price/);
  await see("#runs li", /fulfil run order-11 failing.*step charge, ([2-9]|\d\d+) attempts, .*the bank does not answer/);

  const hostile = await page.locator("#runs li").filter({ hasText: markup }).innerText();
  assert.equal(hostile.split(markup).length - 1, 3, "the key, the step and the error are shown as text");
  assert.equal(await page.locator("img").count(), 0);
  assert.doesNotMatch(await page.innerText("body"), /card 4111/);

  for (const width of [320, 1280]) {
    await page.setViewportSize({ width, height: 900 });
    assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), `it scrolls sideways at ${width} px`);
    await screenshot(page, `runs-${width}`);
  }

  await page.getByRole("button", { name: "Next page of parked and failing runs" }).click();
  await see("#runs .pager", "11–14 of 14");
  await page.fill("#find", "order-1");
  await see("#runs li:first-child", "run order-1 failing");
  await page.fill("#find", "no such words");
  await see("#runs", "Nothing matches");

  await page.fill("#find", "");
  await fetch(`${server}/mend`, { method: "POST" });
  await see("#runs", "None.");
  assert.equal(await page.locator("#alerts a[href='#runs']").count(), 0);
});
