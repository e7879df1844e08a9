
// Asking the runtime, and saying how old its answer is.

const pollPause = 1000;
const staleAfter = 2500;
const giveUpAfter = 10000;
const isRoomy = matchMedia("(width >= 1000px)"); // elsewhere a longer status wraps, and moves the rows under the pointer

const sections = { alerts, stuck, charts, verticles, runs, kinds, feeds, indexes, nodes, addresses, flows, panics, blocked, deadLetters, places, servers };

let shown = null; // the view on the page
let takenAt = Date.now(); // when that was taken, by this browser's clock
let failure = ""; // of the last request
let paused = false;
let momentLost = false; // the runtime no longer has the data at which the page is paused
let asking = null; // the AbortController of the request that is under way
let moved = false; // the reader has asked for other rows, so none that has gone stays
let reordered = false; // and for another page, order or search, so none keeps its place

function show(view) {
  const first = !shown;
  shown = view;
  for (const [id, content] of Object.entries(sections)) patch(byId(id), html("div", {}, content(view)), !moved);
  moved = reordered = false;
  revealFrames();
  if (first) restoreAttention();
}

function stateAt(age) {
  if (shown?.state === "closed") return ["Closed", "bad"];
  if (paused) return ["Paused", "warn"];
  if (failure || age > staleAfter) return [shown ? "Stale" : "No answer", "bad"];
  if (!shown) return ["Connecting", "faint"];
  return shown.state === "closing" ? ["Closing", "warn"] : ["Live", "good"];
}

function showStatus() {
  const age = Math.max(0, Date.now() - takenAt);
  const [word, tone] = stateAt(age);
  const old = age < 120e3 ? `${Math.floor(age / 1000)} s` : duration(age * 1e6);
  const about = [shown && `data ${old} old`, failure, paused && momentLost && "resume to see other rows",
    selectedRange() ? "selected text is held" : isRoomy.matches && !paused && tablesBeingRead().length && "rows keep their order"];
  patch(byId("state"), html("div", {}, word), false); // unchanged text is left alone, and so is not read out again
  patch(byId("age"), html("div", {}, about.filter(Boolean).join(", ")), false);
  byId("state").className = tone;
  document.body.classList.toggle("stale", tone === "bad");
}

// ask gives the query for the data that the reader is looking at, if paused, and otherwise for the newest.
function ask() {
  const query = placeQuery("overview");
  if (shown && paused) query.set("moment", shown.moment);
  const held = paused ? Object.keys(sections) : tablesBeingRead();
  for (const hold of shown && !reordered ? holds(shown, held) : []) query.append("hold", hold);
  return query.toString();
}

async function refresh() {
  asking?.abort();
  const mine = (asking = new AbortController());
  const query = ask();
  let view;
  try {
    // Without the user and password that the page's own URL may have, which fetch refuses.
    const url = `${location.origin}${location.pathname}?${query}`;
    const response = await fetch(url, { signal: AbortSignal.any([mine.signal, AbortSignal.timeout(giveUpAfter)]) });
    failure = response.ok ? "" : `the server answers ${response.status}`;
    view = response.ok && await response.json();
  } catch {
    if (!mine.signal.aborted) failure = "the runtime does not answer";
  }
  if (mine.signal.aborted) return;
  asking = null;
  if (view && tablesBeingRead().length && query !== ask()) return refresh(); // the reader has begun to read meanwhile
  momentLost = Boolean(view && shown && paused && view.moment !== shown.moment);
  if (view && !momentLost) {
    takenAt = Date.now() - view.age / 1e6;
    show(view);
  }
  showStatus();
}

async function poll() {
  try {
    if (!paused && !document.hidden && !asking) await refresh();
  } finally {
    setTimeout(poll, pollPause);
  }
}

function move(reorders) {
  moved = true;
  reordered ||= reorders;
  writeURL();
  refresh();
}

function search(text) {
  if (byId("find").value !== text) byId("find").value = text;
  place.find = text;
  place.pages.clear();
  move(true);
}

document.addEventListener("click", (event) => {
  if (place.find && event.target.closest("#alerts a, #stuck a")) search(""); // which may hide what it leads to
  const control = event.target.closest("[data-open], [data-page], [data-sort]");
  if (!control) return;
  event.preventDefault();
  const { open, list, page, sort } = control.dataset;
  if (open) {
    if (event.detail > 0 && selectedRange()?.intersectsNode(control)) return; // the end of a drag over its text
    if (!place.open.delete(open)) place.open.add(open);
    control.closest("details")?.toggleAttribute("open", place.open.has(open));
    revealFrames();
    if (control.closest("details")) return writeURL(); // the stack is here already, so a paused page stays as it is
  } else if (sort !== undefined) {
    if (sort) place.sorts.set(list, sort);
    else place.sorts.delete(list);
    place.pages.delete(list);
  } else if (page === "1") {
    place.pages.delete(list);
  } else {
    place.pages.set(list, page);
  }
  move(!open);
});
byId("find").addEventListener("input", () => search(byId("find").value));
byId("pause").addEventListener("click", () => {
  paused = !paused;
  byId("pause").textContent = paused ? "Resume" : "Pause";
  showStatus();
  refresh(); // which, in a pause, has the runtime keep what is shown
});
document.addEventListener("visibilitychange", () => document.hidden || paused || refresh());
addEventListener("pagehide", saveAttention);

history.scrollRestoration = "manual";
byId("find").value = place.find;
byId("json").href = location.origin + location.pathname.replace(/\/?$/, "/snapshot.json");
setInterval(showStatus, 200);
poll();
