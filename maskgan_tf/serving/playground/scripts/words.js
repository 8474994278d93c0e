// Words, letters and the direction of a text. Offsets count UTF-16 units, as JavaScript's strings do.

import { sharedEnds } from "./history.js";

const RIGHT_TO_LEFT = /[\p{sc=Arabic}\p{sc=Hebrew}\p{sc=Syriac}\p{sc=Thaana}\p{sc=Nko}\p{sc=Adlam}]/u;
export const UNSPACED = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}\p{sc=Myanmar}]/u;

export const LINE_END = /\r\n?|\n/g;
// A hyphen at the end of a line, inside a word.
const HYPHENATION = /(?<=[\p{L}\p{M}])[-\u00ad¬][ \t]*\r?\n[ \t]*(?=\p{L})/gu;
const LINE_BREAK = new RegExp(String.raw`(${HYPHENATION.source})|\s*[\r\n]\s*`, "gu");
const JOINED_CHARACTER = new RegExp(`.(?:${HYPHENATION.source})?`, "gsu");

const SHORT_CHARACTERS = 280;
const SHORT_LINES = 3;

const wordCutter = new Intl.Segmenter(undefined, { granularity: "word" });
const letterCutter = new Intl.Segmenter(undefined, { granularity: "grapheme" });

export const countLetters = (text) => [...letterCutter.segment(text)].length;

export const countWords = (text) => cut(text).filter((piece) => piece.isWord).length;

/** Whether it is a sentence or two, and not a document. */
export const isShort = (text) => text.length <= SHORT_CHARACTERS && text.trim().split("\n").length <= SHORT_LINES;

/** The whole text, cut into words and what lies between them. */
export function cut(text, offset = 0) {
  // Line by line, since some browsers copy the whole string for every word.
  return Array.from(text.matchAll(/[^\n]*\n|[^\n]+/g)).flatMap((line) =>
    Array.from(wordCutter.segment(line[0]), ({ segment, index, isWordLike }) => ({
      text: segment,
      start: offset + line.index + index,
      end: offset + line.index + index + segment.length,
      isWord: isWordLike,
    })),
  );
}

/** The range grown to whole words. An empty one becomes the word that it touches, if there is one. */
export function wholeWords(text, { start, end }) {
  const words = cut(text).filter((piece) => piece.isWord);
  if (start === end) return words.find((word) => word.start <= start && start <= word.end);
  const touched = words.filter((word) => word.start < end && start < word.end);
  return { start: Math.min(start, touched[0]?.start ?? start), end: Math.max(end, touched.at(-1)?.end ?? end) };
}

/** The range without the spaces at its ends, or null if it has nothing else. */
export function trimmed(text, { start, end }) {
  const within = text.slice(start, end);
  if (!within.trim()) return null;
  return { start: end - within.trimStart().length, end: start + within.trimEnd().length };
}

export const nearest = (places, near) => places.reduce((a, b) => (Math.abs(b - near) < Math.abs(a - near) ? b : a));

/** With the words that are hyphenated across lines made whole. */
export const joined = (text) => text.replace(HYPHENATION, "");

export const inOneLine = (text) => joined(text).replace(/\s+/g, " ").trim();

/** `words`, which are in one line, with the line breaks and the outer spaces of the text that they replace. */
export function inLinesOf(was, words) {
  const old = inOneLine(was);
  if (words === old) return was;
  if (!words) return was.match(LINE_END)?.join("") ?? "";
  const [, opening, inner, closing] = was.match(/^(\s*)(.*?)(\s*)$/s);
  const { tail } = sharedEnds(old, words);
  let now = words;
  for (const { 0: lineBreak, 1: hyphenation, index } of [...inner.matchAll(LINE_BREAK)].reverse()) {
    const place = inOneLine(inner.slice(0, index)).length;
    const moved = old.length - place <= tail ? place + words.length - old.length : place;
    const at = Math.max(Math.min(moved, words.length - 1), 1);
    if (hyphenation && /^\S[^\s\p{M}]$/u.test(now.slice(at - 1, at + 1))) {
      now = now.slice(0, at).replace(/-$/, "") + lineBreak + now.slice(at).replace(/^- ?/, "");
    } else {
      const spaces = Array.from(now.matchAll(/(?<=\S) (?=\S)/g), (space) => space.index);
      const space = spaces.length ? nearest(spaces, at) : now.length;
      now = now.slice(0, space) + lineBreak.replace(/^\S/, "") + now.slice(space + 1);
    }
  }
  return opening + now + closing;
}

/** By the first letter. The browser's own rule would take the m of a marker for one. */
export function directionOf(text) {
  const [letter] = text.replace(/<[mw](?:ask)?\b|sentence>|\[MASK\]/gi, "").match(/\p{L}/u) ?? [""];
  return RIGHT_TO_LEFT.test(letter) ? "rtl" : "ltr";
}

/** A part with its `text` joined. `characters` has what each of its characters stands for. */
export function joinedPart(part) {
  return { ...part, text: joined(part.text), characters: part.text.match(JOINED_CHARACTER) };
}

/** The server's `spans` of a part of the text, whose offsets count code points, with offsets in the whole text. */
export function placed(spans, part) {
  const offsets = [part.start];
  for (const character of part.characters ?? part.text) offsets.push(offsets.at(-1) + character.length);
  return spans.map((span) => ({ ...span, start: offsets[span.start], end: offsets[span.end] }));
}
