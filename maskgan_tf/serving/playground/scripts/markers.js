// How blanks are spelt, and what each spelling asks for.
//
// A blank's `source` is what was typed for it: a marker such as `___` or `<m:2>`, or a whole word with gaps, such as
// `th___t`. Its fill is a list of `runs`, in which given and supplied letters take turns: ["th", "ough", "t"].

import { UNSPACED, countLetters, cut } from "./words.js";

export const SENTENCE_BLANK = "<m:sentence>";
const WORD_BLANK = "___";
// The server's limits.
const MOST_LETTERS = 30;
const MOST_TOKENS = 200;
const MOST_LENGTHS = 16;

const TAG = "<m(?::[^<>]{0,20})?>|<w:[^<>]*>";
const WORD_MARKER = String.raw`(?:<mask>|\[MASK\]|[_＿]{3,})`;
const LETTER_RUN = String.raw`(?:(?!${UNSPACED.source})[\p{L}\p{Nd}\p{M}])+`;
const LETTERS = `(?:${LETTER_RUN}(?:['’]${LETTER_RUN})*)`;
const GAP = String.raw`(?:\[${WORD_MARKER}\]|${WORD_MARKER})`;
const MARKERS = new RegExp(`(${TAG}|${WORD_MARKER})`, "giu");
// The last choice passes over a word that has no gap.
const WORDS_WITH_MARKERS = new RegExp(`(${TAG}|${LETTERS}?${GAP}(?:${LETTERS}${GAP})*${LETTERS}?)|${LETTERS}`, "giu");
const ONE_PATTERN = /^[\p{L}\p{N}\p{M}'’·.?*\u200c\u200d-]+$/u;

/** Each blank's `start`, `end` and `source`. `unit` is what the model's blanks count. */
export function findBlanks(text, unit) {
  const matches = Array.from(text.matchAll(unit === "words" ? WORDS_WITH_MARKERS : MARKERS)).filter((each) => each[1]);
  return matches.map(({ 0: source, index }) => ({ start: index, end: index + source.length, source }));
}

/** What is typed before, between and after the markers of a blank. */
const givenIn = (source) => source.split(MARKERS).filter((_, index) => index % 2 === 0);

const withoutBrackets = (text) => text.replace(/[[\]]/g, "");

/** The pattern of the blank's word, with ? and *, or null if it says nothing of the letters. */
export function patternOf(source) {
  const given = givenIn(source).map(withoutBrackets);
  return given.some(Boolean) ? given.join("?*") : (source.match(/^<w:(.*)>$/is)?.[1].trim() ?? null);
}

/** What the server is asked. A word with several gaps goes as a pattern, so that its alternatives are whole words. */
export function asOneMarker(source) {
  return givenIn(source).length > 2 ? `<w:${patternOf(source)}>` : source;
}

/** The runs of a blank, from what the server put in the place of `asOneMarker(source)`. */
export function runsOf(source, fill) {
  const given = givenIn(source);
  if (given.length > 2) return runsOfWord(source, fill);
  if (given.some(Boolean)) return [given[0], fill, given[1]];
  const patterns = patternOf(source)?.split("|") ?? [];
  return patterns.map((each) => runsAround(each.trim().split(/[?*]+/), ".*?", fill)).find(Boolean) ?? ["", fill];
}

/** The runs of a whole word in a blank's place. If it has the given letters, they stay as they were typed. */
export function runsOfWord(source, word) {
  const given = givenIn(source);
  const runs = runsAround(given.map(withoutBrackets), ".+?", word);
  return runs?.map((run, index) => (index % 2 ? run : given[index / 2])) ?? ["", word];
}

function runsAround(given, gap, word) {
  const escaped = given.map((run) => run.replace(/[^\p{L}\p{N}]/gu, "."));
  return word.match(new RegExp(String.raw`^(\s*${escaped.join(`)(${gap})(`)}\s*)$`, "isu"))?.slice(1);
}

/** How a blank looks while it has no fill. */
export function emptyRuns(source) {
  const runs = (patternOf(source) ?? "*").split(/([?*]+)/);
  return runs.map((run, index) => (index % 2 === 0 ? run : run.includes("*") ? "…" : "·".repeat(run.length)));
}

/** The marker that hides a range of the text, and is as long as what it hides. */
export function markerHiding(text, { start, end }, unit) {
  const hidden = text.slice(start, end);
  const beside = text.slice(Math.max(start - 1, 0), start) + text.slice(end, end + 1);
  const goesByLetters = unit !== "words" || (UNSPACED.test(hidden) && UNSPACED.test(beside));
  const length = goesByLetters ? countLetters(hidden) : cut(hidden).filter((piece) => piece.text.trim()).length;
  // Two runs of underscores side by side would be one blank.
  return length === 1 && !beside.includes("_") ? WORD_BLANK : `<m:${length}>`;
}

export const isSentence = (source) => /^<m: ?sentence ?>$/i.test(source);

/** What a blank asks for: a length from `fewest` to `most`, or one word with some `letters`, `starts` and `ends`. */
export function shapeOf(source) {
  const shape = { fewest: 1, most: 1, starts: "", ends: "", letters: "" };
  const counted = source.match(/^<m: *(\d+)(?: *[-–] *(\d+))? *>$/i);
  if (counted) return { ...shape, fewest: Number(counted[1]), most: Number(counted[2] ?? counted[1]) };
  const pattern = patternOf(source);
  if (pattern === null) return shape;
  const [, starts = pattern, ends = ""] = pattern.match(/^(.*?)[?*]+([^?*]*)$/s) ?? [];
  return { ...shape, starts, ends, letters: pattern.includes("*") ? "" : [...pattern].length };
}

/** The marker for a shape, which may not be a possible one. */
export function markerOf({ fewest, most, starts, ends, letters }) {
  if (letters) return `<w:${starts}${"?".repeat(letters - [...starts, ...ends].length)}${ends}>`;
  if (starts || ends) return `<w:${starts}*${ends}>`;
  if (fewest !== most) return `<m:${fewest}-${most}>`;
  return fewest === 1 ? WORD_BLANK : `<m:${fewest}>`;
}

/** A sentence that says why no blank can have this shape, or "". */
export function problemOfShape({ fewest, most, starts, ends, letters }, unit) {
  const isCount = (number, highest) => Number.isInteger(number) && number >= 1 && number <= highest;
  if (!isCount(fewest, MOST_TOKENS) || !isCount(most, MOST_TOKENS)) {
    return `A blank has from 1 to ${MOST_TOKENS} ${unit}.`;
  }
  if (most < fewest) return `The most ${unit} cannot be fewer than the fewest, which is ${fewest}.`;
  if (most - fewest >= MOST_LENGTHS) {
    return `That range is too wide. From ${fewest}, it can go up to ${fewest + MOST_LENGTHS - 1} ${unit}.`;
  }
  const known = [...starts, ...ends].length;
  if (known && !ONE_PATTERN.test(starts + ends)) return "Give the letters of one word.";
  if (known >= MOST_LETTERS || (letters !== "" && !isCount(letters, MOST_LETTERS))) {
    return `A word has from 1 to ${MOST_LETTERS} letters.`;
  }
  return letters && known > letters ? `That start and end are more than ${letters} letters already.` : "";
}

/** A sentence that says why the model cannot be asked about a blank, or "". */
export function problemOf(source, model) {
  if (isSentence(source)) return model.writes_sentences ? "" : "This model cannot write a sentence for a blank.";
  if (/^<m:(?! *\d+(?: *[-–] *\d+)? *>)/i.test(source)) return `Give this blank a length in ${model.unit}.`;
  return patternOf(source)?.includes("|") ? "" : problemOfShape(shapeOf(source), model.unit);
}
