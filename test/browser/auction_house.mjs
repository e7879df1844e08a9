// What the auction's scripts share. Their arguments are the program and a directory for its store.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { screenshot } from "./browser.mjs";

const [program, data] = process.argv.slice(2);

// startHouse returns the process once it serves, with its url, and a call that must succeed.
export async function startHouse(listen) {
  const house = spawn(program, ["-child", "-data", data, "-listen", listen], { stdio: ["pipe", "pipe", "inherit"] });
  const [line] = await once(createInterface(house.stdout), "line");
  const url = line.match(/http:\S+/)[0];
  const call = async (method, path, body) => {
    const response = await fetch(url + path, { method, body: JSON.stringify(body), headers: { Connection: "close" } });
    assert.equal(response.status, 200, await response.text());
  };
  return Object.assign(house, { url, call });
}

export const says = (page, id, text) => page.locator(`#${id}`).getByText(text).waitFor();
export const shows = (page, lot, cell) => page.getByRole("row").filter({ hasText: lot }).getByRole("cell", { name: cell, exact: true }).waitFor();

// screenshots also checks that the page fits a small phone and a desk.
export async function screenshots(page, name) {
  for (const width of [320, 1280]) {
    await page.setViewportSize({ width, height: 700 });
    assert(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), `${name} scrolls sideways at ${width}`);
    await screenshot(page, `${name}-${width}`);
  }
}
