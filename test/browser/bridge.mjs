// Runs Vert.x's own client, unchanged, against two bridges: one from node, and one from a page.
import assert from "node:assert/strict";
import NodeEventBus from "@vertx/eventbus-bridge-client.js";
import { patience, withPage } from "./browser.mjs";

const [forNode, forPage] = process.argv.slice(2);

// converse returns all that the client saw. It also runs in the page, so it uses nothing from outside itself.
async function converse({ url, stop, timeout, Client = globalThis.EventBus }) {
  const open = () => new Promise((resolve, reject) => {
    const bus = new Client(url, { timeout });
    bus.onopen = () => resolve(bus);
    bus.onclose = (event) => reject(new Error(`closed: ${event.reason}`));
  });
  const [bus, other] = [await open(), await open()];
  const ask = (address, body, headers = {}, from = bus) =>
    new Promise((resolve) => from.send(address, body, headers, (error, reply) => resolve(error ?? reply)));
  const refusal = (act) => new Promise((resolve) => {
    bus.onerror = (error) => resolve(error.body);
    act();
  });
  const seen = {};

  const added = await ask("add", { a: 1, b: 2 }, { user: "ada" });
  seen.added = [added.body, added.headers];
  seen.failures = [await ask("add", { a: -1 }), await ask("nobody.here", 1), (await ask("add", "one and two")).failureType];
  seen.refusals = [await refusal(() => bus.send("secret", 1)), await refusal(() => bus.registerHandler("add", () => {})),
    await refusal(() => bus.publish("chat", 1))];

  const counter = await ask("haggle", 10);
  const last = await new Promise((resolve) => counter.reply(15, (error, reply) => resolve(error ?? reply)));
  seen.haggled = [counter.body, last.body];

  const lines = Array.from({ length: 500 }, (_, n) => `${n} é 😀 \u2028 "</script>"`);
  const heard = [];
  const all = new Promise((resolve) => other.registerHandler("chat", (_, message) => heard.push(message.body) === lines.length && resolve()));
  await ask("add", {}, {}, other); // by which time it is registered
  lines.forEach((line) => bus.publish("chat", line));
  await all;
  seen.heardInOrder = heard.every((line, n) => line === lines[n]);

  const closes = [bus, other].map((b) => new Promise((resolve) => (b.onclose = (event) => resolve(event.code))));
  seen.atTheStop = [(await ask(stop)).body, ...(await Promise.all(closes))];
  return seen;
}

const expected = {
  added: [3, { for: "ada" }],
  failures: [
    { failureCode: 400, failureType: "RECIPIENT_FAILURE", message: "no debts" },
    { failureCode: -1, failureType: "NO_HANDLERS", message: "No handlers for address nobody.here" },
    "ERROR",
  ],
  refusals: ["access_denied", "access_denied", "invalid_body"],
  haggled: [20, 16],
  heardInOrder: true,
  atTheStop: ["stopping", 3000, 3000],
};

await withPage(forPage, { expectedErrors: [/403|CORS|ERR_FAILED/] }, async (page) => {
  const foreign = (url) => new Promise((resolve) => {
    const socket = new WebSocket(url);
    socket.onopen = socket.onerror = (event) => resolve(event.type);
  });
  assert.equal(await page.evaluate(foreign, `${forNode.replace("http", "ws")}/eventbus/websocket`), "error", "another origin was let in");
  assert.deepEqual(await page.evaluate(converse, { url: "/eventbus", stop: "stop1", timeout: patience }), expected);
});
assert.deepEqual(await converse({ url: `${forNode}/eventbus`, stop: "stop0", timeout: patience, Client: NodeEventBus }), expected);
