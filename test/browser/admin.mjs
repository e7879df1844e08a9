// The admin page. admin_test.go sets up the runtime.
import assert from "node:assert/strict";
import { patience, screenshot, withPage } from "./browser.mjs";

const [adminURL, inspectURL] = process.argv.slice(2);
const markup = `<img src=x onerror="alert(1)">`;

await withPage(adminURL.replace("//", "//anyone:sesame@"), { expectedErrors: [/status of 404/] }, async (page) => {
  const panel = page.locator("#admin");
  const see = (text) => panel.filter({ hasText: text }).waitFor();
  const button = (name, within = panel) => within.getByRole("button", { name, exact: true });
  const follow = (name) => panel.getByRole("link", { name, exact: true }).first().click();
  const items = (list) => panel.getByRole("group", { name: list }).locator("li");
  const confirming = (answer, control) => Promise.all([page.waitForEvent("dialog").then((dialog) => dialog[answer]()), control.click()]);

  async function until(what, holds) {
    for (const deadline = Date.now() + patience; !(await holds()); ) assert.ok(Date.now() < deadline, `never saw ${what}`);
  }
  // The panel reads only when it is asked to.
  const refreshUntil = (pattern) => until(pattern, async () => {
    await button("Refresh").click();
    await panel.locator("button[aria-disabled]").waitFor({ state: "detached" });
    return pattern.test(await panel.innerText());
  });
  async function look(name) {
    for (const width of [320, 1280]) {
      await page.setViewportSize({ width, height: 900 });
      assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), `${name} scrolls sideways at ${width} px`);
      await screenshot(page, `admin-${name}-${width}`, {});
    }
  }
  const listed = async (path) => (await (await fetch(adminURL + path, { headers: { Authorization: "Bearer sesame" } })).json()).length;
  await until("all parked", async () => (await listed("stuck/purse")) === 25 && (await listed("workflows/courier?state=parked")) === 2);

  await page.locator("#state").filter({ hasText: "Live" }).waitFor();
  await follow("purse");
  await button("Show more", panel.getByRole("group", { name: "Stuck deliveries" })).click();
  await items("Stuck deliveries").nth(24).waitFor();
  await panel.getByRole("link", { name: markup }).waitFor();
  await page.evaluate(() => scrollTo(0, 0));
  await look("kind");

  await panel.getByRole("textbox", { name: "Key" }).fill("..");
  await page.keyboard.press("Enter");
  await see(`"account": 9223372036854775809`);
  await see(/rent pay, due .*to the landlord/);
  await see(`no funds for ${markup}`);
  assert.equal(await page.locator("img").count(), 0);
  await page.reload();
  await see("Admin / purse / ..");
  await look("entity");

  const milk = items("Stuck deliveries").filter({ hasText: "the milk" });
  await confirming("dismiss", button("Drop", milk));
  await button("Retry", items("Stuck deliveries").first()).click();
  await see("The delivery is being tried again.");
  await refreshUntil(/"paid": 1/);
  await confirming("accept", button("Drop", milk));
  await see("The delivery has been dropped.");
  assert.equal(await items("Stuck deliveries").count(), 0);

  await follow("purse");
  await confirming("accept", button("Drop all"));
  await see("Dropped 23.");

  await page.locator("[data-workflow=courier]").filter({ hasText: "parcel/1" }).click();
  await see(/Admin \/ courier \/ parcel\/1.*parked.*there is no van.*12 Rua Augusta.*pack done/s);
  assert.doesNotMatch(await panel.innerText(), /goroutine/, "the stack is folded away");
  await look("run");
  await button("Retry").click();
  await refreshUntil(/succeeded.*"delivered"/s);
  assert.equal(await button("Cancel run").count(), 0);

  await follow("courier");
  const slow = items("Runs").filter({ hasText: "slow" });
  await button("Retry", slow).click();
  await see("is being tried again");
  await follow("running");
  await panel.locator("strong").filter({ hasText: "running" }).waitFor();
  await confirming("accept", button("Cancel run", slow));
  await see("told to cancel");
  await follow("cancelled");
  await refreshUntil(/slow cancelled/);

  await panel.getByRole("textbox", { name: "Key" }).fill("nobody");
  await button("Open").click();
  await see("there is no such run");

  await page.goto(inspectURL);
  await page.locator("#state").filter({ hasText: "Live" }).waitFor();
  assert.equal(await panel.count(), 0, "the page of inspect has no panel");
});
