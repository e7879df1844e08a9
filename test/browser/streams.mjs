// A page's sockets and event streams, through its own silence and its server's restart.
import assert from "node:assert/strict";
import { patience, withPage } from "./browser.mjs";

const [site, restarting, pingTimeout] = process.argv.slice(2);

// These run in the page, so they use nothing from outside themselves.

// Playwright keeps every tab visible, so the pings are made as rare as a hidden tab's timers would make them.
async function staySilent({ silence, timeout }) {
  const bus = new EventBus("/eventbus", { vertxbus_ping_interval: 60_000, timeout });
  const plain = new WebSocket("/eventbus/websocket");
  const closed = new Promise((resolve) => (bus.onclose = plain.onclose = () => resolve("closed")));
  const answered = async () => {
    await Promise.all([bus, plain].map((socket) => new Promise((resolve) => (socket.onopen = resolve))));
    await new Promise((resolve) => setTimeout(resolve, silence));
    return Promise.all([
      new Promise((resolve) => bus.send("echo", "bus", (error, reply) => resolve(error ?? reply.body))),
      new Promise((resolve) => {
        plain.onmessage = async (event) => resolve(JSON.parse(await event.data.text()).body);
        plain.send(JSON.stringify({ type: "send", address: "echo", body: "plain", replyAddress: "1" }));
      }),
    ]);
  };
  return Promise.race([closed, answered()]);
}

function firstEvent(url) {
  const stream = new EventSource(url);
  return new Promise((resolve) => {
    stream.onmessage = (event) => resolve(JSON.parse(event.data));
    stream.onerror = () => stream.readyState === EventSource.CLOSED && resolve("it gave up");
  }).finally(() => stream.close());
}

function watchAndAdd(url) {
  const stream = new EventSource(url);
  const seen = [];
  return new Promise((resolve) => {
    stream.onmessage = (event) => {
      if (seen.push(JSON.parse(event.data)) === 2) resolve(seen);
      else fetch(url, { method: "POST", headers: { "Content-Type": "application/json" }, body: "7" });
    };
    stream.onerror = () => stream.readyState === EventSource.CLOSED && resolve("it gave up");
  }).finally(() => stream.close());
}

await withPage(site, {}, async (page) => {
  const seen = await Promise.all([
    page.evaluate(staySilent, { silence: 2.2 * pingTimeout, timeout: patience }),
    page.evaluate(firstEvent, restarting),
    page.evaluate(watchAndAdd, `/counters/${encodeURIComponent("a/b é")}`),
  ]);
  assert.deepEqual(seen, [["bus", "plain"], "tick", [0, 7]]);
});
