// The text of the Fill tab: its blanks, and what the user can do to them.

import { MarkedText, byStart, overlap, spliced } from "./marked_text.js";
import { findBlanks, markerHiding } from "./markers.js";
import { cut, trimmed } from "./words.js";

/**
 * A reading of a `MarkedText`. Each method gives the `MarkedText` after a change.
 *
 * A blank is `open` while its `source` stands in the text. Once the user has chosen its words, they stand there, and
 * a mark keeps the source and the `runs`. `original` is the text that a blank hides, if any. A blank whose source is
 * its own choice is `kept`: it was no gap.
 */
export class Draft {
  constructor(marked, unit) {
    this.marked = marked;
    this.unit = unit;
    const hiding = marked.marks.filter((mark) => !mark.runs);
    const kept = marked.marks.filter((mark) => mark.runs && marked.slice(mark) === mark.source);
    /** The text as the model reads it, where nothing that is kept looks like a blank. */
    this.readable = spliced(marked.text, kept, (mark) => " ".repeat(mark.source.length));
    this.open = findBlanks(this.readable, unit).map((blank) => {
      const within = hiding.filter((mark) => blank.start <= mark.start && mark.end <= blank.end);
      return within.length
        ? { ...blank, original: spliced(marked.text, within, (mark) => mark.original, blank) }
        : blank;
    });
    const chosen = marked.marks.filter((mark) => mark.runs && !this.open.some((blank) => overlap(blank, mark)));
    this.blanks = [...this.open, ...chosen].sort(byStart);
  }

  /**
   * Hides a range, with the whole of any open blank that it touches, and without the spaces at its ends.
   * `standIn` gives words for such a blank if it hides none. Each line gets a blank of its own.
   */
  hide(range, standIn) {
    let draft = this;
    for (const { 0: line, index } of [...this.marked.slice(range).matchAll(/.+/g)].reverse()) {
      const start = range.start + index;
      draft = new Draft(draft.#hideInLine({ start, end: start + line.length }, standIn), this.unit);
    }
    return draft.marked;
  }

  #hideInLine(range, standIn) {
    const { text } = this.marked;
    const touched = this.open.filter((blank) => overlap(blank, range));
    const start = Math.min(range.start, touched[0]?.start ?? Infinity);
    const whole = trimmed(text, { start, end: Math.max(range.end, touched.at(-1)?.end ?? 0) });
    if (!whole) return this.marked;
    const original = spliced(text, touched, (blank) => blank.original ?? standIn(blank), whole);
    const plain = text.slice(0, whole.start) + original + text.slice(whole.end);
    const marker = markerHiding(plain, { start: whole.start, end: whole.start + original.length }, this.unit);
    return this.marked.replace(whole, marker, { original });
  }

  choose(blank, runs, probability) {
    const { source, original } = blank;
    return this.marked.replace(blank, runs.join(""), { source, original, runs, probability });
  }

  /** Makes the blank an open one with this `source`. */
  reopen(blank, source) {
    return this.marked.replace(blank, source, blank.original ? { original: blank.original } : null);
  }

  putBack(blank) {
    return this.marked.replace(blank, blank.original);
  }

  /** Takes the blank out, with one of the two spaces that would be left. */
  remove({ start, end }) {
    const { text } = this.marked;
    const leavesSpace = text[start - 1] === " " && /^[\s.,;:!?]?$/.test(text.charAt(end));
    return this.marked.replace({ start: leavesSpace ? start - 1 : start, end }, "");
  }
}

/** The model's example, with the longest word of each half hidden. */
export function exampleOf({ example, unit }) {
  const words = cut(example).filter((piece) => piece.isWord);
  const middle = Math.floor(words.length / 2);
  const halves = words.length > 4 ? [words.slice(middle + 1), words.slice(1, middle)] : [words];
  let marked = new MarkedText(example);
  for (const half of halves.filter((each) => each.length)) {
    const word = half.reduce((longest, each) => (each.text.length > longest.text.length ? each : longest));
    // A name or a formula may be all one word.
    const hidden = words.length === 1 && unit !== "words" ? secondHalf(word) : word;
    marked = new Draft(marked, unit).hide(hidden, (blank) => blank.source);
  }
  return marked;
}

function secondHalf({ text, end }) {
  const letters = [...text];
  return { start: end - letters.slice(Math.floor(letters.length / 2)).join("").length, end };
}
