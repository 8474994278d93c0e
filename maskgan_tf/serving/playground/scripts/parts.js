// Cutting a long text into parts, each of which is one request. A part has a `start`, an `end` and a `text`.

import { spliced } from "./marked_text.js";
import { asOneMarker, isSentence, shapeOf } from "./markers.js";
import { isShort, nearest } from "./words.js";

// Where a text may be cut, best first: after a paragraph, a sentence, a clause, a word, or any whole character.
const BOUNDARIES = [
  /\n\s*\n/g,
  /[.!?؟।]["'”’)]*\s+|[。！？]/g,
  /[,;:]\s+|[，；]/g,
  /(?<![-\u00ad¬\s])\s+/g,
  /[^\ud800-\udbff]/g,
];
const LEAST_PART = 20;

// Blanks that are filled together lie within so many characters, and have so many possible lengths among them.
const MOST_SPAN = 240;
const MOST_LENGTHS = 6;
const LEAST_CONTEXT = 100;
const CONTEXT_A_TOKEN = 3;
const MOST_VERSE_LINE = 100;

/** The best place to cut from `from` to `to`, and of those that are as good, the nearest to `near`. */
function boundary(text, from, to, near) {
  for (const pattern of BOUNDARIES) {
    const places = Array.from(text.slice(from, to).matchAll(pattern), (match) => from + match.index + match[0].length);
    if (places.length) return nearest(places, near);
  }
  return near;
}

/** About how many characters one request may have, with room to spare, if a word costs so much work. */
export function charactersWithin(model, workAWord) {
  return ((model.unit === "words" ? 5 : 1) * model.limits.work) / workAWord / 2;
}

/** The work of weighing every word of the vocabulary for one place in a text. */
export const workOfGuess = (model) => model.window + 10;

/** Parts that make up the whole text. None is longer than `most`, or one of which the server said `isTooMuch`. */
export function partsOfText(text, most, isTooMuch, start = 0, end = text.length) {
  const part = { start, end, text: text.slice(start, end) };
  const size = end - start;
  if (size <= LEAST_PART || (size <= most && !isTooMuch(part.text))) return [part];
  const quarter = Math.floor(size / 4);
  const middle = boundary(text, start + quarter, end - quarter, start + 2 * quarter);
  return [...partsOfText(text, most, isTooMuch, start, middle), ...partsOfText(text, most, isTooMuch, middle, end)];
}

/**
 * Parts for the `asked` among the `open` blanks: blanks that lie close together, with the text around them.
 *
 * A part has its own `blanks`, and `markers`, the blank that each marker of its text stands for. A part of which the
 * server says `isRefused` is cut further, so that one blank never costs the others their fills.
 */
export function partsOfBlanks(text, open, asked, model, isRefused) {
  const usual = Math.max(LEAST_CONTEXT, CONTEXT_A_TOKEN * model.window);
  const reach = isShort(text) ? Infinity : usual;
  const parts = [];
  const groups = asked.length ? [asked] : [];
  while (groups.length) {
    const blanks = groups.pop();
    const isAlone = blanks.length === 1;
    const part = isAlone || areClose(blanks, reach) ? partAround(text, open, blanks, reach) : null;
    if (part && (isAlone || !isRefused(part.text))) {
      parts.push(part);
    } else {
      const at = widestGap(text, blanks);
      groups.push(blanks.slice(at), blanks.slice(0, at));
    }
  }
  return parts;
}

function areClose(blanks, reach) {
  if (blanks.length > MOST_LENGTHS || blanks.some((blank) => isSentence(blank.source))) return false;
  const lengths = blanks
    .map((blank) => shapeOf(blank.source))
    .reduce((sum, each) => sum + each.most - each.fewest + 1, 0);
  return lengths <= MOST_LENGTHS && (reach === Infinity || blanks.at(-1).end - blanks[0].start <= MOST_SPAN);
}

/** The index of the blank that has least to do with the one before it. */
function widestGap(text, blanks) {
  const widths = blanks.slice(1).map((blank, index) => {
    const gap = text.slice(blanks[index].end, blank.start);
    const fromMiddle = Math.abs((index + 1) / blanks.length - 0.5); // It only decides between equal gaps.
    return gap.length + (/[.!?。！？\n]/.test(gap) ? LEAST_CONTEXT : 0) - fromMiddle;
  });
  return 1 + widths.indexOf(Math.max(...widths));
}

/** As a rule, the context reaches past one other blank on each side at most. That is sent as a blank of any token. */
function partAround(text, open, blanks, reach) {
  const first = open.indexOf(blanks[0]);
  const last = open.indexOf(blanks.at(-1));
  const from = Math.max(open[first - 2]?.end ?? 0, open[first].start - reach);
  const to = Math.min(open[last + 2]?.start ?? text.length, open[last].end + reach);
  let start = from === 0 ? 0 : boundary(text, from, (from + open[first].start) >> 1, from);
  let end = to === text.length ? to : boundary(text, (to + open[last].end) >> 1, to, to);
  // The server tells verse by the capitals that open its lines, so a blank that opens one gets whole lines before it.
  const lineEndBefore = (place) => Math.max(text.lastIndexOf("\n", place - 1), 0);
  const opensLine = blanks.some((blank) => !text.slice(lineEndBefore(blank.start), blank.start).trim());
  if (opensLine && start - lineEndBefore(start) <= MOST_VERSE_LINE) start = lineEndBefore(start);
  const markers = open.slice(0, last + 2).filter((blank) => blank.end > start && blank.start < end);
  start = Math.min(start, markers[0].start);
  end = Math.max(end, markers.at(-1).end);
  const marker = (blank) => (blanks.includes(blank) ? asOneMarker(blank.source) : "<m>");
  return { start, end, blanks, markers, text: spliced(text, markers, marker, { start, end }) };
}
