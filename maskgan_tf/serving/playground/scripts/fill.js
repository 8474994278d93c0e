// The Fill tab: the text as typed, the same text filled, and a card for each blank.

import { Latest } from "./api.js";
import { Card, colour } from "./card.js";
import { TYPING_PAUSE_MS, arrowKeysMove, byId, chosenLabel, copies, element, say, setText, showProse } from "./dom.js";
import { Draft, History, overlap } from "./draft.js";
import { cut, markerHiding } from "./words.js";

const MOST_UNKNOWN_NAMED = 8;

export class FillTab {
  #history = new History();
  #answers = new Map(); // By blank. An answer stays until the next one comes, so that typing does not flicker.
  #cards = new Map(); // By blank.
  #pieces = new Map(); // The range of the draft that each node of the result shows.
  #unknown = [];
  #error = "";
  #reshaped = null; // The blank whose length or letters were the last change, and so the cause of an error.
  #isSelecting = false;
  #textarea = byId("text");
  #result = byId("result");
  #latest = new Latest(
    byId("fill"),
    ({ results }) => this.#receive(results[0]),
    (error) => this.#receive({ fills: [], error }),
  );

  constructor(model) {
    this.model = model;
    this.#listenToTyping();
    this.#listenToResult();
    this.#listenToButtons();
    // The browser may have kept the text of an earlier visit.
    this.#history.now = this.#textarea.value ? new Draft(this.#textarea.value) : exampleDraft(model);
  }

  get #draft() {
    return this.#history.now;
  }

  /** The text with its blanks filled, as far as they are. */
  get text() {
    let filled = this.#draft.text;
    for (const blank of this.#draft.open.toReversed()) {
      const words = this.#answers.get(blank.id)?.fill ?? blank.original ?? blank.marker;
      filled = filled.slice(0, blank.start) + words + filled.slice(blank.end);
    }
    return filled;
  }

  open(text) {
    this.#change(new Draft(text));
    this.#textarea.focus();
  }

  refresh(delay = 0) {
    this.#error = "";
    if (this.#draft.open.length) {
      this.#latest.ask("v1/fill", { texts: [this.#draft.text], label: chosenLabel() }, delay);
    } else {
      this.#latest.cancel();
      this.#unknown = [];
    }
    this.#show();
  }

  #change(draft, { kind = null, reshaped = null } = {}) {
    this.#history.push(draft, kind);
    this.#reshaped = reshaped;
    this.refresh(kind ? TYPING_PAUSE_MS : 0);
  }

  #travel(direction) {
    this.#history[direction]();
    this.#reshaped = null;
    this.refresh();
  }

  #receive({ fills: [best], unknown = [], error }) {
    const answerAt = (index) => ({ fill: best.blanks[index], alternatives: best.alternatives[index] });
    this.#answers = new Map(best ? this.#draft.open.map((blank, index) => [blank.id, answerAt(index)]) : []);
    this.#unknown = unknown;
    this.#error = error ?? "";
    this.#show();
    say(byId("announcement"), best ? `Filled with: ${best.blanks.join(", ")}` : "");
  }

  // Hiding

  /** Hides a range, with the whole of any blank that it touches and without the spaces at its ends. */
  #hide(range) {
    const draft = this.#draft;
    const touched = draft.open.filter((blank) => overlap(blank, range));
    const whole = { start: Math.min(range.start, touched[0]?.start ?? Infinity), end: range.end };
    whole.end = Math.max(range.end, touched.at(-1)?.end ?? 0);
    const chosen = draft.slice(whole);
    if (!chosen.trim()) return;
    whole.start += chosen.length - chosen.trimStart().length;
    whole.end -= chosen.length - chosen.trimEnd().length;
    const original = draft.unhidden(whole, (blank) => this.#answers.get(blank.id)?.fill ?? blank.marker);
    this.#change(hiding(draft, whole, original, this.model.unit));
  }

  /** The range grown to whole words. An empty one becomes the word that it touches. */
  #wholeWords({ start, end }) {
    const words = [...this.#pieces.values()].filter((piece) => piece.isWord);
    if (start === end) return words.find((word) => word.start <= start && start <= word.end);
    const touched = words.filter((word) => overlap(word, { start, end }));
    return { start: Math.min(start, touched[0]?.start ?? start), end: Math.max(end, touched.at(-1)?.end ?? end) };
  }

  /** The range of the draft that is selected in the result, if any. */
  #selectedInResult() {
    const selection = getSelection();
    if (selection.isCollapsed || !this.#result.contains(selection.anchorNode)) return null;
    const selected = selection.getRangeAt(0);
    const ranges = [];
    for (const [node, piece] of this.#pieces) {
      if (!selected.intersectsNode(node)) continue;
      const from = node.firstChild === selected.startContainer ? selected.startOffset : 0;
      const to = node.firstChild === selected.endContainer ? selected.endOffset : node.textContent.length;
      if (from < to) ranges.push(piece.id ? piece : { start: piece.start + from, end: piece.start + to });
    }
    if (!ranges.length) return null;
    const range = { start: ranges[0].start, end: ranges.at(-1).end };
    return this.model.unit === "words" ? this.#wholeWords(range) : range;
  }

  /** Letters selected inside one word are hidden alone; a longer selection is grown to whole words. */
  #selectedInTextarea() {
    const range = { start: this.#textarea.selectionStart, end: this.#textarea.selectionEnd };
    const isPhrase = this.model.unit === "words" && /\s/.test(this.#draft.slice(range));
    return range.start === range.end || isPhrase ? this.#wholeWords(range) : range;
  }

  #hideSelection() {
    const range = this.#selectedInResult() ?? this.#selectedInTextarea();
    if (range) this.#hide(range);
    else say(byId("fill-error"), "Select some words first, or put the cursor in one.");
  }

  #activate(node) {
    const piece = this.#pieces.get(node);
    if (piece?.id) this.#cards.get(piece.id).focus();
    else if (piece?.isWord) this.#hide(piece);
  }

  #actionsOf(id) {
    const put = (words, changes, options) => {
      const blank = this.#draft.blank(id);
      this.#change(this.#draft.replace(blank, words(blank), changes && { ...blank, ...changes }), options);
    };
    return {
      fix: (words) => put(() => words, { isFixed: true }),
      reopen: () => put((blank) => blank.marker, { isFixed: false }),
      reshape: (marker) => put(() => marker, {}, { kind: `shape ${id}`, reshaped: id }),
      putBack: () => {
        const { start } = this.#draft.blank(id);
        put((blank) => blank.original ?? "", null);
        (this.#stopAt(start) ?? this.#textarea).focus();
      },
    };
  }

  // Listening

  #listenToTyping() {
    const textarea = this.#textarea;
    textarea.addEventListener("input", () => {
      this.#change(this.#draft.edited(textarea.value, textarea.selectionEnd), { kind: "typing" });
    });
    document.addEventListener("keydown", (event) => {
      if (byId("fill").hidden || event.altKey || !(event.ctrlKey || event.metaKey)) return;
      const key = event.key.toLowerCase();
      if (key === "enter") this.#hideSelection();
      else if (key === "z" && !event.shiftKey) this.#travel("undo");
      else if (key === "z" || key === "y") this.#travel("redo");
      else return;
      event.preventDefault();
    });
  }

  #listenToResult() {
    arrowKeysMove(this.#result, "[role=button]");
    this.#result.addEventListener("keydown", (event) => {
      if (event.ctrlKey || event.metaKey || !["Enter", " "].includes(event.key)) return;
      event.preventDefault();
      this.#activate(event.target);
    });
    this.#result.addEventListener("mousedown", ({ button }) => (this.#isSelecting = button === 0));
    // A drag may end outside the result.
    document.addEventListener("mouseup", ({ target, detail }) => {
      if (!this.#isSelecting) return;
      this.#isSelecting = false;
      const selected = this.#selectedInResult();
      if (detail > 1) return; // The first click of a double click has already hidden the word.
      if (selected) this.#hide(selected);
      else this.#activate(target);
      this.#show();
    });
    // Assistive technology clicks without pressing a button.
    this.#result.addEventListener("click", ({ target, detail }) => detail === 0 && this.#activate(target));
  }

  #listenToButtons() {
    byId("hide").addEventListener("mousedown", (event) => event.preventDefault()); // Keeps the selection.
    byId("hide").addEventListener("click", () => this.#hideSelection());
    byId("undo").addEventListener("click", () => this.#travel("undo"));
    byId("redo").addEventListener("click", () => this.#travel("redo"));
    copies(byId("copy"), () => this.text);
  }

  // Showing

  #show() {
    const draft = this.#draft;
    const isAtFault = (blank) => blank.marker.startsWith("<") && this.#error.includes(blank.marker);
    const culprit = draft.blank(this.#reshaped) ?? draft.open.find(isAtFault);
    setText(this.#textarea, draft.text);
    say(byId("fill-error"), culprit ? "" : this.#error);
    say(byId("unknown"), unknownSentence(this.#unknown));
    byId("undo").ariaDisabled = !this.#history.past.length;
    byId("redo").ariaDisabled = !this.#history.future.length;
    byId("copy").ariaDisabled = !draft.text;
    if (!this.#isSelecting) this.#showResult();
    this.#showCards(culprit);
  }

  #showResult() {
    const draft = this.#draft;
    const hadFocus = this.#result.contains(document.activeElement);
    const place = this.#pieces.get(this.#result.querySelector('[tabindex="0"]'))?.start ?? 0;
    this.#pieces = new Map();
    let at = 0;
    const addWordsUpTo = (end) => {
      for (const piece of cut(draft.text.slice(at, end), at)) this.#pieces.set(this.#wordNode(piece), piece);
    };
    for (const [index, blank] of draft.blanks.entries()) {
      addWordsUpTo(blank.start);
      this.#pieces.set(this.#blankNode(blank, index + 1), blank);
      at = blank.end;
    }
    addWordsUpTo(draft.text.length);
    showProse(this.#result, draft.text, this.#pieces.keys());
    const stop = this.#stopAt(place);
    if (stop) stop.tabIndex = 0;
    if (hadFocus) stop?.focus({ preventScroll: true });
  }

  /** The word or blank at a place in the draft, or the last one. */
  #stopAt(place) {
    const stops = [...this.#result.querySelectorAll("[role=button]")];
    return stops.find((node) => this.#pieces.get(node).end > place) ?? stops.at(-1);
  }

  #wordNode({ text, isWord }) {
    if (!isWord) return element("span", {}, text);
    const node = element("span", { className: "word", role: "button", tabIndex: -1 }, text);
    node.classList.toggle("unknown", this.#unknown.includes(text));
    return node;
  }

  #blankNode(blank, number) {
    const words = blank.isFixed ? this.#draft.slice(blank) : (this.#answers.get(blank.id)?.fill ?? "");
    const node = element("mark", { className: "blank", role: "button", tabIndex: -1 }, words);
    node.ariaLabel = `Blank ${number}: ${words || "empty"}`;
    node.dataset.number = number;
    node.classList.toggle("fixed", blank.isFixed);
    node.classList.toggle("empty", !words);
    colour(node, number);
    return node;
  }

  /** Cards are kept and updated, not made afresh, so that one keeps the focus while the user types in it. */
  #showCards(culprit) {
    const draft = this.#draft;
    for (const [id, card] of this.#cards) {
      if (draft.blank(id)) continue;
      card.node.remove();
      this.#cards.delete(id);
    }
    const list = byId("cards");
    for (const [index, blank] of draft.blanks.entries()) {
      if (!this.#cards.has(blank.id)) {
        this.#cards.set(blank.id, new Card(this.model.unit, this.#actionsOf(blank.id)));
        list.insertBefore(this.#cards.get(blank.id).node, list.children[index] ?? null);
      }
      const error = blank === culprit ? this.#error : "";
      this.#cards.get(blank.id).show(draft, blank, index + 1, this.#answers.get(blank.id), error);
    }
  }
}

function hiding(draft, range, original, unit) {
  const plain = draft.text.slice(0, range.start) + original + draft.text.slice(range.end);
  const marker = markerHiding(plain, { start: range.start, end: range.start + original.length }, unit);
  return draft.replace(range, marker, { original });
}

/** The model's example, with the longest word of each half hidden. */
function exampleDraft({ example, unit }) {
  const words = cut(example).filter((piece) => piece.isWord);
  const middle = Math.floor(words.length / 2);
  const halves = words.length > 4 ? [words.slice(middle + 1), words.slice(1, middle)] : [words];
  let draft = new Draft(example);
  for (const half of halves.filter((each) => each.length)) {
    let word = half.reduce((longest, each) => (each.text.length > longest.text.length ? each : longest));
    // A name or a formula may be all one word.
    if (words.length === 1 && unit !== "words") word = secondHalf(word);
    draft = hiding(draft, word, draft.slice(word), unit);
  }
  return draft;
}

function secondHalf({ text, end }) {
  const letters = [...text];
  return { start: end - letters.slice(Math.floor(letters.length / 2)).join("").length, end };
}

function unknownSentence(unknown) {
  const words = unknown.filter((word) => !/^\p{P}+$/u.test(word));
  if (!words.length) return "";
  const named = words.slice(0, MOST_UNKNOWN_NAMED).map((word) => `\u2068${word}\u2069`);
  const others = words.length - named.length;
  return `The model does not know ${named.join(", ")}${others ? ` and ${others} more` : ""}.`;
}
