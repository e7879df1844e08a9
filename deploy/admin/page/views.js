
// The views. Each reads what it needs, and returns what the panel is to hold.

const runStates = ["parked", "failing", "running", "succeeded", "failed", "cancelled"];
const runTones = { parked: "bad", failed: "bad", failing: "warn", succeeded: "good" };
const fewItems = 20;

async function readAll(route) {
  const items = [];
  for (let page = { next: "" }; page.next !== undefined; ) {
    page = await getAPI(route, { after: page.next });
    items.push(...page.value);
  }
  return items;
}

async function homeView() {
  const [kinds, workflows] = await Promise.all([readAll("kinds"), readAll("workflows")]);
  const links = (label, name, items) => items.length > 0 &&
    controls(quiet(label), items.map((item) => link({ [name]: encodeURIComponent(item.name) }, exact(item.name))));
  const content = [links("Kinds", "kind", kinds.filter((kind) => !kind.volatile)), links("Workflows", "workflow", workflows)];
  return content.some(Boolean) ? content : line(quiet("There are no durable entities and no workflows."));
}

function keyForm(values) {
  const input = element("input", { required: true, placeholder: "Key", ariaLabel: "Key", autocomplete: "off", spellcheck: false });
  const form = element("form", { className: "admin-controls" }, input, element("button", {}, "Open"));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    location.hash = viewHash({ ...values, key: encodeURIComponent(input.value) });
  });
  return form;
}

function messageBlock(m) {
  const headers = Object.entries(m.headers ?? {}).map(([name, value]) => `${name}: ${value}`);
  return [headers.length > 0 && line(facts(...headers)), trouble(m.unreadable), valueBlock(m.body, m.bodyBase64)];
}

function stuckItem(kind, d) {
  const key = d.escapedKey;
  const path = (verb) => target(`kinds/{kind}/{key}/stuck/${d.id}/${verb}`, { kind, key });
  return [
    line(link({ kind, key }, exact(readable(key))), d.parked ? tag("parked", "bad") : tag("failing", "warn"),
      facts(d.method, d.reminder && `reminder ${d.reminder}`, attempts(d.attempts))),
    errorBlock(d.error),
    messageBlock(d),
    controls(
      writeButton("Retry", "POST", path("retry"), { outcome: () => "The delivery is being tried again." }),
      writeButton("Drop", "POST", path("drop"), {
        question: `Drop this delivery of ${d.method} to ${readable(key)} for good?`, outcome: () => "The delivery has been dropped.",
      })),
  ];
}

function stuckOfKind(kind, page) {
  const all = (label, verb, done, question) => writeButton(label, "POST", target(`stuck/{kind}/${verb}`, { kind, all: "true" }), {
    question, outcome: ({ value, next }) => `${done} ${value.done}.${next ? " There are more." : ""}`,
  });
  return [
    pagedList("Stuck deliveries", page, "stuck/{kind}", { kind, limit: fewItems }, (d) => stuckItem(kind, d)),
    page.value.length > 1 && controls(
      all("Retry all", "retry", "Retried", `Retry every stuck delivery of ${readable(kind)}?`),
      all("Drop all", "drop", "Dropped", `Drop every stuck delivery of ${readable(kind)} for good, also those that are not shown?`)),
  ];
}

function feedItem(kind, feed) {
  const drop = writeButton("Drop feed", "DELETE", target("feeds/{kind}/{feed}", { kind, feed: encodeURIComponent(feed.name) }), {
    question: `Drop the feed ${feed.name}, with the changes that wait for it?`, outcome: () => "The feed has been dropped.",
  });
  return [controls(exact(feed.name), facts(moment("last hosted", feed.hosted)), drop), trouble(feed.unreadable)];
}

async function kindView({ kind }) {
  const few = { kind, limit: fewItems };
  const [stuck, feeds, keys] = await Promise.all(["stuck/{kind}", "feeds/{kind}", "kinds/{kind}"].map((route) => getAPI(route, few)));
  const keyList = pagedList("Keys", keys, "kinds/{kind}", few, (k) => link({ kind, key: k.escapedKey }, exact(readable(k.escapedKey))));
  keyList.className = "admin-keys";
  return [
    keyForm({ kind }),
    stuckOfKind(kind, stuck),
    feeds.value.length > 0 && pagedList("Feeds", feeds, "feeds/{kind}", few, (feed) => feedItem(kind, feed)),
    keyList,
  ];
}

async function entityView({ kind, key }) {
  const { value: e } = await getAPI("kinds/{kind}/{key}", { kind, key });
  const list = (title, name, describe) =>
    pagedList(title, { value: e[name], next: e.more?.[name] }, `kinds/{kind}/{key}/${name}`, { kind, key }, describe);
  const hasState = e.state !== null || e.stateBase64;
  return [
    line(facts(`version ${JSON.stringify(e.version)}`, e.schema && `schema ${e.schema}`, e.owner && `on node ${e.owner}`),
      e.purging && tag("being purged", "warn")),
    trouble(e.ownerError && `Its owner is not known: ${e.ownerError}`),
    heading("State"),
    trouble(e.unreadable),
    hasState ? valueBlock(e.state, e.stateBase64) : !e.unreadable && line(quiet("None.")),
    list("Stuck deliveries", "stuck", (d) => stuckItem(kind, d)),
    list("Reminders", "reminders", (r) => [
      line(exact(r.name), r.parked ? tag("parked", "bad") : " ", facts(r.method, r.schedule, moment("due", r.due), attempts(r.attempts))),
      messageBlock(r),
    ]),
    list("Inbox", "inbox", (m) => [line(exact(m.method), " ", facts(moment("sent", m.sent), attempts(m.attempts))), messageBlock(m)]),
  ];
}

function runControls(workflow, run) {
  const path = (verb) => target(`workflows/{workflow}/{key}/${verb}`, { workflow, key: run.escapedKey });
  return !run.ended && controls(
    writeButton("Retry", "POST", path("retry"), { outcome: () => "What is parked or failing is being tried again." }),
    writeButton("Cancel run", "POST", path("cancel"), {
      question: `Cancel the run ${readable(run.escapedKey)}?`,
      outcome: ({ value }) => `The run has been told to cancel.${value.state === "parked" ? " It is parked, so press Retry to let it end." : ""}`,
    }));
}

const runLine = (run) => [
  tag(run.state, runTones[run.state] ?? "faint"),
  facts(run.step && `step ${run.step}`, attempts(run.attempts), moment("started", run.started), moment("ended", run.ended)),
];

async function workflowView({ workflow, state = runStates[0] }) {
  const few = { workflow, state, limit: fewItems };
  const kind = `workflow%2F${workflow}`;
  const [page, stuck] = await Promise.all([getAPI("workflows/{workflow}", few), getAPI("stuck/{kind}", { kind, limit: fewItems })]);
  return [
    keyForm({ workflow }),
    controls(runStates.map((s) => (s === state ? element("strong", {}, s) : link({ workflow, state: s }, s)))),
    pagedList("Runs", page, "workflows/{workflow}", few, (run) => [
      line(link({ workflow, key: run.escapedKey }, exact(readable(run.escapedKey))), runLine(run)),
      errorBlock(run.error),
      trouble(run.unreadable),
      runControls(workflow, run),
    ]),
    stuck.value.length > 0 && stuckOfKind(kind, stuck),
  ];
}

async function runView({ workflow, key }) {
  const { value: run } = await getAPI("workflows/{workflow}/{key}", { workflow, key });
  const titled = (title, block) => block && [heading(title), block];
  return [
    line(runLine(run)),
    errorBlock(run.error),
    runControls(workflow, run),
    titled("Input", valueBlock(run.input, run.inputBase64)),
    titled("Result", valueBlock(run.result, run.resultBase64)),
    pagedList("Steps", { value: run.steps, next: run.more?.steps }, "workflows/{workflow}/{key}/steps", { workflow, key }, (s) => [
      line(exact(s.name), s.done ? tag(s.error ? "failed" : "done", s.error ? "bad" : "good") : tag("not done", "warn"),
        facts(attempts(s.attempts), moment("started", s.started), moment("ended", s.ended))),
      errorBlock(s.error),
    ]),
  ];
}
