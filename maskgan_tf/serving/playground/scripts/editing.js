// What an edit in the box does to a `MarkedText`. The box shows the text with its accepted changes.

import { sharedEnds } from "./history.js";
import { MarkedText, byStart } from "./marked_text.js";
import { LINE_END, nearest } from "./words.js";

// A mark is found again by the characters beside it in its line: all on both sides, all on one, or a few on both.
const CONTEXT = 24;
const LEAST_CONTEXT = 6;
// Two texts are versions of each other if the longer has this share of some samples of the shorter.
const SAMPLE = /.{12}/g;
const MOST_SAMPLES = 50;
const LEAST_SHARED = 0.4;

/** It remembers what was cut, so that a decision comes back when its words are pasted. */
export class Editor {
  #loose = [];
  #emptied = new MarkedText();

  /** After an edit which replaced at least what was `selected`, and left `typed` and a `caret`. */
  edited(marked, typed, selected, caret) {
    const shown = marked.flipped;
    const earlier = shown.typed;
    if (selected.start === 0 && selected.end === earlier.length) return this.replaced(marked, typed);
    const mostAtStart = Math.min(selected.start, caret);
    const mostAtEnd = Math.min(earlier.length - selected.end, typed.length - caret);
    const { head, tail } = sharedEnds(earlier, typed, mostAtStart, mostAtEnd);
    const range = { start: shown.placeOfTyped(head), end: shown.placeOfTyped(earlier.length - tail) };
    const edit = carried(shown, range, typed.slice(head, typed.length - tail), this.#loose);
    this.#loose = edit.loose;
    return edit.marked.flipped;
  }

  /** With `text` in place of everything. A version of the same text keeps the file and the marks that still fit. */
  replaced(marked, text) {
    const earlier = marked.text ? marked : this.#emptied;
    this.#emptied = text ? new MarkedText() : earlier;
    this.#loose = [];
    const fresh = new MarkedText(text);
    const forms = [earlier.flipped, earlier]; // It may come with the accepted changes, or without them.
    if (forms.some((form) => form.typed === fresh.typed)) return earlier;
    if (!forms.some((form) => areVersions(form.typed, fresh.typed))) return fresh;
    const [shown, original] = forms.map((form) => carried(form, { start: 0, end: form.text.length }, fresh.typed));
    return original.marked.marks.length > shown.marked.marks.length ? original.marked : shown.marked.flipped;
  }
}

/** Replaces a range. Its marks and the `loose` ones go to their words in what is `typed`, or else are left loose. */
function carried(marked, range, typed, loose = []) {
  const lineEnds = marked.slice(range).match(LINE_END) ?? [];
  const usual = marked.text.match(LINE_END)?.[0] ?? "\n";
  const insert = typed.replaceAll("\n", () => lineEnds.shift() ?? usual);
  const { text, marks, file } = marked.replace(range, insert);
  const inserted = { start: range.start, end: range.start + insert.length };
  const found = new Map(); // By start and end, since a mark with no words starts where the next one does.
  const left = [];
  let shift = 0;
  for (const each of [...marked.marksIn(range).map((mark) => withContext(mark, marked.text)), ...loose]) {
    const key = (start) => `${start} ${start + each.words.length}`;
    const isFree = (start) => !found.has(key(start));
    const start = placeOf(each, text, inserted, each.mark.start + shift, isFree);
    if (start === undefined) {
      left.push(each);
    } else {
      found.set(key(start), { ...each.mark, start, end: start + each.words.length });
      shift = start - each.mark.start;
    }
  }
  const all = [];
  for (const mark of [...marks, ...found.values()].sort((a, b) => byStart(a, b) || a.end - b.end)) {
    if (mark.start >= (all.at(-1)?.end ?? 0)) all.push(mark);
  }
  return { marked: new MarkedText(text, all, file), loose: left };
}

function withContext(mark, text) {
  const [before] = text.slice(Math.max(mark.start - CONTEXT, 0), mark.start).match(/.*$/);
  const [after] = text.slice(mark.end, mark.end + CONTEXT).match(/.*/);
  return { mark, words: text.slice(mark.start, mark.end), before, after };
}

/** Where a mark's words stand in a range of the text: the place nearest to `near` that `isFree`, if any. */
function placeOf({ words, before, after }, text, range, near, isFree) {
  const isLetter = (character = "") => /[\p{L}\p{M}\p{N}]/u.test(character);
  const isWhole = (at) =>
    isLetter(text[at - 1]) === isLetter(before.at(-1)) && isLetter(text[at + words.length]) === isLetter(after[0]);
  const oneSided = [
    [before, ""],
    ["", after],
  ].filter((sides) => words && sides.join("").length >= LEAST_CONTEXT);
  const close = [before.slice(-LEAST_CONTEXT), after.slice(0, LEAST_CONTEXT)];
  for (const [left, right] of [[before, after], ...oneSided, close]) {
    const from = Math.max(range.start - left.length, 0);
    const within = text.slice(from, range.end + right.length);
    const wanted = left + words + right;
    const places = [];
    for (let at = within.indexOf(wanted); wanted && at >= 0; at = within.indexOf(wanted, at + 1)) {
      const place = from + at + left.length;
      if (isFree(place) && isWhole(place)) places.push(place);
    }
    if (places.length) return nearest(places, near);
  }
  return undefined;
}

function areVersions(one, other) {
  const [shorter, longer] = [one, other].sort((a, b) => a.length - b.length);
  const inLines = shorter.match(SAMPLE) ?? shorter.match(/.{3,}/g) ?? [];
  const samples = inLines.filter((_, index) => index % Math.ceil(inLines.length / MOST_SAMPLES) === 0);
  return samples.filter((sample) => longer.includes(sample)).length > LEAST_SHARED * samples.length;
}
