
// The reader's place. The search, the open rows, the pages and the sorting are in the URL, to be shared. The focus, the selection
// and the scroll are kept by the tab, for a reload.

const given = new URLSearchParams(location.search);
const place = {
  find: given.get("find") ?? "",
  open: new Set(given.getAll("open")),
  pages: new Map(given.getAll("page").map((page) => page.split("."))),
  sorts: new Map(given.getAll("sort").map((sort) => sort.split("."))),
};

function placeQuery(findAs) {
  const query = new URLSearchParams({ [findAs]: place.find });
  for (const key of place.open) query.append("open", key);
  for (const [list, page] of place.pages) query.append("page", `${list}.${page}`);
  for (const [list, heading] of place.sorts) query.append("sort", `${list}.${heading}`);
  return query;
}

function writeURL() {
  const query = placeQuery("find");
  if (!place.find) query.delete("find");
  const hash = location.hash.includes("?") ? location.hash : ""; // one with a query is the admin page's view, and not an anchor
  history.replaceState(null, "", Object.assign(new URL(location), { search: query, hash }));
}

// tablesBeingRead returns the ids of the sections whose rows the reader is pointing at, has selected, or has tabbed into.
function tablesBeingRead() {
  const range = selectedRange();
  const isPointedAt = (rows) => matchMedia("(hover: hover)").matches && rows.matches(":hover"); // a touch leaves :hover on
  const isRead = (rows) => isPointedAt(rows) || rows.querySelector(":focus-visible") || range?.intersectsNode(rows);
  return [...document.querySelectorAll("tbody")].filter(isRead).map((rows) => rows.closest("section").id);
}

// holds names the rows of those sections, for the runtime to keep them in their places.
function holds(view, sectionIDs) {
  const lists = sectionIDs.flatMap((id) => [[id, view[id]], ...(view[id]?.rows ?? []).map((row) => [row.key, row.instances])]);
  return lists.filter(([, list]) => list?.keys).map(([name, list]) => [name, ...list.keys].join("."));
}

// pathTo gives the id of a node's nearest ancestor that has one, and the keys that lead down from there.
function pathTo(node) {
  if (!node?.parentNode) return null;
  if (node.id) return [node.id];
  const above = pathTo(node.parentNode);
  return above && [...above, [...keyed(node.parentNode)].find(([, child]) => child === node)[0]];
}

const nodeAt = (path) => path?.slice(1).reduce((node, key) => node && keyed(node).get(key), byId(path[0]));

const storageKey = `vertigo ${location.pathname}`;

function saveAttention() {
  const range = selectedRange();
  const attention = {
    url: location.search, scroll: scrollY, focus: pathTo(document.activeElement),
    caret: [byId("find").selectionStart, byId("find").selectionEnd],
    ends: range && [[pathTo(range.startContainer), range.startOffset], [pathTo(range.endContainer), range.endOffset]],
  };
  try {
    sessionStorage.setItem(storageKey, JSON.stringify(attention));
  } catch {
    // The browser allows no storage. The URL has the rest.
  }
}

function restoreAttention() {
  let attention;
  try {
    attention = JSON.parse(sessionStorage.getItem(storageKey));
  } catch {
    return; // as above
  }
  if (attention?.url !== location.search || document.activeElement !== document.body) return;
  byId("find").setSelectionRange(...attention.caret);
  nodeAt(attention.focus)?.focus({ preventScroll: true });
  const ends = (attention.ends ?? []).map(([path, offset]) => [nodeAt(path), offset]).filter(([node]) => node);
  if (ends.length === 2) {
    getSelection().setBaseAndExtent(...ends.flatMap(([node, offset]) => [node, Math.min(offset, node.length ?? node.childNodes.length)]));
  }
  scrollTo(0, attention.scroll);
}
