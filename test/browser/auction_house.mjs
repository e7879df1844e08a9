// What the auction's scripts share. The arguments are the program, a directory for stores, and three free addresses.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import path from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as pause } from "node:timers/promises";
import { patience, screenshot } from "./browser.mjs";

export const [program, data, ...peers] = process.argv.slice(2);
const houses = [];

// startHouse returns the process once it serves, with its url, and a call that must succeed.
export async function startHouse(store, listen = "127.0.0.1:0", ...flags) {
  const house = spawn(program, ["-child", "-data", path.join(data, store), "-listen", listen, ...flags], { stdio: ["pipe", "pipe", "inherit"] });
  houses.push(house);
  const [line] = await once(createInterface(house.stdout), "line");
  const url = line.match(/http:\S+/)[0];
  const ask = async (method, route, body) => {
    const headers = { Connection: "close", "Content-Type": "application/json", "Idempotency-Key": crypto.randomUUID() };
    return until(`an answer to ${method} ${route}`, async () => {
      const response = await fetch(url + route, { method, body: JSON.stringify(body), headers });
      const text = await response.text();
      return response.status < 500 && { status: response.status, body: JSON.parse(text) };
    });
  };
  const call = async (...request) => {
    const { status, body } = await ask(...request);
    assert.equal(status, 200, JSON.stringify(body));
    return body;
  };
  const balances = () => until("the books to balance", async () => (await call("GET", "/audit")).balanced);
  return Object.assign(house, { url, ask, call, balances });
}

export async function kill(house) {
  if (house.kill("SIGKILL")) await once(house, "exit");
}

export const killHouses = () => Promise.all(houses.map(kill));

// until returns the first true value of check.
export async function until(what, check) {
  for (const end = Date.now() + patience; Date.now() < end; await pause(50)) {
    const value = await check();
    if (value) return value;
  }
  assert.fail(`gave up waiting for ${what}`);
}

export async function become(page, name) {
  await page.getByLabel("Your name").fill(name);
  await says(page, "balance", `${name} has`);
}

export async function openTab(beside, url) {
  const tab = await beside.context().newPage();
  await tab.goto(url);
  await says(tab, "connection", "Live");
  return tab;
}

export const button = (page, name) => page.getByRole("button", { name });
export const idle = (page) => page.waitForFunction(() => !document.querySelector("[aria-busy]"));
export const says = (page, id, text) => page.locator(`#${id}`).getByText(text).waitFor();
export const shows = (page, lot, cell) => page.getByRole("row").filter({ hasText: lot }).getByRole("cell", { name: cell, exact: true }).waitFor();

// screenshots also checks that the page fits a small phone and a desk.
export async function screenshots(page, name) {
  for (const width of [320, 1280]) {
    await page.setViewportSize({ width, height: 700 });
    assert(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), `${name} scrolls sideways at ${width}`);
    await screenshot(page, `${name}-${width}`, {});
  }
}
