// Calling the admin API. Names and keys stay percent-encoded in these scripts, since a string cannot have every byte.

// Without the user and password that the page's own URL may have, which fetch refuses.
const apiRoot = location.origin + location.pathname.replace(/\/?$/, "/");

// target fills in a route. Its values go in the query, where a browser leaves ".." alone.
function target(route, values = {}) {
  const query = Object.entries(values).filter(([, value]) => value).map(([name, value]) => `${name}=${value}`);
  return `${route.replace(/\{\w+\}/g, "-")}?${query.join("&")}`;
}

// exactNumbers keeps the digits that a double would lose, where the browser can.
function exactNumbers(_, value, context) {
  return typeof value === "number" && JSON.rawJSON && context.source !== String(value) ? JSON.rawJSON(context.source) : value;
}

// callAPI gives the answer, and the cursor of the next page if there is one. It throws the problem's detail.
async function callAPI(method, path) {
  const response = await fetch(apiRoot + path, { method }).catch(() => {
    throw new Error("The runtime does not answer.");
  });
  const text = await response.text();
  const value = /json/.test(response.headers.get("Content-Type")) ? JSON.parse(text, exactNumbers) : undefined;
  if (!response.ok || value === undefined) throw new Error(value?.detail ?? `The server answers ${response.status}.`);
  return { value, next: /[?&]after=([\w-]+)/.exec(response.headers.get("Link") ?? "")?.[1] };
}

const getAPI = (route, values) => callAPI("GET", target(route, values));

// readable undoes percent-encoding, unless that would give no text or hide a control character.
function readable(escaped) {
  try {
    const text = decodeURIComponent(escaped);
    return /\p{Cc}/u.test(text) ? escaped : text;
  } catch {
    return escaped;
  }
}
