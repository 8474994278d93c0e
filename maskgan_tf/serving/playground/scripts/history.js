// Undo and redo, for a state that is a string. A step holds only what it changed, so the history is small to save.

const MOST_STEPS = 500;
const MOST_CHARACTERS = 500_000;
const SAME_STEP_MS = 1000;

export class History {
  #lastKind = null;
  #lastTime = 0;

  /** Takes what `JSON.stringify` made of an earlier history. */
  constructor({ now, past = [], future = [], isUsed = past.length + future.length > 0 }) {
    this.isUsed = isUsed; // Whether the user has done anything, even if no step was kept.
    this.now = now;
    this.past = past;
    this.future = future;
  }

  /** Changes of one `kind` in quick succession, such as typing, are undone together. */
  push(state, kind = null) {
    if (state === this.now) return;
    const continues = kind && kind === this.#lastKind && Date.now() - this.#lastTime < SAME_STEP_MS;
    const earlier = continues ? patched(this.now, this.past.pop()) : this.now;
    this.past = latest([...this.past, patchBetween(state, earlier)]);
    this.now = state;
    this.future = [];
    this.isUsed = true;
    this.#lastKind = kind;
    this.#lastTime = Date.now();
  }

  undo() {
    this.#move(this.past, this.future);
  }

  redo() {
    this.#move(this.future, this.past);
  }

  #move(from, to) {
    if (!from.length) return;
    const state = patched(this.now, from.pop());
    to.push(patchBetween(state, this.now));
    this.now = state;
    this.#lastKind = null;
  }
}

/** How many items two strings or lists share at their start, and then at their end. */
export function sharedEnds(a, b, mostAtStart = Infinity, mostAtEnd = Infinity) {
  const shorter = Math.min(a.length, b.length);
  let head = 0;
  while (head < Math.min(shorter, mostAtStart) && a[head] === b[head]) head++;
  let tail = 0;
  while (tail < Math.min(shorter - head, mostAtEnd) && a.at(-1 - tail) === b.at(-1 - tail)) tail++;
  return { head, tail };
}

function patchBetween(from, to) {
  const { head, tail } = sharedEnds(from, to);
  return { head, tail, middle: to.slice(head, to.length - tail) };
}

function patched(state, { head, tail, middle }) {
  return state.slice(0, head) + middle + state.slice(state.length - tail);
}

/** As many of the last steps as may be kept, and one at least. */
function latest(steps) {
  let size = 0;
  const firstDropped = steps.findLastIndex((step) => (size += step.middle.length) > MOST_CHARACTERS);
  return steps.slice(Math.min(firstDropped + 1, steps.length - 1)).slice(-MOST_STEPS);
}
