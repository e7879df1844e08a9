"use strict";

const step = 10;
const byId = (id) => document.getElementById(id);
const pause = (ms) => new Promise((resume) => setTimeout(resume, ms));

const lots = new Map(); // those on this page, by name: the latest price, and its row
const cursors = [""]; // of each page up to this one
let next; // the cursor of the next page, if there is one
let stream; // of changes to the wallet and to the lots on this page
let wanted = false; // whether the lots must be listed anew
let listing = false;

function say(id, text, bad) {
  Object.assign(byId(id), { textContent: text, className: bad ? "bad" : "" });
}

// command repeats a call whose outcome is not known. With one Idempotency-Key it counts once.
async function command(method, path, body, success) {
  const headers = { "Idempotency-Key": crypto.getRandomValues(new Uint32Array(4)).join("-") };
  for (let tries = 0; tries < 20; tries++) {
    const response = await fetch(path, { method, headers, body: JSON.stringify(body) }).catch(() => null);
    const answer = await response?.json().catch(() => null);
    if (answer && response.status < 500) return say("outcome", response.ok ? success : answer.error, !response.ok);
    say("outcome", "The house does not answer. Trying again…", true);
    await pause(1000);
  }
  say("outcome", "The house never answered, so that may or may not have happened.", true);
}

// list reads this page of the open lots, at most four times a second, and tries until it has.
async function list() {
  wanted = true;
  if (listing) return;
  for (listing = true; wanted; await pause(250)) {
    wanted = false;
    const after = cursors.at(-1);
    const page = await fetch(`lots?after=${after}`).then((response) => response.json()).catch(() => null);
    if (!page?.lots) disconnect();
    else if (after === cursors.at(-1)) showPage(page);
  }
  listing = false;
}

// watch opens a stream, which begins with each state as it is. So nothing that happened while there was none is missed.
function watch() {
  stream?.close();
  stream = null;
  say("connection", "Connecting…");
  if (document.hidden) return; // leave the browser's six connections to the tabs that are seen
  const query = new URLSearchParams([...lots.keys()].map((name) => ["lot", name]));
  if (byId("name").validity.valid) query.set("wallet", byId("name").value);
  stream = new EventSource(`watch?${query}`);
  stream.onerror = disconnect;

  const heard = new Set();
  const on = (kind, show) => stream.addEventListener(kind, (event) => {
    const state = JSON.parse(event.data);
    show(state);
    heard.add(`${kind} ${state.lot}`);
    if (heard.size === query.size + 1) say("connection", "Live"); // all that was asked for, and the openings
  });
  on("openings", list);
  on("wallet", (wallet) => {
    const held = Object.values(wallet.holds ?? {}).reduce((sum, hold) => sum + hold.amount, 0);
    say("balance", `${query.get("wallet")} has ${wallet.available} to spend, and ${held} in bids.`);
  });
  on("lot", (price) => {
    draw(Object.assign(lots.get(price.lot), { price }));
    if (price.closed) setTimeout(list, 5000); // time to see who won
  });
}

function disconnect() {
  stream?.close();
  stream = null;
  say("connection", "Not connected: these prices may be old", true);
  list(); // which connects again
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
  byId("page").textContent = `Page ${cursors.length}`;
  byId("previous").ariaDisabled = cursors.length === 1;
  byId("next").ariaDisabled = !next;
  if (changed || !stream) watch();
}

function addLot(price, position) {
  const lot = { price, row: byId("lots").insertRow(position), button: document.createElement("button") };
  for (let i = 0; i < 5; i++) lot.row.insertCell();
  lot.row.cells[0].textContent = price.lot;
  lot.row.cells[4].append(lot.button);
  lot.button.addEventListener("click", () => {
    const bid = { bidder: byId("name").value, amount: lot.price.leading.amount + step };
    command("POST", `lots/${price.lot}/bids`, bid, `You bid ${bid.amount} for ${price.lot}.`);
  });
  lots.set(price.lot, lot);
  draw(lot);
}

function draw({ price, row, button }) {
  const left = Math.max(0, Math.round((Date.parse(price.deadline) - Date.now()) / 1000));
  const [unit, seconds] = left < 120 ? ["s", 1] : left < 6000 ? ["min", 60] : ["h", 3600];
  row.cells[1].textContent = price.leading.amount;
  row.cells[2].textContent = price.leading.bidder || "nobody";
  row.cells[3].textContent = price.closed ? "closed" : `in ${Math.round(left / seconds)} ${unit}`;
  button.textContent = `Bid ${price.leading.amount + step}`;
  button.ariaLabel = `${button.textContent} for ${price.lot}`;
  button.ariaDisabled = price.closed;
}

byId("wallet").addEventListener("submit", (event) => {
  event.preventDefault();
  command("POST", `wallets/${byId("name").value}/deposits`, { amount: 500 }, "You deposited 500.");
});
byId("sell").addEventListener("submit", (event) => {
  event.preventDefault();
  const name = byId("lot").value;
  command("PUT", `lots/${name}`, { seller: byId("name").value, seconds: 60 }, `${name} is open for bids.`);
});
byId("name").addEventListener("change", () => {
  say("balance", "");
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
document.addEventListener("visibilitychange", watch);
setInterval(() => lots.forEach(draw), 1000);
list();
