// A text, with what the user has decided about parts of it.

import { sharedEnds } from "./history.js";

/**
 * It never changes. `text` has the line ends of its file.
 *
 * Each of the `marks` has a `start`, an `end`, and whatever its tab needs. They are in order, and do not overlap.
 * `file` says where the text came from, if it was opened: its `name`, its `checksum`, and whether it `hasBom`.
 */
export class MarkedText {
  constructor(text = "", marks = [], file = null) {
    this.text = text;
    this.marks = marks;
    this.file = file;
  }

  slice({ start, end }) {
    return this.text.slice(start, end);
  }

  /** With `insert` in place of a range. Marks in the range are forgotten; `mark` describes a new one there. */
  replace(range, insert, mark = null) {
    const shift = insert.length - (range.end - range.start);
    const before = this.marks.filter((each) => each.end <= range.start);
    const after = this.marks.filter((each) => each.start >= range.end);
    const moved = after.map((each) => ({ ...each, start: each.start + shift, end: each.end + shift }));
    const added = mark ? [{ ...mark, start: range.start, end: range.start + insert.length }] : [];
    const text = this.text.slice(0, range.start) + insert + this.text.slice(range.end);
    return new MarkedText(text, [...before, ...added, ...moved], this.file);
  }

  /** The text as a textarea holds it, where every line ends in \n. */
  get typed() {
    return this.text.replace(/\r\n?/g, "\n");
  }

  /** The place in `text` of a place in `typed`. */
  placeOfTyped(typedPlace) {
    let place = 0;
    for (let count = 0; count < typedPlace; count++) place += this.text.startsWith("\r\n", place) ? 2 : 1;
    return place;
  }

  /** After an edit in a textarea, which replaced at least what was `selected`, and left `typed` and a `caret`. */
  edited(typed, selected, caret) {
    const earlier = this.typed;
    if (earlier && selected.start === 0 && selected.end === earlier.length) return new MarkedText(typed);
    const mostAtStart = Math.min(selected.start, caret);
    const mostAtEnd = Math.min(earlier.length - selected.end, typed.length - caret);
    const { head, tail } = sharedEnds(earlier, typed, mostAtStart, mostAtEnd);
    const lineEnd = this.text.match(/\r\n?|\n/)?.[0] ?? "\n";
    const range = { start: this.placeOfTyped(head), end: this.placeOfTyped(earlier.length - tail) };
    return this.replace(range, typed.slice(head, typed.length - tail).replaceAll("\n", lineEnd));
  }

  /** The first place at which another differs from this one. */
  firstDifference(other) {
    const asStrings = (marks) => marks.map((mark) => JSON.stringify([mark.start, mark.end, mark.now, mark.runs]));
    const same = sharedEnds(asStrings(this.marks), asStrings(other.marks)).head;
    const places = [this.marks[same]?.start, other.marks[same]?.start].filter((place) => place !== undefined);
    return Math.min(sharedEnds(this.text, other.text).head, ...places);
  }

  /** It holds no offsets, so an edit changes only one stretch of it. */
  serialized() {
    const segments = [];
    let at = 0;
    for (const { start, end, ...mark } of this.marks) {
      segments.push([this.text.slice(at, start)], [this.text.slice(start, end), mark]);
      at = end;
    }
    return JSON.stringify({ file: this.file, segments: [...segments, [this.text.slice(at)]] });
  }

  static parse(serialized) {
    const { file, segments } = JSON.parse(serialized);
    const marks = [];
    let text = "";
    for (const [segment, mark] of segments) {
      if (mark) marks.push({ ...mark, start: text.length, end: text.length + segment.length });
      text += segment;
    }
    return new MarkedText(text, marks, file);
  }
}

export const overlap = (a, b) => a.start < b.end && b.start < a.end;

export const byStart = (a, b) => a.start - b.start;

/** A range of the text, with `replacement(span)` in place of each of the `spans`, which are in order. */
export function spliced(text, spans, replacement, { start, end } = { start: 0, end: text.length }) {
  let result = "";
  let at = start;
  for (const span of spans) {
    result += text.slice(at, span.start) + replacement(span);
    at = span.end;
  }
  return result + text.slice(at, end);
}
