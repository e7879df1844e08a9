
// The last minute, and the picture of who sends to whom.

// series gives a point for each sample but the first: its age in seconds, and its value.
function series(samples, value) {
  const now = Date.parse(samples.at(-1).at);
  return samples.slice(1).map((sample, i) => {
    const at = Date.parse(sample.at);
    return { age: (now - at) / 1000, value: Math.max(0, value(sample, samples[i], (at - Date.parse(samples[i].at)) / 1000)) };
  });
}
const perSecond = (samples, total) => series(samples, (now, before, between) => (total(now) - total(before)) / between);

function chart(title, points, tone) {
  const peak = Math.max(0, ...points.map((p) => p.value));
  const line = points.map((p) => `${60 - p.age},${19.5 - 19 * p.value / (peak || 1)}`).join(" ");
  return html("div", { class: "card" }, html("h3", {}, title),
    html("p", { class: "figure" }, points.length ? number(points.at(-1).value) : "–", " ", faint(`peak ${number(peak)}`)),
    svg("svg", { class: peak ? tone : "faint", viewBox: "0 0 60 20", preserveAspectRatio: "none", "aria-hidden": "true" },
      points.length && svg("polygon", { points: `${60 - points[0].age},20 ${line} 60,20` }), svg("polyline", { points: line })));
}

function charts(view) {
  const samples = view.history;
  const ended = (points) => (view.state === "closed" ? [...points, { age: 0, value: 0 }] : points);
  return [
    chart(view.hasNodes ? "Handled or forwarded a second" : "Handled a second", ended(perSecond(samples, (s) => s.handled + s.forwarded)), "accent"),
    chart("Backlog", ended(series(samples, (s) => s.backlog)), "warn"),
    chart("Refused or dead a second", ended(perSecond(samples, (s) => s.refused + s.deadLetters)), "bad"),
  ];
}

// picture has the senders on the left and the receivers on the right. The table under it says the same in words.
function picture(edges) {
  const totals = (side) => edges.reduce((sums, e) => sums.set(e[side], (sums.get(e[side]) ?? 0) + e.rate), new Map());
  const [senders, receivers] = [totals("from"), totals("to")];
  const column = (sums) => html("div", {}, [...sums].map(([name, rate]) => html("p", { "data-key": name }, named(name), faint(`${number(rate)} per s`))));
  const middle = (sums, name) => 100 * ([...sums.keys()].indexOf(name) + 0.5) / sums.size;
  const fastest = Math.max(...edges.map((e) => e.rate));
  const lines = edges.map((e) => {
    const [from, to] = [middle(senders, e.from), middle(receivers, e.to)];
    return svg("path", { d: `M0,${from} C50,${from} 50,${to} 100,${to}`, "stroke-width": (1 + 9 * Math.sqrt(e.rate / fastest || 0)).toFixed(1) });
  });
  return html("div", { class: "picture", "aria-hidden": "true" }, column(senders),
    html("div", { class: "lines" }, svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" }, lines)), column(receivers));
}

function flows(view) {
  const short = shortener(view.flows.rows.flatMap((f) => [f.from, ...f.to]));
  const edges = view.flows.rows.map((f) => ({ ...f, from: short(f.from), to: f.to.map(short).join(", ") }));
  const rows = edges.map((e) => row(`${e.from}\n${e.to}`,
    [named(e.from), faint(" to "), named(e.to), " ", faint(e.via && "by ", named(e.via), e.addresses > 1 && ` and ${number(e.addresses - 1)} more`)], cell(e.rate)));
  return section("flows", "Who sends to whom", view.flows, [picture(edges), table("flows", ["sender, receiver and address", "per s"], rows, false)],
    view.rated || view.state === "closed" ? "Nothing is being sent." : "Counting…");
}
