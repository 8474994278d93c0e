// The text that is being filled, and its history.

import { findMarkers } from "./words.js";

const MOST_UNDO_STEPS = 200;
const SAME_STEP_MS = 1000;

let lastId = 0;

/**
 * A text with markers, and what the text alone does not say about its blanks. A draft never changes.
 *
 * Each blank has an `id`, which it keeps through edits, and its `start` and `end`. `original` is the text that it
 * hides, if any. A blank that the user has fixed holds the chosen words, and remembers its `marker`.
 */
export class Draft {
  constructor(text = "", earlier = []) {
    const markers = findMarkers(text);
    const known = new Map(earlier.map((blank) => [blank.start, blank]));
    const open = markers.map((range) => {
      const { id = ++lastId, original } = known.get(range.start) ?? {};
      return { id, original, ...range, marker: text.slice(range.start, range.end), isFixed: false };
    });
    const fixed = earlier.filter((blank) => blank.isFixed && !markers.some((range) => overlap(range, blank)));
    this.text = text;
    this.open = open;
    this.blanks = [...open, ...fixed].sort((a, b) => a.start - b.start);
  }

  slice({ start, end }) {
    return this.text.slice(start, end);
  }

  blank(id) {
    return this.blanks.find((blank) => blank.id === id);
  }

  /** With `insert` in place of a range. Blanks in the range are forgotten; `blank` describes a new one there. */
  replace(range, insert, blank = null) {
    const shift = insert.length - (range.end - range.start);
    const before = this.blanks.filter((each) => each.end <= range.start);
    const after = this.blanks.filter((each) => each.start >= range.end);
    const moved = after.map((each) => ({ ...each, start: each.start + shift, end: each.end + shift }));
    const added = blank ? [{ ...blank, start: range.start, end: range.start + insert.length }] : [];
    const text = this.text.slice(0, range.start) + insert + this.text.slice(range.end);
    return new Draft(text, [...before, ...added, ...moved]);
  }

  /** After an edit that left `text`, with the caret at `caret`. */
  edited(text, caret) {
    const shorter = Math.min(text.length, this.text.length);
    let tail = 0;
    while (tail < Math.min(shorter, text.length - caret) && text.at(-1 - tail) === this.text.at(-1 - tail)) tail++;
    let head = 0;
    while (head < shorter - tail && text[head] === this.text[head]) head++;
    return this.replace({ start: head, end: this.text.length - tail }, text.slice(head, text.length - tail));
  }

  /** What a range said before anything in it was hidden. `standIn` gives words for a blank that hides none. */
  unhidden(range, standIn) {
    let text = "";
    let at = range.start;
    for (const blank of this.open.filter((each) => overlap(each, range))) {
      text += this.text.slice(at, blank.start) + (blank.original ?? standIn(blank));
      at = blank.end;
    }
    return text + this.text.slice(at, range.end);
  }
}

export function overlap(a, b) {
  return a.start < b.end && b.start < a.end;
}

export class History {
  past = [];
  future = [];
  now = new Draft();
  #lastKind = null;
  #lastTime = 0;

  /** Changes of one `kind` in quick succession, such as typing, are undone together. */
  push(draft, kind = null) {
    const continues = kind && kind === this.#lastKind && Date.now() - this.#lastTime < SAME_STEP_MS;
    if (!continues) this.past = [...this.past, this.now].slice(-MOST_UNDO_STEPS);
    this.now = draft;
    this.future = [];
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
    to.push(this.now);
    this.now = from.pop();
    this.#lastKind = null;
  }
}
