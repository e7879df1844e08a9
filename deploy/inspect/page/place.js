
// The reader's place. The search, the open rows and the pages are in the URL, to be shared. The focus, the selection
// and the scroll are kept by the tab, for a reload.

const given = new URLSearchParams(location.search);
const place = {
  find: given.get("find") ?? "",
  open: new Set(given.getAll("open")),
  pages: new Map(given.getAll("page").map((page) => page.split("."))),
};

function placeQuery(findAs) {
  const query = new URLSearchParams({ [findAs]: place.find });
  for (const key of place.open) query.append("open", key);
  for (const [list, page] of place.pages) query.append("page", `${list}.${page}`);
  return query;
}

function writeURL() {
  const query = placeQuery("find");
  if (!place.find) query.delete("find");
  history.replaceState(null, "", Object.assign(new URL(location), { search: query, hash: "" }));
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
