
// The panel above the live page. Its view is in the URL's fragment. It is read only when asked for, so that no button
// moves under the pointer.

const trail = element("h2", { tabIndex: -1 });
const notice = element("p", { role: "status" });
const content = element("div", {});
const panel = element("section", { id: "admin", className: "card", ariaLabel: "Admin" },
  controls(trail, actionButton("Refresh", () => showView({ focus: false }))), notice, content);

let viewed = {}; // the kind or workflow, and the key or state
let latestReading = 0;

function announce(text, tone) {
  notice.className = tone;
  notice.textContent = text;
  if (text) notice.scrollIntoView({ block: "nearest" });
}

function viewOf({ kind, workflow, key }) {
  if (kind) return key ? entityView : kindView;
  if (workflow) return key ? runView : workflowView;
  return homeView;
}

function trailOf({ kind, workflow, key }) {
  const name = kind ?? workflow;
  if (!name) return ["Admin"];
  const parent = exact(readable(name));
  return [link({}, "Admin"), " / ", ...(key ? [link({ kind, workflow }, parent), " / ", exact(readable(key))] : [parent])];
}

async function showView({ focus }) {
  const reading = ++latestReading;
  const shown = await viewOf(viewed)(viewed).catch((error) => trouble(error.message));
  if (reading !== latestReading) return;
  announce("", "");
  trail.replaceChildren(...trailOf(viewed));
  content.replaceChildren(element("div", {}, shown));
  if (focus) trail.focus();
}

// readHash reports false for a fragment of the live page's own, which leaves the view as it is.
function readHash() {
  if (location.hash && !location.hash.startsWith("#admin?")) return false;
  viewed = Object.fromEntries([...location.hash.matchAll(/[?&](kind|workflow|key|state)=([^&#]+)/g)].map(([, name, value]) => [name, value]));
  return true;
}

addEventListener("hashchange", () => readHash() && showView({ focus: true }));

// A stuck delivery or a run on the live page leads to its view.
document.addEventListener("click", (event) => {
  const row = event.target.closest("[data-kind][data-key], [data-workflow][data-key]");
  if (!row || event.target.closest("a, button") || !getSelection().isCollapsed) return;
  const { kind = "", workflow = "", key } = row.dataset;
  location.hash = viewHash({ kind: encodeURIComponent(kind), workflow: encodeURIComponent(workflow), key });
  trail.focus(); // also if that view is open already
});

(document.querySelector("main") ?? document.body).prepend(panel);
readHash();
showView({ focus: false });
