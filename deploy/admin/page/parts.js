
// What the views are made of. Whatever comes from the runtime goes in through append, and so stays text.

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.flat(Infinity).filter(Boolean));
  return node;
}

const quiet = (...text) => element("span", { className: "faint" }, text);
const line = (...content) => element("p", {}, content);
const exact = (text) => element("span", { className: "name" }, text);
const tag = (text, tone) => [" ", element("span", { className: `badge ${tone}` }, text), " "];
const trouble = (text) => text && element("p", { className: "bad name" }, text);
const controls = (...content) => element("div", { className: "admin-controls" }, content);
const heading = (text) => element("h3", {}, text);
const facts = (...all) => quiet(all.filter(Boolean).join(", "));
const attempts = (n) => n > 0 && `${n} ${n === 1 ? "attempt" : "attempts"}`;
const moment = (label, time) => time && `${label} ${time.replace("T", " ").replace(/(\.\d+)?Z$/, " UTC")}`;

// valueBlock shows a state or a body, which is JSON or else bytes.
function valueBlock(value, base64) {
  const text = base64 ? `base64: ${base64}` : JSON.stringify(value, null, 2);
  return text && element("pre", { tabIndex: 0 }, text);
}

// errorBlock folds away all but the first line, since a panic's error has its stack.
function errorBlock(text) {
  if (!text) return null;
  const [first, ...rest] = text.split("\n");
  if (!rest.length) return line(exact(first));
  return element("details", {}, element("summary", {}, exact(first)), element("pre", { tabIndex: 0 }, rest.join("\n").trim()));
}

// link leads to a view. Its values are percent-encoded.
function link(values, ...label) {
  return element("a", { href: viewHash(values) }, label);
}

const viewHash = (values) => `#admin${target("", values)}`;

// pagedList shows a first page of items, and a button that adds each next one.
function pagedList(title, { value, next }, route, values, describe) {
  const list = element("ul", {});
  const add = (items) => list.append(...items.map((item) => element("li", { tabIndex: -1 }, describe(item))));
  const more = actionButton("Show more", async () => {
    const page = await getAPI(route, { ...values, after: next });
    const known = list.children.length;
    add(page.value);
    list.children[known]?.focus();
    next = page.next;
    more.hidden = !next;
  });
  add(value);
  more.hidden = !next;
  return element("div", { role: "group", ariaLabel: title }, heading(title), value.length ? list : line(quiet("None.")), more);
}

// actionButton runs one action at a time, and has the panel say why it failed. A disabled button would lose the focus.
function actionButton(label, action) {
  const button = element("button", { type: "button" }, label);
  button.addEventListener("click", async () => {
    if (button.ariaDisabled) return;
    button.ariaDisabled = "true";
    try {
      await action();
    } catch (error) {
      announce(error.message, "bad");
    }
    button.ariaDisabled = null;
  });
  return button;
}

// writeButton asks first if it has a question. Afterwards it shows the view anew, since even a write that fails may change it.
function writeButton(label, method, path, { question, outcome }) {
  return actionButton(label, async () => {
    if (question && !confirm(question)) return;
    const written = callAPI(method, path);
    await written.catch(() => {}); // it is thrown below
    await showView({ focus: true });
    announce(outcome(await written), "good");
  });
}
