// What the scripts of this directory share. script_test.go runs them, and says where Chromium is.
import assert from "node:assert/strict";
import path from "node:path";
import { chromium } from "playwright-core";

// Every wait is for a condition, so this only ends one that will never hold.
export const patience = 60_000;

// withPage opens url in a new Chromium, calls use with Playwright's page, and closes the browser. It fails if the
// page threw or logged an error, other than those that match expectedErrors. page.context().newPage() opens another
// tab, under the same checks.
export async function withPage(url, { width = 1280, height = 900, colorScheme = "light", expectedErrors = [] }, use) {
  const browser = await chromium.launch({ executablePath: process.env.VERTIGO_CHROMIUM });
  const errors = [];
  const note = (text) => expectedErrors.some((pattern) => pattern.test(text)) || errors.push(text);
  try {
    const context = await browser.newContext({ viewport: { width, height }, colorScheme });
    context.setDefaultTimeout(patience);
    context.on("console", (message) => message.type() === "error" && note(message.text()));
    context.on("weberror", (thrown) => note(String(thrown.error().stack ?? thrown.error())));
    const page = await context.newPage();
    await page.goto(url);
    await use(page);
  } finally {
    if (errors.length) console.error("The page's errors:", errors); // they often explain a wait that timed out
    await browser.close();
  }
  assert.deepEqual(errors, [], "the page had errors");
}

// screenshot saves name.png, if VERTIGO_SCREENSHOTS names a directory. The options are Playwright's.
export async function screenshot(page, name, options = { fullPage: true }) {
  const directory = process.env.VERTIGO_SCREENSHOTS;
  if (directory) await page.screenshot({ path: path.join(directory, `${name}.png`), ...options });
}
