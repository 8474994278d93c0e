// The Fill tab: a text with its blanks filled, and the alternatives of each.

import { Answers } from "./answers.js";
import { TOO_MUCH_WORK } from "./api.js";
import { BlankCard, nothingFits } from "./blank_card.js";
import { LEAST_SHOWN, byId, counted, onPress, say, unknownSentence } from "./dom.js";
import { Draft, exampleOf } from "./draft.js";
import { spliced } from "./marked_text.js";
import { SENTENCE_BLANK, emptyRuns, isSentence, patternOf, problemOf, runsOf } from "./markers.js";
import { partsOfBlanks } from "./parts.js";
import { wholeWords } from "./words.js";
import { Workbench } from "./workbench.js";

const NO_ANSWER = "The model has not answered. You can type your own words.";
const ONLY_GUESSES = "No likely word has these letters, and those listed may be made up. Choose one, or type your own.";
const TOO_LONG = "This blank is too much work for the server. Give it a shorter length, or a narrower range.";
const NO_SENTENCE = "The model wrote no whole sentence that fits. Give the blank a length, or type your own.";

export class FillTab extends Workbench {
  #fills = new Answers("v1/fill", this.distance, () => this.refresh());
  #draft = null;
  #answerOf = new Map(); // By open blank: its `runs` and `alternatives`, or a `problem`.
  #lastRuns = []; // By blank's number. They stay, faded, until the next answer, so that typing does not flicker.
  #unknown = new Set();

  answers = [this.#fills];
  card = new BlankCard(this.part(".card"), {
    choose: (runs) => {
      const probability = this.#probabilityOf(this.current, runs.join(""));
      this.goTo(this.current.start, this.#draft.choose(this.current, runs, probability));
    },
    reopen: (source) => this.goTo(this.current.start, this.#draft.reopen(this.current, source)),
    reshape: (source) => this.change(this.#draft.reopen(this.current, source), "shaping"),
    putBack: () => this.closeCard(this.#draft.putBack(this.current)),
    remove: () => this.closeCard(this.#draft.remove(this.current)),
    next: () => (this.left.length ? this.next() : this.closeCard()),
  });

  constructor() {
    super(byId("fill"), "filled");
    for (const [selector, action] of [
      [".hide", () => this.#hideSelection()],
      [".add-sentence", () => this.#addSentence()],
    ]) {
      this.part(selector).addEventListener("mousedown", (event) => event.preventDefault()); // Keeps the selection.
      onPress(this.part(selector), action);
    }
  }

  use(model, label) {
    this.model = model;
    this.#draft = null;
    this.#fills.reset({ label, partial: true });
    this.part(".add-sentence").hidden = !model.writes_sentences;
    this.offer(exampleOf(model));
    this.refresh();
  }

  enter() {
    this.retry();
  }

  /** The text with its blanks filled. One that has no fill keeps its marker. */
  get result() {
    return spliced(this.marked.text, this.#draft.open, (blank) => this.#wordsOf(blank));
  }

  get resultRuns() {
    const { blanks } = this.#draft;
    const runs = blanks.flatMap((blank, index) => {
      const text = blank.runs?.join("") ?? this.#wordsOf(blank);
      const before = { text: this.marked.text.slice(blanks[index - 1]?.end ?? 0, blank.start) };
      return [before, { text, blank: blank.source, probability: this.#probabilityOf(blank, text) }];
    });
    return [...runs, { text: this.marked.text.slice(blanks.at(-1)?.end ?? 0) }];
  }

  /** The model's probability of these words in a blank, if they are its suggestion. */
  #probabilityOf(blank, words) {
    if (blank.runs?.join("") === words) return blank.probability;
    return this.#answerOf.get(blank)?.alternatives?.find((each) => each.runs.join("") === words)?.probability;
  }

  get caveat() {
    const unfilled = this.#draft.open.filter((blank) => !this.#answerOf.get(blank)?.runs).length;
    if (!unfilled) return "";
    const [is, its] = unfilled === 1 ? ["is", "its marker"] : ["are", "their markers"];
    return `${counted(unfilled, "blank")} ${is} not filled, and would keep ${its}.`;
  }

  get progress() {
    const { open, blanks } = this.#draft;
    if (!blanks.length) return "No blanks";
    return open.length ? `${open.length} of ${counted(blanks.length, "blank")} left` : "Every blank is chosen";
  }

  isLeft(blank) {
    return !blank.runs;
  }

  update(delay) {
    if (this.#draft?.marked !== this.marked) this.#draft = new Draft(this.marked, this.model.unit);
    const { open, blanks, readable } = this.#draft;
    const problems = open.map((blank) => [blank, { problem: problemOf(blank.source, this.model) }]);
    this.#answerOf = new Map(problems.filter(([, { problem }]) => problem));
    const asked = open.filter((blank) => !this.#answerOf.has(blank));
    const parts = partsOfBlanks(readable, open, asked, this.model, (text) => this.#fills.get(text)?.error);
    this.#fills.want(parts, delay);
    this.#unknown = new Set(parts.flatMap((part) => this.#fills.get(part.text)?.unknown ?? []));
    this.partRefusal = null;
    for (const part of parts) this.#read(part, this.#fills.get(part.text));
    const isSameText = blanks.length === this.spots.length && !this.#fills.failure;
    const lastRuns = (blank, index) => isSameText && this.spots[index].source === blank.source && this.#lastRuns[index];
    this.#lastRuns = blanks.map((blank, index) => this.#answerOf.get(blank)?.runs ?? lastRuns(blank, index));
    this.spots = blanks;
    say(this.part(".unknown-words"), unknownSentence([...this.#unknown]));
  }

  #read({ blanks, markers }, result) {
    if (!result) return;
    if (result.status && result.status !== TOO_MUCH_WORK) this.partRefusal = result.error;
    const best = result.fills?.[0];
    for (const blank of blanks) {
      const index = markers.indexOf(blank);
      if (!best) this.#answerOf.set(blank, { problem: problemIn(result, blank) });
      else if (best.unfilled?.includes(index)) this.#answerOf.set(blank, { problem: nothingFits(blank.source) });
      else this.#answerOf.set(blank, answerOf(blank, best.blanks[index], best.alternatives[index]));
    }
  }

  #wordsOf(blank) {
    return this.#answerOf.get(blank)?.runs?.join("") ?? blank.source;
  }

  wordPiece(piece) {
    return piece.isWord ? { ...piece, kind: this.#unknown.has(piece.text) ? "word unknown" : "word" } : piece;
  }

  spotPiece(blank, index) {
    const answer = this.#answerOf.get(blank);
    const filled = blank.runs ?? answer?.runs;
    const runs = filled || (!answer && this.#lastRuns[index]) || emptyRuns(blank.source);
    const state = blank.runs ? "chosen" : filled ? "filled" : answer ? "unfilled" : "waiting";
    const partly = runs.some((run, at) => at % 2 === 0 && run.trim()) ? " partly" : "";
    return { kind: `blank ${state}${partly}`, runs, label: `${runs.join("")}: blank ${index + 1}, ${state}` };
  }

  showCard(blank) {
    const { open, blanks } = this.#draft;
    const place = { number: blanks.indexOf(blank) + 1, total: blanks.length, left: open.length };
    const answer = this.#answerOf.get(blank) ?? (this.#fills.failure && !blank.runs ? { problem: NO_ANSWER } : null);
    this.card.show({ blank, answer, model: this.model, ...place });
  }

  takeWords(range) {
    const isCut = this.model.unit === "words" && !range.isWord;
    this.#hide(isCut ? wholeWords(this.marked.text, range) : range);
  }

  onKey(key) {
    if (key !== "control+enter") return false;
    this.#hideSelection();
    return true;
  }

  #hide(range) {
    getSelection().removeAllRanges();
    const wordsAt = new Map(this.#draft.open.map((blank) => [blank.start, this.#wordsOf(blank)]));
    const marked = this.#draft.hide(range, (blank) => wordsAt.get(blank.start) ?? blank.source);
    if (marked !== this.marked) this.goTo(range.start, marked);
  }

  /** Letters that are selected inside a word in the textarea are hidden alone. Other selections grow to words. */
  #hideSelection() {
    const inProse = this.prose.selected();
    if (inProse) return this.takeWords(inProse);
    let range = this.#inTextarea() ?? this.prose.current;
    const isPhrase = range && this.model.unit === "words" && /\s/.test(this.marked.slice(range));
    if (range && (range.start === range.end || isPhrase)) range = wholeWords(this.marked.text, range);
    if (range) this.#hide(range);
    else this.notice.show("Select some words first, or put the cursor in one.");
  }

  /** What is selected in the textarea, if the user is working there. */
  #inTextarea() {
    const { offsetParent, selectionStart, selectionEnd } = this.textarea;
    if (!offsetParent || document.activeElement === this.prose.node) return null;
    return { start: this.marked.placeOfTyped(selectionStart), end: this.marked.placeOfTyped(selectionEnd) };
  }

  /** Puts a blank for a sentence after the sentence that the cursor is in. */
  #addSentence() {
    const { text } = this.marked;
    const cursor = this.#inTextarea()?.end ?? this.prose.current?.end ?? 0;
    const ends = Array.from(text.matchAll(/[.!?؟।]["'”’)]*(?=\s|$)|[。！？]/g), (end) => end.index + end[0].length);
    const place = ends.find((end) => end + 1 >= cursor) ?? text.trimEnd().length;
    this.goTo(place, this.marked.replace({ start: place, end: place }, (place ? " " : "") + SENTENCE_BLANK));
  }
}

function problemIn({ error, status }, blank) {
  if (status === TOO_MUCH_WORK) return TOO_LONG;
  return isSentence(blank.source) && !status ? NO_SENTENCE : error;
}

function answerOf({ source }, fill, alternatives) {
  const listed = ({ text, probability }) => ({ runs: runsOf(source, text), probability, isShown: text === fill });
  // Letters that no word has can force a model to spell one of its own. That stays out of the text.
  const isForced = /[?*]/.test(patternOf(source) ?? "") && alternatives[0]?.probability < LEAST_SHOWN;
  const outcome = isForced ? { problem: ONLY_GUESSES } : { runs: runsOf(source, fill) };
  return { ...outcome, alternatives: alternatives.map(listed) };
}
