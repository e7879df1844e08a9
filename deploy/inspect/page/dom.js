"use strict";

// Building elements, and bringing the page up to date without taking anything from under the reader.
// Whatever comes from the runtime goes in through append or setAttribute, and so stays text.

const byId = (id) => document.getElementById(id);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) if (value !== false) node.setAttribute(name, value);
  node.append(...children.flat(Infinity).filter(Boolean));
  return node;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) => fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// keyed maps a node's children by their data-row, data-key or type, and their number among those that share it.
function keyed(parent) {
  const seen = new Map();
  return new Map([...parent.childNodes].map((node) => {
    const name = node.dataset?.row ?? node.dataset?.key ?? node.nodeName;
    seen.set(name, (seen.get(name) ?? 0) + 1);
    return [`${name}/${seen.get(name)}`, node];
  }));
}

function selectedRange() {
  const selection = getSelection();
  return selection.isCollapsed ? null : selection.getRangeAt(0);
}

// patch makes the children of node like those of wanted. Elements stay, and so do their focus and scroll. With hold,
// selected text stays as it is, and a row that is selected or has the focus stays, struck out, after it has gone.
function patch(node, wanted, hold) {
  const range = hold && selectedRange();
  const isSelected = (child) => range && range.intersectsNode(child);
  const hasFocus = (child) => child.contains(document.activeElement);
  const old = keyed(node);
  const next = [...keyed(wanted)].map(([key, fresh]) => {
    const kept = old.get(key);
    old.delete(key);
    if (kept?.nodeName !== fresh.nodeName) return kept?.remove() ?? fresh;
    if (kept.nodeType !== Node.TEXT_NODE) {
      copyAttributes(kept, fresh);
      patch(kept, fresh, hold);
    } else if (kept.data !== fresh.data && !isSelected(kept)) {
      kept.data = fresh.data;
    }
    return kept;
  });
  for (const gone of old.values()) {
    if (isSelected(gone) || (hold && hasFocus(gone))) gone.classList?.add("gone");
    else gone.remove();
  }

  // Moving a node would drop its focus or selection, so the others move around such a one.
  let following = null;
  for (const child of next.reverse()) {
    let actual = child.nextSibling;
    while (actual?.classList?.contains("gone")) actual = actual.nextSibling;
    const inPlace = child.parentNode === node && (actual === following || hasFocus(child) || isSelected(child));
    if (!inPlace) node.insertBefore(child, following);
    following = child;
  }
}

function copyAttributes(node, wanted) {
  for (const name of node.getAttributeNames()) if (!wanted.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of wanted.attributes) if (node.getAttribute(name) !== value) node.setAttribute(name, value);
}
