
// Trouble: the summary at the top, and the lists that have stacks.

const someAre = (n, one, many, state) => `${n.more ? "over " : ""}${count(n.count, `${one} is`, `${many} are`)} ${state}`;
const runsAre = (n, state) => someAre(n, "run", "runs", state);
const storeIs = (read, what) => (read.error ? `${what} cannot be read from the store` : `the store is slow to list ${what}`);

function alerts({ alerts: a, instances, runsRead, deliveriesRead }) {
  const links = [
    [a.stuck, "stuck", "bad", count(a.stuck, "task is stuck", "tasks are stuck")],
    [a.failed, "verticles", "bad", count(a.failed, "instance has failed", "instances have failed")],
    [a.restarting, "verticles", "bad", count(a.restarting, "instance is restarting", "instances are restarting")],
    [a.nodes, "nodes", "bad", count(a.nodes, "node is in trouble", "nodes are in trouble")],
    [a.panicking, "panics", "bad", `panics at ${count(a.panicking, "place")}`],
    [a.runs.parked.count, "runs", "bad", runsAre(a.runs.parked, "parked")],
    [a.runs.failing.count, "runs", "warn", runsAre(a.runs.failing, "failing")],
    [runsRead.old, "runs", "warn", storeIs(runsRead, "runs")],
    [a.deliveries.count, "kinds", "warn", someAre(a.deliveries, "delivery", "deliveries", "stuck")],
    [deliveriesRead.old, "kinds", "warn", storeIs(deliveriesRead, "stuck deliveries")],
    [a.kinds, "kinds", "warn", count(a.kinds, "kind of entity is in trouble", "kinds of entity are in trouble")],
    [a.blocked, "blocked", "warn", count(a.blocked, "task was blocked", "tasks were blocked")],
    [a.stalled, "addresses", "warn", count(a.stalled, "address holds messages and handles none", "addresses hold messages and handle none")],
    [a.behind, "addresses", "warn", count(a.behind, "address is a minute behind", "addresses are a minute behind")],
    [a.pools, "places", "warn", count(a.pools, "pool rejects tasks", "pools reject tasks")],
    [a.servers, "servers", "warn", count(a.servers, "server refuses connections", "servers refuse connections")],
    [a.feeds, "feeds", "warn", count(a.feeds, "feed is in trouble", "feeds are in trouble")],
    [a.indexes, "indexes", "warn", count(a.indexes, "index leaves entities out", "indexes leave entities out")],
    [a.refusing, "addresses", "warn", count(a.refusing, "address refuses", "addresses refuse")],
    [a.losing, "deadLetters", "warn", `dead letters at ${count(a.losing, "address", "addresses")}`],
  ].map(([n, id, tone, text], i) => n && html("a", { "data-key": i, href: `#${id}`, class: tone }, text)).filter(Boolean);
  return [links, html("p", { class: "faint" }, count(instances, "instance"), !links.length && ", and no trouble in the last minute")];
}

const whose = (i) => (i.verticle ? [named(i.verticle), ` #${i.instance}`] : "outside code");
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
  pager("stuck", "stuck tasks", view.stuck),
  view.stuck.hidden && html("p", { class: "card bad" }, `The search hides ${count(view.stuck.hidden, "stuck task")}. `,
    html("a", { href: "#stuck" }, "Clear the search"))];
}

// incidents is given functions for a row's first line and its second.
function incidents(name, title, list, headline, about, advice) {
  const rows = list.rows.map((i) => {
    const key = `${name}-${i.id}`;
    return html("details", { "data-key": key, open: place.open.has(key) && "" },
      html("summary", { "data-open": key }, html("span", {}, headline(i)), faint(clock(i.at), about(i), i.site && html("span", {}, `, at ${i.site}`))), stack(i));
  });
  return [section(name, title, list, rows), list.forgotten && remark("forgotten", "warn",
    `Only the latest ${list.total + list.hidden} rows are kept, which leaves out ${whole.format(list.forgotten)} earlier. `, advice)];
}

const panics = (view) => incidents("panics", "Panics", view.panics,
  (i) => [times(i), errorText(i.headline)], (i) => [", in ", whose(i), i.others && " and others"]);
const blocked = (view) => incidents("blocked", "Blocked tasks", view.blocked,
  (i) => [times(i), whose(i), i.for ? ` held ${i.where} for ${duration(i.for)}` : [`, ${i.where}: `, errorText(i.headline)]], () => []);
const deadLetters = (view) => incidents("deadLetters", "Dead letters", view.deadLetters,
  (i) => [times(i), named(i.where ?? ""), ": ", errorText(i.headline)], () => [], "Addresses counts them all.");
