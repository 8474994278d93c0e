// Talking to the server, and noticing when it has stopped.

const HEARTBEAT_MS = 3000;
const HEARTBEAT_TIMEOUT_MS = 10000;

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

function noteStopped(stopped) {
  if (stopped === isStopped) return;
  isStopped = stopped;
  server.dispatchEvent(new Event(stopped ? "stopped" : "back"));
}

export function useToken(token) {
  sessionStorage.setItem("token", token.trim());
}

/** GETs a route, or POSTs `body` to it. */
export async function call(route, body, signal) {
  const headers = { "Content-Type": "application/json" };
  const token = sessionStorage.getItem("token");
  // A header cannot carry other characters, and no token has them.
  if (token && /^[!-~]+$/.test(token)) headers.Authorization = `Bearer ${token}`;
  let response;
  let text;
  try {
    response = await fetch(route, { method: body ? "POST" : "GET", headers, body: JSON.stringify(body), signal });
    text = await response.text();
  } catch (error) {
    if (error.name === "AbortError") throw error;
    noteStopped(true);
    throw new Refusal("There is no answer, because the server has stopped.", 0);
  }
  noteStopped(false);
  if (response.ok) return JSON.parse(text);
  if (response.status === 401) server.dispatchEvent(new Event("locked"));
  const isOurs = response.headers.get("Content-Type") === "application/json";
  const sentence = isOurs && JSON.parse(text).error;
  throw new Refusal(sentence || `The server answered with status ${response.status}.`, response.status);
}

export function watchServer() {
  setInterval(() => {
    if (document.hidden) return;
    // `call` has already told the page about a failure.
    call("health", undefined, AbortSignal.timeout(HEARTBEAT_TIMEOUT_MS)).catch(() => {});
  }, HEARTBEAT_MS);
}

/** A series of questions of which only the latest is answered, so a late answer never overwrites a newer one. */
export class Latest {
  #controller = null;
  #timer = 0;

  /** `busy` is the element that shows the answers. */
  constructor(busy, onAnswer, onError) {
    this.busy = busy;
    this.onAnswer = onAnswer;
    this.onError = onError;
  }

  cancel() {
    clearTimeout(this.#timer);
    this.#controller?.abort();
    this.busy.setAttribute("aria-busy", "false");
  }

  ask(route, body, delay = 0) {
    this.cancel();
    this.#controller = new AbortController();
    const { signal } = this.#controller;
    this.busy.setAttribute("aria-busy", "true");
    this.#timer = setTimeout(async () => {
      const show = await call(route, body, signal).then(
        (answer) => () => this.onAnswer(answer, body),
        (error) => () => this.onError(error.message),
      );
      if (signal.aborted) return;
      this.busy.setAttribute("aria-busy", "false");
      show();
    }, delay);
  }
}
