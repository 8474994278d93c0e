// A text, with what the user has decided about parts of it.

import { sharedEnds } from "./history.js";

/**
 * It never changes. `text` has the line ends of its file.
 *
 * Each of the `marks` has a `start`, an `end`, and whatever its tab needs. They are in order, and do not overlap.
 * `file` says where the text came from, if it was opened: its `name`, its `checksum`, and whether it `hasBom`.
 * A document also has the `key` of `documents.js`.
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

  /** How many of the marks are choices of the user's, and do not just hide words. */
  get decisions() {
    return this.marks.filter((mark) => mark.runs || "accepted" in mark).length;
  }

  /** With each accepted change made, and its mark holding the old words. Flipping that gives this text again. */
  get flipped() {
    let shift = 0;
    const marks = this.marks.map((mark) => {
      const start = mark.start + shift;
      if (!mark.accepted) return { ...mark, start, end: mark.end + shift };
      shift += mark.now.length - (mark.end - mark.start);
      return { ...mark, start, end: mark.end + shift, now: this.slice(mark) };
    });
    const accepted = this.marks.filter((mark) => mark.accepted);
    const text = spliced(this.text, accepted, (mark) => mark.now);
    return new MarkedText(text, marks, this.file);
  }

  /** What comes before a place. */
  upTo(place) {
    return this.replace({ start: place, end: Infinity }, "");
  }

  /** The marks that replacing a range would break. One with no words belongs to what follows it. */
  marksIn({ start, end }) {
    return this.marks.filter((mark) => mark.start < end && (mark.end > start || mark.start === start));
  }

  /** With `insert` in place of a range. Marks in the range are forgotten; `mark` describes a new one there. */
  replace(range, insert, mark = null) {
    const shift = insert.length - (range.end - range.start);
    const before = this.marks.filter((each) => each.end <= range.start && each.start < range.start);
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
