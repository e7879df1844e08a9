"use strict";

const maxRows = 50;
const step = 10;
const byId = (id) => document.getElementById(id);
const lots = new Map(); // by name: its latest price, and its row

function say(id, text, bad) {
  Object.assign(byId(id), { textContent: text, className: bad ? "bad" : "" });
}

// command repeats a call whose outcome is not known. With one Idempotency-Key it counts once.
async function command(method, path, body, describe) {
  const headers = { "Idempotency-Key": crypto.getRandomValues(new Uint32Array(4)).join("-") };
  for (let tries = 0; tries < 20; tries++) {
    const response = await fetch(path, { method, headers, body: JSON.stringify(body) }).catch(() => null);
    const answer = await response?.json().catch(() => null);
    if (answer && response.status < 500) return say("outcome", response.ok ? describe(answer) : answer.error, !response.ok);
    say("outcome", "The house does not answer. Trying again…", true);
    await new Promise((resume) => setTimeout(resume, 1000));
  }
  say("outcome", "The house never answered, so that may or may not have happened.", true);
}

function addRow(name) {
  const row = byId("lots").insertRow();
  const button = document.createElement("button");
  for (let i = 0; i < 5; i++) row.insertCell();
  row.cells[0].textContent = name;
  row.cells[4].append(button);
  button.addEventListener("click", () => {
    const bid = { bidder: byId("name").value, amount: lots.get(name).price.leading.amount + step };
    command("POST", `lots/${name}/bids`, bid, () => `You bid ${bid.amount} for ${name}.`);
  });
  return row;
}

// makeRoom removes the oldest row, a closed one if it can, but never that which has the focus.
function makeRoom() {
  const spare = [...lots].filter(([, lot]) => !lot.row.contains(document.activeElement));
  const [name, lot] = spare.find(([, lot]) => lot.price.closed) ?? spare[0];
  lot.row.remove();
  lots.delete(name);
}

function note(price) {
  const known = lots.get(price.lot);
  if (known ? known.price.closed || known.price.bids > price.bids : price.closed) return;
  if (!known && lots.size === maxRows) makeRoom();
  lots.set(price.lot, { price, row: known?.row ?? addRow(price.lot) });
  draw(lots.get(price.lot));
}

function draw({ price, row }) {
  const button = row.cells[4].firstChild;
  const left = Math.max(0, Math.round((Date.parse(price.deadline) - Date.now()) / 1000));
  row.cells[1].textContent = price.leading.amount;
  row.cells[2].textContent = price.leading.bidder || "nobody";
  row.cells[3].textContent = price.closed ? "closed" : `in ${left} s`;
  button.textContent = `Bid ${price.leading.amount + step}`;
  button.ariaLabel = `${button.textContent} for ${price.lot}`;
  button.ariaDisabled = price.closed;
}

// Prices that were published while the stream was down are lost, so each connection reads the lots anew.
async function catchUp() {
  const read = async (path) => (await fetch(path)).json();
  const open = await read("lots");
  open.forEach(note);
  for (const [name, { price }] of lots) {
    if (price.closed || open.some((p) => p.lot === name)) continue;
    const { bids = [], closed } = await read(`lots/${name}`);
    note({ ...price, closed, bids: bids.length, leading: bids.at(-1) ?? price.leading });
  }
}

function connect() {
  const stream = new EventSource("prices");
  const retry = () => {
    stream.close();
    say("connection", "Not connected: these prices may be old", true);
    setTimeout(connect, 1000);
  };
  stream.onmessage = (event) => note(JSON.parse(event.data));
  stream.onerror = retry;
  stream.onopen = () => catchUp().then(
    () => stream.readyState === EventSource.OPEN && say("connection", "Live"),
    () => stream.readyState === EventSource.OPEN && retry());
}

byId("wallet").addEventListener("submit", (event) => {
  event.preventDefault();
  command("POST", `wallets/${byId("name").value}/deposits`, { amount: 500 }, (wallet) => `You have ${wallet.available} to spend.`);
});
byId("sell").addEventListener("submit", (event) => {
  event.preventDefault();
  const name = byId("lot").value;
  command("PUT", `lots/${name}`, { seller: byId("name").value, seconds: 60 }, () => `${name} is open for bids.`);
});
setInterval(() => lots.forEach(draw), 1000);
connect();
