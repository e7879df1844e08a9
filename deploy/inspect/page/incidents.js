
// Trouble: the summary at the top, and the lists that have stacks.

const runsAre = (n, state) => `${n.more ? "over " : ""}${count(n.count, "run is", "runs are")} ${state}`;

function alerts({ alerts: a, instances }) {
  const links = [
    [a.stuck, "stuck", "bad", count(a.stuck, "task is stuck", "tasks are stuck")],
    [a.failed, "verticles", "bad", count(a.failed, "instance has failed", "instances have failed")],
    [a.restarting, "verticles", "bad", count(a.restarting, "instance is restarting", "instances are restarting")],
    [a.nodes, "nodes", "bad", count(a.nodes, "node is in trouble", "nodes are in trouble")],
    [a.panicking, "panics", "bad", `panics at ${count(a.panicking, "place")}`],
    [a.runs.parked.count, "runs", "bad", runsAre(a.runs.parked, "parked")],
    [a.runs.failing.count, "runs", "warn", runsAre(a.runs.failing, "failing")],
    [a.runs.error, "runs", "warn", "runs cannot be read from the store"],
    [a.deliveries, "kinds", "warn", count(a.deliveries, "delivery is stuck", "deliveries are stuck")],
    [a.feeds, "feeds", "warn", count(a.feeds, "feed is in trouble", "feeds are in trouble")],
    [a.indexes, "indexes", "warn", count(a.indexes, "index leaves entities out", "indexes leave entities out")],
    [a.refusing, "addresses", "warn", count(a.refusing, "address refuses", "addresses refuse")],
    [a.losing, "deadLetters", "warn", `dead letters at ${count(a.losing, "address", "addresses")}`],
  ].map(([n, id, tone, text], i) => n && html("a", { "data-key": i, href: `#${id}`, class: tone }, text)).filter(Boolean);
  return [links, html("p", { class: "faint" }, count(instances, "instance"), !links.length && ", and no trouble in the last minute")];
}

const whose = (i) => (i.verticle ? [named(i.verticle), ` #${i.instance}`] : "outside code");
const firstLine = (text) => text.split("\n", 1)[0].slice(0, 300);
const times = (i) => i.count > 1 && html("strong", {}, `${number(i.count)} × `);

// stack marks the program's own call. The first line is a node to itself, since only that differs between repeats.
function stack(i) {
  const lines = i.text.split(/(?<=\n)/);
  const part = (from, to) => html("span", {}, lines.slice(from, to).join(""));
  return html("pre", { tabindex: 0, role: "group", "aria-label": "Stack" }, i.line < 0 ? i.text
    : [part(0, Math.min(1, i.line)), part(1, i.line), html("mark", {}, lines.slice(i.line, i.line + 2).join("")), part(i.line + 2)]);
}

// revealFrames scrolls each open stack to its mark, once for each place that the mark has had.
function revealFrames() {
  for (const mark of document.querySelectorAll("#stuck mark, details[open] mark")) {
    const pre = mark.parentNode;
    const at = `${mark.offsetTop} ${mark.textContent}`;
    if (pre.revealed !== at) pre.scrollTop = mark.offsetTop - Math.max(0, (pre.clientHeight - mark.offsetHeight) / 2);
    pre.revealed = at;
  }
}

function stuck(view) {
  return [view.stuck.rows.map((i) => html("div", { class: "card", "data-key": i.id },
    html("h3", { class: "bad" }, whose(i), ` has held ${i.where} for `, duration(i.for)), i.site && html("p", {}, `at ${i.site}`), stack(i))),
  pager("stuck", "stuck tasks", view.stuck)];
}

// incidents is given functions for a row's first line and its second.
function incidents(name, title, list, headline, about) {
  return section(name, title, list, list.rows.map((i) => {
    const key = `${name}-${i.id}`;
    return html("details", { "data-key": key, open: place.open.has(key) && "" },
      html("summary", { "data-open": key }, html("span", {}, headline(i)), faint(clock(i.at), about(i), i.site && html("span", {}, `, at ${i.site}`))), stack(i));
  }));
}

const panics = (view) => incidents("panics", "Panics", view.panics,
  (i) => [times(i), firstLine(i.text)], (i) => [", in ", whose(i), i.others && " and others"]);
const blocked = (view) => incidents("blocked", "Blocked tasks", view.blocked,
  (i) => [times(i), whose(i), i.for ? ` held ${i.where} for ${duration(i.for)}` : `, ${i.where}: ${firstLine(i.text)}`], () => []);
const deadLetters = (view) => incidents("deadLetters", "Dead letters", view.deadLetters,
  (i) => [times(i), named(i.where ?? ""), `: ${firstLine(i.text)}`], () => []);
