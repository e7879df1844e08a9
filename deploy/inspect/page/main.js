
// Asking the runtime, and saying how old its answer is.

const pollPause = 1000;
const staleAfter = 2500;
const giveUpAfter = 10000;

const sections = { alerts, stuck, charts, verticles, runs, kinds, feeds, indexes, nodes, addresses, flows, panics, blocked, deadLetters, places, servers };

let shown = null; // the view on the page
let takenAt = Date.now(); // when that was taken, by this browser's clock
let failure = ""; // of the last request
let paused = false;
let asking = null; // the AbortController of the request that is under way
let moved = false; // the reader has asked for other rows, so none is held

function show(view) {
  const first = !shown;
  shown = view;
  for (const [id, content] of Object.entries(sections)) patch(byId(id), html("div", {}, content(view)), !moved);
  moved = false;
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
  const about = [shown && `data ${old} old`, failure, selectedRange() && "selected text is held"];
  patch(byId("state"), html("div", {}, word), false); // unchanged text is left alone, and so is not read out again
  patch(byId("age"), html("div", {}, about.filter(Boolean).join(", ")), false);
  byId("state").className = tone;
  document.body.classList.toggle("stale", tone === "bad");
}

async function refresh() {
  asking?.abort();
  const mine = (asking = new AbortController());
  let view;
  try {
    // Without the user and password that the page's own URL may have, which fetch refuses.
    const url = `${location.origin}${location.pathname}?${placeQuery("overview")}`;
    const response = await fetch(url, { signal: AbortSignal.any([mine.signal, AbortSignal.timeout(giveUpAfter)]) });
    failure = response.ok ? "" : `the server answers ${response.status}`;
    view = response.ok && await response.json();
  } catch {
    if (!mine.signal.aborted) failure = "the runtime does not answer";
  }
  if (mine.signal.aborted) return;
  asking = null;
  if (view) {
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

function move() {
  moved = true;
  writeURL();
  refresh();
}

document.addEventListener("click", (event) => {
  const control = event.target.closest("[data-open], [data-page]");
  if (!control) return;
  event.preventDefault();
  const { open, list, page } = control.dataset;
  if (open) {
    if (event.detail > 0 && selectedRange()?.intersectsNode(control)) return; // the end of a drag over its text
    if (!place.open.delete(open)) place.open.add(open);
    control.closest("details")?.toggleAttribute("open", place.open.has(open));
    revealFrames();
    if (control.closest("details")) return writeURL(); // the stack is here already, so a paused page stays as it is
  } else if (page === "1") {
    place.pages.delete(list);
  } else {
    place.pages.set(list, page);
  }
  move();
});
byId("find").addEventListener("input", () => {
  place.find = byId("find").value;
  place.pages.clear();
  move();
});
byId("pause").addEventListener("click", () => {
  paused = !paused;
  byId("pause").textContent = paused ? "Resume" : "Pause";
  if (paused) asking?.abort();
  asking = null;
  if (paused) showStatus();
  else refresh();
});
document.addEventListener("visibilitychange", () => document.hidden || paused || refresh());
addEventListener("pagehide", saveAttention);

history.scrollRestoration = "manual";
byId("find").value = place.find;
byId("json").href = location.origin + location.pathname.replace(/\/?$/, "/snapshot.json");
setInterval(showStatus, 200);
poll();
