// Words, letters and the direction of a text. Offsets count UTF-16 units, as JavaScript's strings do.

const RIGHT_TO_LEFT = /[\p{sc=Arabic}\p{sc=Hebrew}\p{sc=Syriac}\p{sc=Thaana}\p{sc=Nko}\p{sc=Adlam}]/u;
export const UNSPACED = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}\p{sc=Myanmar}]/u;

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

/** By the first letter. The browser's own rule would take the m of a marker for one. */
export function directionOf(text) {
  const [letter] = text.replace(/<[mw](?:ask)?\b|sentence>|\[MASK\]/gi, "").match(/\p{L}/u) ?? [""];
  return RIGHT_TO_LEFT.test(letter) ? "rtl" : "ltr";
}

/** The server's `spans` of a part of the text, whose offsets count code points, with offsets in the whole text. */
export function placed(spans, part) {
  const offsets = [part.start];
  for (const character of part.text) offsets.push(offsets.at(-1) + character.length);
  return spans.map((span) => ({ ...span, start: offsets[span.start], end: offsets[span.end] }));
}
