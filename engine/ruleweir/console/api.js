// Calls to the engine, and the token that they carry.

const ROOT = new URL("../api/v1/", document.baseURI);
// Behind a proxy, several engines may share an origin.
const STORED = `ruleweir.token:${ROOT.pathname}`;
const PATIENCE_MS = 60_000;

export const session = { role: null, isSignedOut: false };
export const isAdmin = () => session.role === "admin";

export class Refusal extends Error {
  constructor(status, detail, faults = []) {
    super(detail);
    Object.assign(this, { status, faults });
  }
}

export function takeToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token) {
    localStorage.setItem(STORED, token);
    history.replaceState(null, "", `${location.pathname}#/`);
    session.role = null;
  }
  session.isSignedOut = !localStorage.getItem(STORED);
}

/** A browser takes "." and ".." for steps in the path. The engine ignores the added space. */
export const segment = (name) => encodeURIComponent(/^\.\.?$/.test(name) ? `${name} ` : name);
export const rulePath = (name) => `rules/${segment(name)}`;

/** For text that is shown or sent back: a double would round a long id, and turn 1.0 into 1. */
export function parseExactly(text) {
  return JSON.parse(text, (_, value, context) => {
    if (typeof value !== "number") return value;
    if (JSON.rawJSON)
      return String(value) === context.source ? value : JSON.rawJSON(context.source);
    if (Math.abs(value) <= Number.MAX_SAFE_INTEGER) return value;
    throw new Refusal(200, "This holds a number that your browser would round. Use a newer one.");
  });
}

/** The engine carries out only one of the calls that have the same `key`. */
export async function call(method, path, { query = {}, body, parse = JSON.parse, key } = {}) {
  const url = new URL(path, ROOT);
  for (const [name, value] of Object.entries(query)) {
    if (value) for (const one of [value].flat()) url.searchParams.append(name, one);
  }
  const token = localStorage.getItem(STORED);
  const headers = { Authorization: `Bearer ${token}` };
  if (body !== undefined) headers["Content-Type"] = "application/json";
  if (key) headers["Idempotency-Key"] = key;
  let response, text;
  try {
    const signal = AbortSignal.timeout(PATIENCE_MS);
    response = await fetch(url, { method, headers, body, signal });
    text = await response.text();
  } catch {
    throw new Refusal(0, "The engine does not answer.");
  }
  if (response.ok) return text ? parse(text) : null;
  if (response.status === 401) {
    // Another tab may have signed in while this call was on its way.
    if (token !== localStorage.getItem(STORED))
      return call(method, path, { query, body, parse, key });
    session.isSignedOut = true;
  }
  const isProblem = response.headers.get("Content-Type")?.includes("problem+json");
  const problem = isProblem ? JSON.parse(text) : { detail: `The reply was ${response.status}.` };
  throw new Refusal(response.status, problem.detail, problem.faults);
}

export const get = (path, query) => call("GET", path, { query });
export const post = (path, query) => call("POST", path, { query });
