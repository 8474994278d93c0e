// Words, and the markers that stand for blanks. Offsets count UTF-16 units, as JavaScript's strings do.

const MARKER = /<m(?::[^<>]{0,20})?>|<w:[^<>]*>|<mask>|\[MASK\]|[_＿]{3,}/gi;
const RIGHT_TO_LEFT = /[\p{sc=Arabic}\p{sc=Hebrew}\p{sc=Syriac}\p{sc=Thaana}\p{sc=Nko}\p{sc=Adlam}]/u;
const UNSPACED = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}\p{sc=Myanmar}]/u;
const WORD_BLANK = "___";
const MOST_LETTERS = 30;

const wordCutter = new Intl.Segmenter(undefined, { granularity: "word" });
const letterCutter = new Intl.Segmenter(undefined, { granularity: "grapheme" });

export const countLetters = (text) => [...letterCutter.segment(text)].length;

/** The whole text, cut into words and what lies between them. */
export function cut(text, offset = 0) {
  return Array.from(wordCutter.segment(text), ({ segment, index, isWordLike }) => ({
    text: segment,
    start: offset + index,
    end: offset + index + segment.length,
    isWord: isWordLike,
  }));
}

export function findMarkers(text) {
  return Array.from(text.matchAll(MARKER), (match) => ({ start: match.index, end: match.index + match[0].length }));
}

/** By the first letter. The browser's own rule would take the m of a marker for one. */
export function directionOf(text) {
  const [letter] = text.replace(MARKER, "").match(/\p{L}/u) ?? [""];
  return RIGHT_TO_LEFT.test(letter) ? "rtl" : "ltr";
}

function neighbours(text, { start, end }) {
  const before = [...text.slice(Math.max(start - 2, 0), start)].at(-1) ?? "";
  const after = [...text.slice(end, end + 2)].at(0) ?? "";
  return before + after;
}

/** Whether the range is only a part of a word, in a script that puts spaces between words. */
export function isInsideWord(text, range) {
  return [...neighbours(text, range)].some((letter) => /[\p{L}\p{M}]/u.test(letter) && !UNSPACED.test(letter));
}

/** The marker that hides a range of the text, and is as long as what it hides. */
export function markerHiding(text, range, unit) {
  const hidden = text.slice(range.start, range.end);
  const beside = neighbours(text, range);
  const goesByLetters = unit !== "words" || (UNSPACED.test(hidden) && UNSPACED.test(beside));
  const length = goesByLetters ? countLetters(hidden) : cut(hidden).filter((piece) => piece.text.trim()).length;
  // Two runs of underscores side by side would be one blank.
  return length === 1 && !beside.includes("_") ? WORD_BLANK : `<m:${length}>`;
}

/** What a marker asks for: a length from `fewest` to `most`, or one word with some `letters`, `starts` and `ends`. */
export function shapeOf(marker) {
  const shape = { fewest: 1, most: 1, starts: "", ends: "", letters: "" };
  const counted = marker.match(/^<m: *(\d+)(?: *[-–] *(\d+))? *>$/i);
  if (counted) return { ...shape, fewest: Number(counted[1]), most: Number(counted[2] ?? counted[1]) };
  const pattern = marker.match(/^<w:(.*)>$/is)?.[1];
  if (pattern === undefined) return shape;
  const known = pattern.split(/[?*]/);
  return {
    ...shape,
    starts: known[0],
    ends: known.length > 1 ? known.at(-1) : "",
    letters: pattern.includes("*") ? "" : [...pattern].length,
  };
}

/** The marker for a length. Throws a RangeError, with a sentence, if there is none. */
export function markerOfLength(fewest, most) {
  if (![fewest, most].every((length) => Number.isInteger(length) && length >= 1)) {
    throw new RangeError("A length is a whole number, 1 or more.");
  }
  if (fewest < most) return `<m:${fewest}-${most}>`;
  return fewest === 1 ? WORD_BLANK : `<m:${fewest}>`;
}

/** The marker for one word of which some letters are known. `letters` is 0 for any length. Throws likewise. */
export function markerOfLetters(starts, ends, letters) {
  if (/[\s<>*]/.test(starts + ends)) throw new RangeError("Give the letters of one word.");
  if (!letters) return starts || ends ? `<w:${starts}*${ends}>` : WORD_BLANK;
  if (!Number.isInteger(letters) || letters < 1 || letters > MOST_LETTERS) {
    throw new RangeError(`Give from 1 to ${MOST_LETTERS} letters.`);
  }
  const unknown = letters - [...starts, ...ends].length;
  if (unknown < 0) throw new RangeError(`That start and end are more than ${letters} letters already.`);
  return `<w:${starts}${"?".repeat(unknown)}${ends}>`;
}
