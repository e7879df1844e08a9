"use strict";

const step = 10;
const byId = (id) => document.getElementById(id);
const me = () => byId("name").value;
const pause = (ms) => new Promise((resume) => setTimeout(resume, ms));

const lots = new Map(); // those on this page, by name: the latest price, and its row
const cursors = [""]; // of each page up to this one
let next; // the cursor of the next page, if there is one
let wanted = false; // whether the lots must be listed anew
let listing = false;
let openings; // how many lots had been opened, when the stream last said
let latest; // the text of the wallet's latest result, once that is known
let stream; // of changes to the wallet and to the lots on this page
let streamTimer;
let seated = false; // whether this tab may keep its stream open

function say(id, text, bad) {
  const element = byId(id);
  if (element.textContent !== text) element.textContent = text; // or a screen reader says it again
  element.className = bad ? "bad" : "";
}

// ask returns the house's answer, or null if there is none.
async function ask(path, options) {
  const response = await fetch(path, { ...options, signal: AbortSignal.timeout(30_000) }).catch(() => null);
  const body = await response?.json().catch(() => null);
  return body && response.status < 500 ? { ok: response.ok, body } : null;
}

// command repeats a call whose outcome is not known. With one Idempotency-Key it counts once.
async function command({ method, path, body, doing, done }) {
  const headers = { "Content-Type": "application/json", "Idempotency-Key": crypto.getRandomValues(new Uint32Array(4)).join("-") };
  say("outcome", `${doing}…`);
  for (let tries = 0; tries < 20; tries++) {
    const answer = await ask(path, { method, headers, body: JSON.stringify(body) });
    if (answer) return say("outcome", answer.ok ? done : `${doing} was refused: ${answer.body.detail}.`, !answer.ok);
    say("outcome", `${doing}: the house does not answer. Trying again…`, true);
    await pause(1000);
  }
  say("outcome", `${doing}: the house never answered, so that may or may not have happened.`, true);
}

// press keeps a button busy until its command is answered, and for longer than a double click takes.
async function press(button, request) {
  if (button.ariaBusy || !byId("name").reportValidity()) return;
  button.ariaBusy = button.ariaDisabled = true;
  await Promise.all([command(request), pause(500)]);
  button.ariaBusy = button.ariaDisabled = null;
  lots.forEach(draw);
}

// list reads this page of the open lots, at most four times a second, and tries until it has.
async function list() {
  wanted = true;
  if (listing) return;
  for (listing = true; wanted; await pause(250)) {
    wanted = false;
    const after = cursors.at(-1);
    const answer = await ask(`lots?after=${after}`);
    if (!answer?.ok) disconnect();
    else if (after === cursors.at(-1)) showPage(answer.body);
  }
  listing = false;
}

// watch opens a stream, which begins with each state as it is. So nothing that happened while there was none is missed.
function watch() {
  closeStream();
  streamTimer = setTimeout(say, 1000, "connection", "Connecting…");
  if (document.hidden) return;
  const query = new URLSearchParams([...lots.keys()].map((name) => ["lot", name]));
  if (byId("name").validity.valid) query.set("wallet", me());
  stream = new EventSource(`watch?${query}`);
  stream.onerror = disconnect;

  const unheard = new Set(["openings", ...[...query].map(([kind, name]) => (kind === "lot" ? `lot ${name}` : kind))]);
  const on = (kind, show) => stream.addEventListener(kind, (event) => {
    const state = JSON.parse(event.data);
    show(state);
    if (unheard.delete(kind === "lot" ? `lot ${state.lot}` : kind) && unheard.size === 0) caughtUp();
  });
  on("wallet", showWallet);
  on("openings", (count) => {
    if (count !== openings) list();
    openings = count;
  });
  on("lot", (price) => {
    draw(Object.assign(lots.get(price.lot), { price }));
    if (price.closed) setTimeout(list, 5000); // time to see who won
  });
}

// caughtUp has even a seated tab open a new stream now and then, since one that has died may give no sign of it.
function caughtUp() {
  say("connection", "Live");
  clearTimeout(streamTimer);
  if (!seated) stream.close();
  streamTimer = setTimeout(watch, seated ? 20_000 : 1000);
}

function closeStream() {
  clearTimeout(streamTimer);
  stream?.close();
  stream = null;
}

function disconnect() {
  closeStream();
  say("connection", "Not connected: prices may be old", true);
  list(); // which connects again
}

// A browser has six connections to a site for all its tabs, and bids need some. So three tabs that can be seen
// have a seat, and keep their streams. Any others look once a second.
function takeSeat() {
  for (const seat of ["first seat", "second seat", "third seat"]) {
    navigator.locks?.request(seat, async () => {
      if (seated || document.hidden) return;
      seated = true;
      await new Promise((leave) => document.addEventListener("visibilitychange", leave, { once: true }));
      seated = false;
    });
  }
}

function showWallet(wallet) {
  const held = Object.values(wallet.holds ?? {}).reduce((sum, hold) => sum + hold.amount, 0);
  say("balance", `${me()} has ${wallet.available} to spend, and ${held} in bids.`);
  const results = (wallet.results ?? []).map(({ what, lot, amount }) => ({
    refunded: `You lost the lead for ${lot}: ${amount} refunded.`,
    won: `You won ${lot} for ${amount}.`,
    sold: `You sold ${lot} for ${amount}.`,
    unsold: `Nobody bid for your ${lot}.`,
  })[what]);
  byId("results").replaceChildren(...results.map((textContent) => Object.assign(document.createElement("li"), { textContent })));
  if (latest !== undefined && results[0] && results[0] !== latest) say("outcome", results[0]);
  latest = results[0] ?? "";
}

// showPage leaves the rows that stay as they are, so they keep the focus and the stream's prices.
function showPage(page) {
  const gone = [...lots.keys()].filter((name) => !page.lots.some((price) => price.lot === name));
  const changed = gone.length > 0 || page.lots.length > lots.size;
  for (const name of gone) {
    lots.get(name).row.remove();
    lots.delete(name);
  }
  page.lots.forEach((price, position) => lots.has(price.lot) || addLot(price, position));
  next = page.next;
  byId("empty").hidden = lots.size > 0;
  say("page", `Page ${cursors.length}`);
  byId("previous").ariaDisabled = cursors.length === 1;
  byId("next").ariaDisabled = !next;
  if (changed || !stream) watch();
}

function addLot(price, position) {
  const name = price.lot;
  const lot = { price, row: byId("lots").insertRow(position), button: document.createElement("button") };
  for (let i = 0; i < 5; i++) lot.row.insertCell();
  lot.row.cells[0].textContent = name;
  lot.row.cells[4].append(lot.button);
  lot.button.addEventListener("click", () => {
    const amount = lot.price.leading.amount + step;
    press(lot.button, {
      method: "POST", path: `lots/${name}/bids`, body: { bidder: me(), amount },
      doing: `Bidding ${amount} for ${name}`, done: `You bid ${amount} for ${name}.`,
    });
  });
  lots.set(name, lot);
  draw(lot);
}

function draw({ price, row, button }) {
  const left = Math.max(0, Math.round((Date.parse(price.deadline) - Date.now()) / 1000));
  const [unit, seconds] = left < 120 ? ["s", 1] : left < 6000 ? ["min", 60] : left < 172_800 ? ["h", 3600] : ["d", 86_400];
  const mine = price.seller === me();
  row.cells[1].textContent = price.leading.amount;
  row.cells[2].textContent = price.leading.bidder || "nobody";
  row.cells[3].textContent = price.closed ? "closed" : `${Math.round(left / seconds)} ${unit}`;
  button.textContent = mine ? "Yours" : `Bid ${price.leading.amount + step}`;
  button.ariaLabel = mine ? `Yours: ${price.lot}` : `${button.textContent} for ${price.lot}`;
  button.ariaDisabled = price.closed || mine || Boolean(button.ariaBusy);
}

byId("wallet").addEventListener("submit", (event) => {
  event.preventDefault();
  press(byId("deposit"), {
    method: "POST", path: `wallets/${me()}/deposits`, body: { amount: 500 },
    doing: "Depositing 500", done: "You deposited 500.",
  });
});
byId("sell").addEventListener("submit", (event) => {
  event.preventDefault();
  const name = byId("lot").value;
  press(byId("open"), {
    method: "PUT", path: `lots/${name}`, body: { seller: me(), seconds: 60 },
    doing: `Opening ${name}`, done: `${name} is open for others to bid.`,
  });
});
byId("name").addEventListener("input", () => {
  sessionStorage.name = localStorage.name = me();
  latest = undefined;
  say("balance", "");
  byId("results").replaceChildren();
  lots.forEach(draw);
  watch();
});
byId("previous").addEventListener("click", () => {
  if (cursors.length > 1) cursors.pop();
  next = undefined;
  list();
});
byId("next").addEventListener("click", () => {
  if (next) cursors.push(next);
  next = undefined;
  list();
});
document.addEventListener("visibilitychange", () => {
  takeSeat();
  watch();
});

// Each tab keeps its own name through a reload, and a new one begins with the last that was typed.
byId("name").value = sessionStorage.name ??= localStorage.name ?? "ada";
setInterval(() => lots.forEach(draw), 1000);
takeSeat();
list();
