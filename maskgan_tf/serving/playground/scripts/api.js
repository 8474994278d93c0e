// Talking to the server, and noticing when it has stopped.

const HEARTBEAT_MS = 3000;
const HEARTBEAT_TIMEOUT_MS = 10000;
export const TOO_MUCH_WORK = 413;

/** Fires "stopped", "back" and "locked". */
export const server = new EventTarget();

/** A failure with a sentence for the user. `status` is 0 if the server did not answer. */
export class Refusal extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

let isStopped = false;
// They are tried in turn, so that a wrong one does not cost the user a good one.
let tokens = [sessionStorage.getItem("token")].filter(Boolean);

function noteStopped(stopped) {
  if (stopped === isStopped) return;
  isStopped = stopped;
  server.dispatchEvent(new Event(stopped ? "stopped" : "back"));
}

export function offerTokens(offered) {
  tokens = [...offered.map((token) => token.trim()), ...tokens];
}

/** Keeps the token that the server has taken, for a reload. */
export function keepToken() {
  try {
    if (tokens.length) sessionStorage.setItem("token", tokens[0]);
  } catch {
    // With no room for it, the page asks again after a reload.
  }
}

/** GETs a route, or POSTs `body` to it. */
export async function call(route, body, signal) {
  const headers = { "Content-Type": "application/json" };
  const [token] = tokens;
  // A header cannot carry other characters, and no token has them.
  if (token && /^[!-~]+$/.test(token)) headers.Authorization = `Bearer ${token}`;
  let response = null;
  let answer = null;
  try {
    response = await fetch(route, { method: body ? "POST" : "GET", headers, body: JSON.stringify(body), signal });
    answer = await response.json();
  } catch (error) {
    if (error.name === "AbortError") throw error;
  }
  // The server's own failures have a sentence. A 502 without one is a proxy's way to say that the server is gone.
  const sentence = typeof answer?.error === "string" ? answer.error : null;
  const isGone = !response || (response.ok ? !answer : response.status >= 500 && !sentence);
  noteStopped(isGone);
  if (isGone) throw new Refusal("There is no answer, because the server has stopped.", 0);
  if (response.ok) return answer;
  if (response.status === 401 && tokens.some((other) => other !== token)) {
    tokens = tokens.filter((other) => other !== token);
    return call(route, body, signal);
  }
  if (response.status === 401) server.dispatchEvent(new Event("locked"));
  throw new Refusal(sentence ?? `The server answered with status ${response.status}.`, response.status);
}

export function watchServer() {
  setInterval(() => {
    if (document.hidden) return;
    // `call` has already told the page about a failure.
    call("health", undefined, AbortSignal.timeout(HEARTBEAT_TIMEOUT_MS)).catch(() => {});
  }, HEARTBEAT_MS);
}
