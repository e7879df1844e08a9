// Feeds and indexes on the live page. feeds_test.go sets up the runtime.
import assert from "node:assert/strict";
import { screenshot, withPage } from "./browser.mjs";

const server = process.argv[2];
const markup = `<img src=x onerror="alert(1)">`;

await withPage(`${server}/debug/vertigo/`, { width: 1280 }, async (page) => {
  const rows = (section) => page.locator(`#${section} tbody tr`);
  const see = (selector, text) => page.locator(selector).filter({ hasText: text }).first().waitFor();

  await see("#alerts a[href='#feeds']", "4 feeds are in trouble");
  await see("#alerts a[href='#indexes']", "1 index leaves entities out");
  await see("#feeds tr", /parcel feed search failing.*the catalogue is full.*\d m?s$/);
  await see("#feeds tr", /parcel feed warehouse abandoned.*Kind\.DropFeed removes it/);
  await see("#feeds tr", `feed ${markup} failing${markup}`);
  await see("#indexes tr", `parcel index ${markup} incomplete`);
  assert.equal(await rows("feeds").filter({ hasText: "DropFeed" }).count(), 1);
  assert.equal(await page.locator("img").count(), 0);
  assert.doesNotMatch(await page.innerText("body"), /depot 4111/);

  for (const width of [320, 1280]) {
    await page.setViewportSize({ width, height: 900 });
    assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), `it scrolls sideways at ${width} px`);
    await screenshot(page, `feeds-${width}`);
  }

  await page.fill("#find", "catalogue");
  await see("#indexes", "Nothing matches");
  await see("#feeds tbody tr:only-child", "feed search");
  await page.fill("#find", "warehouse");
  await see("#feeds tbody tr:only-child", "feed warehouse");

  await fetch(`${server}/drop`, { method: "POST" });
  await see("#feeds", "Nothing matches");
  await see("#alerts a[href='#feeds']", "3 feeds are in trouble");
});
