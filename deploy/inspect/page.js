"use strict";

// Whatever comes from the runtime goes into the page through append or setAttribute, and so stays text.

const byId = (id) => document.getElementById(id);
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const number = (n) => (n >= 10000 ? compact.format(n) : n.toLocaleString("en", { maximumFractionDigits: n < 1 ? 1 : 0 }));
const count = (n, one, many) => `${number(n)} ${n === 1 ? one : many}`;
const seconds = (nanoseconds) => `${(nanoseconds / 1e9).toFixed(1)} s`;

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.filter(Boolean));
  return node;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) => fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const faint = (text) => html("span", { class: "faint" }, text);
const cell = (n, tone = "") => html("td", { class: n ? tone : "faint" }, number(n));
const table = (headings, rows) => html("table", {}, html("tr", {}, ...headings.map((h) => html("th", { scope: "col" }, h))), ...rows);

// series gives a point for each sample but the first: its age in seconds, and its value.
function series(history, value) {
  const now = Date.parse(history.at(-1).at);
  return history.slice(1).map((sample, i) => {
    const at = Date.parse(sample.at);
    return { age: (now - at) / 1000, value: Math.max(0, value(sample, history[i], (at - Date.parse(history[i].at)) / 1000)) };
  });
}
const perSecond = (history, total) => series(history, (now, before, between) => (total(now) - total(before)) / between);
const latest = (points) => points.at(-1)?.value ?? 0;
const peak = (points) => Math.max(0, ...points.map((p) => p.value));

function plot(points, top) {
  const line = points.map((p) => `${60 - p.age},${19.5 - 19 * Math.min(1, p.value / (top || 1))}`).join(" ");
  return svg("svg", { viewBox: "0 0 60 20", preserveAspectRatio: "none", "aria-hidden": "true" },
    points.length && svg("polygon", { points: `${60 - points[0].age},20 ${line} 60,20` }), svg("polyline", { points: line }));
}

function chart(title, points, tone) {
  return html("div", { class: "card" },
    html("h3", {}, title, faint(`peak ${number(peak(points))} in the last minute`)),
    html("p", { class: `figure ${latest(points) ? tone : ""}` }, number(latest(points))),
    html("div", { class: peak(points) ? tone : "" }, plot(points, peak(points))));
}

function instanceRow(i) {
  const state = i.stuck ? "stuck" : i.stage === "running" ? "" : i.stage;
  const title = `${i.name}, instance ${i.index} of deployment ${i.id}` + (i.parent ? `, child of ${i.parent}` : "") + ` (${i.kind})`;
  return html("tr", { class: i.stuck ? "bad" : state ? "warn" : "" },
    html("td", { title }, state && `${state}: `, html("bdi", {}, i.name), faint(` #${i.index}`)),
    cell(i.rate), cell(i.queued, "warn"), cell(i.suspended), cell(i.restarts, "warn"));
}

function placeCard(place, index, view) {
  const load = place.pool ? [] : perSecond(view.history, (sample) => sample.busy[index] / 1e9);
  const doing = place.pool ? `${place.pool.running} of ${place.pool.size} running` : `${Math.min(100, Math.round(100 * latest(load)))}% busy`;
  const hidden = place.matching - place.instances.length;
  return html("div", { class: "card" },
    html("div", { class: view.stuck.some((s) => s.where === place.name) ? "bad" : "" },
      html("h3", {}, place.name, faint(`${doing}, ${number(place.queued)} queued`)), !place.pool && plot(load, 1)),
    place.matching ? table(["verticle", "per s", "queued", "suspended", "restarts"], place.instances.map(instanceRow)) : faint(byId("find").value ? "No verticle matches." : "No verticles."),
    hidden && faint(`and ${number(hidden)} quieter`));
}

function addressTable(view) {
  if (!view.matching) return [faint("None.")];
  const hidden = view.matching - view.addresses.length;
  return [table(["address", "consumers", "per s", "backlog", "sent", "handled", "refused", "dead"], view.addresses.map((a) => html("tr", {},
    html("td", { title: a.name }, a.name ? html("bdi", {}, a.name) : faint("others, no longer in use")),
    html("td", {}, number(a.consumers), a.remoteConsumers && faint(` + ${number(a.remoteConsumers)} remote`)),
    cell(a.rate), cell(a.backlog, "warn"), cell(a.sent), cell(a.handled), cell(a.refused, "warn"), cell(a.deadLetters, "bad")))),
  hidden ? faint(`and ${number(hidden)} quieter`) : ""];
}

function serverTable(servers) {
  if (!servers.length) return faint("None.");
  return table(["address", "instances", "open", "accepted", "refused"], servers.map((s) => html("tr", {},
    html("td", {}, `${s.protocol} ${s.address}`), cell(s.members), cell(s.connections), cell(s.accepted), cell(s.refused, "warn"))));
}

const whose = (incident) => (incident.verticle ? `${incident.verticle} #${incident.instance}` : "code outside any deployment");
const firstLine = (text) => text.split("\n", 1)[0];

// update keeps the element of each item that is still there, so that an open stack keeps its place and selection.
function update(container, items, keyOf, make, headline) {
  const old = new Map([...container.children].map((node) => [node.key, node]));
  const nodes = items.map((item) => {
    const key = keyOf(item);
    const node = old.get(key) ?? Object.assign(make(item), { key });
    old.delete(key);
    node.firstChild.replaceChildren(...headline(item).filter(Boolean));
    return node;
  });
  for (const node of old.values()) node.remove();
  nodes.forEach((node, i) => container.children[i] === node || container.insertBefore(node, container.children[i] ?? null));
}

const incidentKey = (i) => JSON.stringify([i.deploymentId, i.instance, i.where, i.text]);

function showIncidents(id, incidents, describe) {
  update(byId(id), incidents, incidentKey, (i) => html("details", {}, html("summary", {}), html("pre", {}, i.text)),
    (i) => [faint(`${new Date(i.at).toLocaleTimeString()} `), i.count > 1 && `${number(i.count)} × `, describe(i)]);
  if (!incidents.length) byId(id).append(faint("None."));
}

function show(view) {
  const { history } = view;
  update(byId("stuck"), view.stuck, incidentKey, (s) => html("div", { class: "card" }, html("h3", { class: "bad" }), html("pre", {}, s.text)),
    (s) => [`${whose(s)} has held ${s.where} for ${seconds(s.for)}`]);
  byId("charts").replaceChildren(
    chart("Handled a second", perSecond(history, (s) => s.handled), ""),
    chart("Backlog", series(history, (s) => s.backlog), "warn"),
    chart("Refused or dead a second", perSecond(history, (s) => s.refused + s.deadLetters), "bad"));
  byId("places").replaceChildren(...view.places.map((place, index) => placeCard(place, index, view)));
  byId("addresses").replaceChildren(...addressTable(view));
  byId("servers").replaceChildren(serverTable(view.servers));
  showIncidents("blocked", view.blocked, (i) => `${whose(i)} held ${i.where} for ${seconds(i.for)}`);
  showIncidents("panics", view.panics, (i) => `${whose(i)}: ${firstLine(i.text)}`);
  showIncidents("deadLetters", view.deadLetters, (i) => `${i.where}: ${firstLine(i.text)}`);
  setStatus(`${count(view.instances, "instance", "instances")} at ${new Date(view.at).toLocaleTimeString()}`, "faint");
}

function setStatus(text, tone) {
  Object.assign(byId("status"), { textContent: text, className: tone });
}

let paused = false;
let asked = 0;

async function refresh() {
  const turn = ++asked;
  try {
    const response = await fetch(`?overview=${encodeURIComponent(byId("find").value)}`, { signal: AbortSignal.timeout(30000) });
    if (!response.ok) throw new Error(`status ${response.status}`);
    const view = await response.json();
    if (turn === asked) show(view);
  } catch (error) {
    if (turn === asked) setStatus(`The runtime does not answer (${error.message}). This is the last that it showed.`, "bad");
  }
}

async function poll() {
  if (!paused && !document.hidden) await refresh();
  setTimeout(poll, 1000);
}

byId("json").href = new URL(location.origin + location.pathname.replace(/\/?$/, "/snapshot.json"));
byId("find").addEventListener("input", refresh);
byId("pause").addEventListener("click", () => {
  paused = !paused;
  byId("pause").textContent = paused ? "Resume" : "Pause";
});
poll();
