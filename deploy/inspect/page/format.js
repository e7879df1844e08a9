
// Numbers, times and names, as people read them.

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const number = (n) => (n >= 10000 || n < 1 ? compact : whole).format(n);
const count = (n, one, many = `${one}s`) => `${number(n)} ${n === 1 ? one : many}`;
const clock = (at) => new Date(at).toLocaleString([], Date.now() - Date.parse(at) < 12 * 3600e3 ? { timeStyle: "medium" } : {});
const shortID = (id) => id.slice(0, 8);

function duration(nanoseconds) {
  if (nanoseconds < 1e6) return `${Math.round(nanoseconds / 1e3)} µs`;
  if (nanoseconds < 1e9) return `${(nanoseconds / 1e6).toFixed(1)} ms`;
  if (nanoseconds < 120e9) return `${(nanoseconds / 1e9).toFixed(1)} s`;
  if (nanoseconds < 7200e9) return `${whole.format(nanoseconds / 60e9)} min`;
  return `${whole.format(nanoseconds / 3600e9)} h`;
}

const faint = (...text) => html("span", { class: "faint" }, text);
const badge = (text, tone) => text && html("span", { "data-key": "badge" }, " ", html("span", { class: `badge ${tone}` }, text));

// importPath returns the directories of a name such as example.com/acme/shop.Cart, which say least.
const importPath = (name) => /^[\w-]+(\.[\w-]+)+\/([\w.~-]+\/)*(?=[^/]*\.)/.exec(name)?.[0] ?? "";

// named shows the whole of a name. It wraps, at a dot if it can, and is never cut.
function named(name) {
  const path = importPath(name);
  return html("bdi", { class: "name" }, path && [faint(path), html("wbr", {})],
    name.slice(path.length).split(/(?<=[./])/).map((part, i) => [i && html("wbr", {}), part]));
}

// shortener returns a function that drops a name's import path, unless another of names would then read the same.
function shortener(names) {
  const short = (name) => name.slice(importPath(name).length);
  return (name) => (names.some((other) => other !== name && short(other) === short(name)) ? name : short(name));
}
