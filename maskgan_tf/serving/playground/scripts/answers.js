// Asking one route about the parts of a text, one part at a time and the most urgent first.

import { TOO_MUCH_WORK, call } from "./api.js";

const MOST_KEPT = 3000;
// These refusals are about one part. Any other would meet the next part too.
const PART_AT_FAULT = [400, TOO_MUCH_WORK, 422];

/** An answer is kept under the text that it is about, so a late one can never be shown for another text. */
export class Answers {
  /** The refusal that has stopped the asking, until `retry`. */
  failure = null;
  #known = new Map();
  #wanted = [];
  #options = {};
  #asking = null;
  #timer = 0;

  /** `distance` says how far a part is from what the user sees. */
  constructor(route, distance, onAnswer) {
    this.route = route;
    this.distance = distance;
    this.onAnswer = onAnswer;
  }

  /** The server's result for a text, which may be an `error`. It is undefined until it has come. */
  get(text) {
    return this.#known.get(text);
  }

  isTooMuch(text) {
    return this.get(text)?.status === TOO_MUCH_WORK;
  }

  get isBusy() {
    return !this.failure && this.#wanted.some((part) => !this.#known.has(part.text));
  }

  /** Forgets every answer, and sends these `options` from now on. */
  reset(options) {
    this.#options = options;
    this.#known.clear();
    this.failure = null;
    this.#stop();
  }

  /** Lets the next `want` ask again for what was refused. */
  retry() {
    this.failure = null;
    for (const { text } of this.#wanted) if (this.get(text)?.status) this.#known.delete(text);
  }

  /** Asks about those of the `parts` that have no answer, in place of any parts before. Each has a `text`. */
  want(parts, delay = 0) {
    this.#wanted = parts;
    const texts = new Set(parts.map((part) => part.text));
    if (this.#known.size > MOST_KEPT + texts.size) {
      this.#known = new Map([...this.#known].filter(([text]) => texts.has(text) || this.isTooMuch(text)));
    }
    if (this.#asking && texts.has(this.#asking.text)) return;
    this.#stop();
    if (this.isBusy) this.#timer = setTimeout(() => this.#askNext(), delay);
  }

  #stop() {
    clearTimeout(this.#timer);
    this.#asking?.controller.abort();
    this.#asking = null;
  }

  async #askNext() {
    const waiting = this.#wanted.filter((part) => !this.#known.has(part.text));
    const distances = waiting.map((part) => this.distance(part));
    const { text } = waiting[distances.indexOf(Math.min(...distances))];
    const controller = new AbortController();
    this.#asking = { text, controller };
    const { results, refusal } = await call(this.route, { texts: [text], ...this.#options }, controller.signal).catch(
      (error) => ({ refusal: error }),
    );
    if (controller.signal.aborted) return;
    this.#asking = null;
    if (results) this.#known.set(text, results[0]);
    else if (!PART_AT_FAULT.includes(refusal.status)) this.failure = refusal;
    else this.#known.set(text, { error: refusal.message, status: refusal.status });
    this.onAnswer(); // It says what is wanted now, which goes on with the next part.
  }
}
