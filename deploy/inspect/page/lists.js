
// The tables. Each function returns what its section is to hold.

// heading is a button that sorts its list by that column, then the other way round, and then as it was.
function heading(list, text, column) {
  const by = place.sorts.get(list);
  const directions = column === "name" ? ["ascending", "descending"] : ["descending", "ascending"];
  const step = [column, `-${column}`].indexOf(by);
  return html("th", { scope: "col", "aria-sort": step >= 0 && directions[step] },
    html("button", { type: "button", class: "sort", "data-list": list, "data-sort": [column, `-${column}`, ""][step + 1] }, text));
}

// table takes the heading of the names, and then those of the numbers, by which the runtime also knows the columns.
// A wide one is stacked where there is little room.
function table(list, headings, rows, wide = true) {
  for (const row of rows) [...row.children].slice(1).forEach((td, i) => (td.dataset.label = headings[i + 1]));
  return html("table", { class: wide && "wide" },
    html("thead", {}, html("tr", {}, headings.map((text, i) => heading(list, text, i ? text : "name")))), html("tbody", {}, rows));
}
const row = (key, name, cells, kind = false) => html("tr", { "data-key": key, class: kind }, html("th", { scope: "row" }, name), cells);
const note = (key, columns, ...content) => html("tr", { "data-key": key, class: "under" }, html("td", { colspan: columns }, content));
const cell = (n, tone = false, text = number(n)) => html("td", { class: n ? tone : "faint nothing" }, text);
const blank = () => cell(0, false, "");
const rateCell = (view, rate) => (view.rated ? cell(rate) : cell(0, false, "–"));
const toggle = (key, ...label) => html("button", { type: "button", class: "toggle", "data-open": key, "aria-expanded": `${place.open.has(key)}` }, label);

function pager(name, label, list) {
  const last = Math.ceil(list.total / list.size);
  const now = list.page + 1;
  // aria-disabled, since a disabled button would lose the focus.
  const button = (text, page) => html("button", {
    type: "button", "data-list": name, "data-page": page, "aria-label": `${text} page of ${label}`, "aria-disabled": `${page === now}`,
  }, text);
  const first = list.page * list.size;
  return last > 1 && html("div", { class: "pager", "data-key": "pager" },
    faint(`${whole.format(first + 1)}–${whole.format(first + list.rows.length)} of ${whole.format(list.total)}`),
    button("First", 1), button("Previous", Math.max(1, now - 1)), button("Next", Math.min(last, now + 1)), button("Last", last));
}

const hiddenBySearch = (list) => place.find && list.hidden && `The search hides ${whole.format(list.hidden)}.`;

// section gives a list its heading, its pager, and a word if it is empty or the search hides some of it.
function section(name, title, list, content, empty = "None.") {
  const words = [!list.total && (place.find ? "Nothing matches." : empty), hiddenBySearch(list)].filter(Boolean).join(" ");
  return [html("h2", {}, title), html("div", { class: "card" },
    list.total && content, pager(name, title.toLowerCase(), list), words && html("p", { "data-key": "words", class: "faint" }, words))];
}

const remark = (key, tone, ...text) => html("p", { "data-key": key, class: `remark ${tone}` }, text);
const errorText = (text) => html("span", { class: "error" }, text);

// oldness says that what comes from the store is not of now.
function oldness(read, what) {
  const cause = read.error ? "The store could not be read" : "The store is slow";
  const effect = read.at ? `the ${what} are old: they were read at ${clock(read.at)}` : `the ${what} are not known yet`;
  return read.old && remark("old", read.error ? "bad" : "warn", `${cause}, so ${effect}. `, read.error && errorText(read.error));
}

const toneOf = (trouble) => (["stuck", "failed", "restarting", "panicked"].includes(trouble) ? "bad" : "warn");

function instanceRow(view, verticle, i) {
  const about = [i.where, verticle.deployments > 1 && `deployment ${shortID(i.id)}`, i.parent && `child of ${shortener([])(i.parent)}`];
  const name = [`#${i.index}`, badge(i.trouble === "changing" ? i.stage : i.trouble, toneOf(i.trouble)), " ",
    faint(i.failure ? `stopped at ${clock(i.failure.at)}` : about.filter(Boolean).join(", ")), i.failure && html("p", {}, errorText(i.failure.text))];
  return row(`${i.id} ${i.index}`, name, [blank(), rateCell(view, i.rate), cell(i.queued), cell(i.suspended), cell(i.restarts, "warn")], "under");
}

function verticles(view) {
  const rows = view.verticles.rows.flatMap((v) => {
    const pages = place.open.has(v.key) && pager(v.key, `the instances of ${v.name}`, v.instances);
    return [
      row(v.key, toggle(v.key, named(v.name), badge(v.trouble, toneOf(v.trouble))),
        [html("td", {}, number(v.living)), rateCell(view, v.rate), cell(v.queued), cell(v.suspended), cell(v.restarts, "warn")]),
      ...v.instances.rows.map((i) => instanceRow(view, v, i)),
      v.unshown && note(`${v.key} more`, 6, faint(`and ${number(v.unshown)} more: open the row to see them`)),
      pages && note(`${v.key} pages`, 6, pages),
    ].filter(Boolean);
  });
  return [
    section("verticles", "Verticles", view.verticles, table("verticles", ["verticle", "instances", "per s", "queued", "suspended", "restarts"], rows)),
    view.failuresCapped && remark("capped", "faint", "Only the latest 1,024 instances that have failed are kept."),
  ];
}

function addresses(view) {
  const rows = view.addresses.rows.map((a) => row(a.name,
    [a.name ? named(a.name) : faint("others, no longer in use"), badge(a.trouble, "warn"), a.remoteConsumers && faint(` ${number(a.remoteConsumers)} remote`),
      a.forwarded && faint(`, ${number(a.forwarded)} per s to other nodes`)],
    [html("td", {}, number(a.consumers)), rateCell(view, a.rate), cell(a.backlog), cell(a.sent), cell(a.handled), cell(a.refused, "warn"), cell(a.deadLetters, "bad")]));
  return section("addresses", "Addresses", view.addresses, table("addresses", ["address", "consumers", "per s", "backlog", "sent", "handled", "refused", "dead"], rows));
}

const nodeName = ({ host, id }) => [host && [named(host), " "], html("span", { class: host ? "faint" : false, title: id }, shortID(id))];

function deliveryRow(kind, d) {
  const about = [d.method, d.reminder && `reminder ${d.reminder}`, count(d.attempts, "attempt")].filter(Boolean).join(", ");
  const shown = note(d.exactKey, 8, named(d.key), badge(d.parked ? "parked" : "failing", d.parked ? "bad" : "warn"), " ", faint(about),
    d.owner && html("span", { class: "owner" }, d.owner.id ? [faint(", on "), nodeName(d.owner)] : faint(", on no node")),
    html("p", {}, errorText(d.error)));
  return fill(shown, { "data-row": `${kind.key} ${d.exactKey} ${d.exactItem}`, "data-kind": kind.name, "data-item": d.exactItem }, []);
}

function deliveryRows(view, kind) {
  const list = kind.deliveries;
  const pages = pager(kind.key, `the stuck deliveries of ${kind.name}`, list);
  const words = [
    hiddenBySearch(list), !list.total && !list.hidden && "None has been read from the store.",
    kind.more && `Only ${whole.format(list.total + list.hidden)} are listed and searched.`,
  ].filter(Boolean).join(" ");
  return [
    ...list.rows.map((d) => fill(deliveryRow(kind, d), { class: view.deliveriesRead.old && "under old" }, [])),
    pages && note(`${kind.key} pages`, 8, pages),
    words && note(`${kind.key} words`, 8, faint(words)),
  ].filter(Boolean);
}

function kinds(view) {
  const rows = view.kinds.rows.flatMap((k) => {
    const name = [named(k.name), k.volatile && faint(" volatile"), k.elsewhere && faint(" not on this node"),
      badge(k.trouble !== "dead letters" && k.trouble, "warn"), badge(k.failedCommits && count(k.failedCommits, "failed commit"), "warn")];
    const time = (t) => (t ? cell(t, false, duration(t)) : blank());
    const stuck = cell(k.stuck, "bad", `${number(k.stuck)}${k.more ? "+" : ""}`);
    return [row(k.key, k.stuck ? toggle(k.key, name) : name,
      [html("td", {}, number(k.active)), cell(k.shards), cell(k.backlog), rateCell(view, k.rate), time(k.meanCommit), time(k.slowestCommit), stuck]),
    ...(k.deliveries ? deliveryRows(view, k) : [])];
  });
  const [title, card] = section("kinds", "Entities", view.kinds,
    table("kinds", ["kind", "active keys", "shards", "backlog", "commits/s", "mean", "slowest", "stuck"], rows));
  return view.hasKinds && [title, oldness(view.deliveriesRead, "stuck deliveries"), card,
    view.kinds.hidden && view.alerts.deliveries.more && remark("more", "faint", "Not every stuck delivery has been searched.")];
}

function feeds(view) {
  const rows = view.feeds.rows.map((f) => row(JSON.stringify([f.kind, f.name]),
    [named(f.kind), faint(" feed "), named(f.name), badge(f.trouble, f.trouble === "behind" ? "warn" : "bad"),
      f.error && html("p", { "data-key": "error" }, errorText(f.error)),
      !f.served && html("p", { "data-key": "advice", class: "faint" }, f.abandoned
        ? "No host has had its function for a day, and its changes are still stored. Kind.DropFeed removes it."
        : "No host on this node has its function.")],
    [cell(f.lag, f.trouble && "warn", f.lag ? duration(f.lag) : "0")]));
  return view.hasFeeds && section("feeds", "Feeds", view.feeds, table("feeds", ["feed", "lag"], rows, false));
}

function indexes(view) {
  const rows = view.indexes.rows.map((x) => row(JSON.stringify([x.kind, x.name]),
    [named(x.kind), faint(" index "), named(x.name), badge(x.building ? "building" : x.skipping && "incomplete", "warn"),
      x.skipping && html("p", { class: "faint" }, "It leaves out the entities whose states cannot be read.")],
    [cell(x.building), cell(x.skipping, "warn")]));
  return view.hasIndexes && section("indexes", "Indexes", view.indexes, table("indexes", ["index", "shards to build", "shards with omissions"], rows));
}

function runs(view) {
  const { parked, failing } = view.alerts.runs;
  const rows = view.runs.rows.map((r) => html("li", { "data-row": `${r.exactKey} ${r.workflow}`, "data-workflow": r.workflow, "data-key": r.exactKey },
    html("p", {}, named(r.workflow), faint(" run "), named(r.key), badge(r.parked ? "parked" : "failing", r.parked ? "bad" : "warn")),
    html("p", { class: "faint" }, r.step && ["step ", named(r.step), ", "], r.attempts && `${count(r.attempts, "attempt")}, `, `started ${clock(r.started)}`),
    html("p", {}, errorText(r.error))));
  const { old } = view.runsRead;
  const [title, card] = section("runs", "Parked and failing runs", view.runs, html("ul", { class: old && "old" }, rows), old ? "None known." : "None.");
  return view.hasRuns && [title, oldness(view.runsRead, "runs"), card,
    (parked.more || failing.more) && remark("more", "faint", "Only the newest runs of each workflow are listed and searched.")];
}

function nodes(view) {
  const rows = view.nodes.rows.map((n) => {
    const { address, messages, window, used } = n.credit;
    const shards = Object.entries(n.shards);
    const trouble = n.state !== "connected" ? n.state : used >= 1 && "out of credit";
    return row(n.id, [nodeName(n), n.self && faint(" this node"), badge(trouble, n.state === "joining" ? "warn" : "bad"),
      html("p", { class: "faint" }, shards.map(([kind, held]) => `${kind} ${held}`).join(", ")),
      html("p", { class: "faint" }, address && `least credit: ${address}`, window && `, ${number(messages)} of ${number(window)} spent`)],
    [cell(shards.reduce((sum, [, held]) => sum + held, 0)),
      n.self ? [blank(), blank(), blank(), blank()] : [html("td", { class: used >= 1 && "bad" }, `${Math.max(0, Math.round(100 * (1 - used)))}%`),
        cell(n.unfinished), cell(n.queuedBytes), html("td", {}, `${(n.silence / 1e9).toFixed(0)} s`)]]);
  });
  return view.hasNodes && section("nodes", "Nodes", view.nodes, table("nodes", ["node", "shards", "credit left", "unfinished", "bytes queued", "silent"], rows));
}

function places(view) {
  const rows = view.places.rows.map((p) => row(p.name,
    [named(p.name), badge(p.trouble, toneOf(p.trouble)), p.pool && faint(` ${p.pool.running} of ${p.pool.size} running`, p.pool.rejected && `, ${number(p.pool.rejected)} rejected`)],
    [cell(p.load, false, `${Math.round(100 * p.load)}%`), cell(p.queued)]));
  return section("places", "Loops and pools", view.places, table("places", ["place", "busy", "queued"], rows, false));
}

function servers(view) {
  const rows = view.servers.rows.map((s) => row(`${s.protocol} ${s.address}`, [`${s.protocol} ${s.address}`, badge(s.trouble, "warn")],
    [cell(s.members), html("td", {}, number(s.connections)), cell(s.accepted), cell(s.refused, "warn")]));
  return section("servers", "Servers", view.servers, table("servers", ["address", "instances", "open", "accepted", "refused"], rows));
}
