// What the Fill and Proofread tabs have in common: a text to open, edit, work through and download.

import { copyWith } from "./clipboard.js";
import { Notice, counted, onPress, say, setText } from "./dom.js";
import { Editor } from "./editing.js";
import { downloadAs, readText } from "./files.js";
import { History } from "./history.js";
import { MarkedText } from "./marked_text.js";
import { Prose } from "./prose.js";
import { load, save, saveForReload } from "./storage.js";
import { countWords, cut, directionOf, isShort } from "./words.js";

const TYPING_PAUSE_MS = 200;
const MOST_WORDS_DRAGGED = 16; // A longer selection is taken to be for copying.
const hasMargin = matchMedia("(min-width: 52rem)");

/**
 * The user works through `spots`, which are blanks or changes, in order. One of them has the `card`.
 *
 * A tab supplies its `card`, its `answers` (a list of `Answers`), and these:
 *   update(delay)          asks the server for what is missing, and sets `spots`
 *   isLeft(spot)           whether the user has still to decide about it
 *   wordPiece, spotPiece   how a word and a spot are shown
 *   showCard(spot)
 *   progress               a sentence that says how much is left
 *   result, caveat         the finished text, and a sentence about what is unfinished in it
 *   takeWords(range)       what a click on a word, or a selection, does
 *   onKey(key)             the tab's own keys; it returns whether this is one
 */
export class Workbench {
  spots = [];
  /** Why the server would not answer for one part of the text, if it would not. */
  partRefusal = null;
  #history;
  #editor = new Editor();
  #place; // The card is that of the first spot that ends after this.
  #hasCard = hasMargin.matches; // On a narrow screen the card covers text, so it opens only when it is asked for.
  #hasVisited = false; // Whether the user has gone to that spot. If not, it is also the next one.
  #isEditing = false;
  #selected = { start: 0, end: 0 }; // In the textarea, before an edit.
  #words = { text: null, pieces: [] };
  #onScreen = null;
  #earlyPick = null; // A number key that was pressed while the card waited for its alternatives.

  /** `resultName` goes into the name of the downloaded file. */
  constructor(panel, resultName) {
    this.panel = panel;
    this.resultName = resultName;
    this.textarea = this.part("textarea");
    this.notice = new Notice(this.part(".files .notice"));
    this.failure = new Notice(this.part(".bar .notice"));
    this.prose = new Prose(this.part(".prose"), {
      activate: (piece) => (piece.label ? this.goTo(piece.start) : this.takeWords(piece)),
      select: (range) => countWords(this.marked.slice(range)) <= MOST_WORDS_DRAGGED && this.takeWords(range),
      point: (piece) => piece?.title && say(this.part(".verdict"), piece.title),
    });
    this.#history = new History(load(panel.id) ?? { now: new MarkedText().serialized() });
    this.#place = load(`${panel.id}.place`) ?? 0;
    this.marked = MarkedText.parse(this.#history.now);
    this.#listenToTyping();
    this.#listenToButtons();
    document.addEventListener("keydown", (event) => panel.offsetParent && this.#onKey(event));
    panel.addEventListener("pointerdown", ({ target }) => this.notice.node.contains(target) || this.notice.show(""));
    const sizes = new ResizeObserver(() => this.#fitWindow());
    for (const selector of [".prose", ".card", ".bar"]) sizes.observe(this.part(selector));
  }

  part(selector) {
    return this.panel.querySelector(selector);
  }

  /** The spot whose card is open, if any. */
  get current() {
    return this.#hasCard ? (this.spots.find((spot) => spot.end > this.#place) ?? this.spots.at(-1)) : undefined;
  }

  /** Whether the card is open at this range. */
  isAt({ start }) {
    return this.#hasCard && this.#place === start;
  }

  get left() {
    return this.spots.filter((spot) => this.isLeft(spot));
  }

  /** How far a range of the text is from what is on the screen, in characters. */
  distance = ({ start, end }) => {
    this.#onScreen ??= this.prose.onScreen();
    return Math.max(start - this.#onScreen.end, this.#onScreen.start - end, 0);
  };

  /** Shows a text in place of none, if the user has done nothing here yet. */
  offer(marked) {
    if (this.#history.isUsed) return;
    this.#history.now = marked.serialized();
    this.marked = marked;
    saveForReload(this.panel.id, this.#history);
  }

  /** Starts on a new text. Undo brings the last one back. */
  open(marked) {
    this.#isEditing = false;
    this.spots = [];
    this.#pointAt(0);
    this.#changeText(marked);
    if (document.activeElement !== this.textarea) this.prose.node.focus({ preventScroll: true });
    scrollTo(0, 0);
  }

  async openFile(file) {
    await readText(file).then(
      (marked) => this.open(marked),
      (error) => this.notice.show(error.message),
    );
  }

  /** The result, in runs of `text`. One that fills a `blank` names it, and has the model's `probability`. */
  get resultRuns() {
    return [{ text: this.result }];
  }

  /** Says why, if a download fails. */
  saving(promise) {
    promise.catch((error) => this.notice.show(error.message));
  }

  /** Changes of one `kind` in quick succession are one step to undo, and the server is asked when they pause. */
  change(marked, kind = null) {
    this.#history.push(marked.serialized(), kind);
    this.#adopt(marked, kind ? TYPING_PAUSE_MS : 0);
  }

  /** Says so if decisions go with the words that are replaced. */
  #changeText(marked, kind = null) {
    const earlier = this.marked;
    this.change(marked, kind);
    const lost = earlier.decisions - marked.decisions;
    if (lost <= 0) return;
    const sentence = `${counted(lost, "decision")} went with the text that was taken out.`;
    this.notice.show(sentence, "Bring that text back", () => this.change(earlier));
  }

  /** Asks again for whatever was refused. */
  retry(delay = 0) {
    for (const answers of this.answers) answers.retry();
    this.refresh(delay);
  }

  refresh(delay = 0) {
    const hadFocus = this.card.node.contains(document.activeElement);
    this.#onScreen = null;
    this.update(delay);
    this.#show();
    const focused = document.activeElement;
    const keepsFocus = focused !== this.card.node && this.card.node.contains(focused) && focused.offsetParent;
    if (hadFocus && !keepsFocus) this.#focus();
    this.#pickWhenListed();
  }

  /** The key is forgotten if the user goes on to something else. */
  #pickWhenListed() {
    const pick = this.#earlyPick;
    const stands = pick?.marked === this.marked && pick.start === this.current?.start;
    if (stands && this.card.isWaiting) return;
    this.#earlyPick = null;
    if (stands) this.card.pick(pick.number);
  }

  /** Scrolls to where the user was working. */
  resume() {
    if (this.#place && !isShort(this.marked.text)) this.prose.nodeAt(this.#place)?.scrollIntoView({ block: "center" });
  }

  /** Opens the card of the spot at a place in the text. With `marked`, that is a change to make first. */
  goTo(place, marked = null) {
    this.#hasCard = true;
    this.#hasVisited = true;
    this.#isEditing = false;
    this.#setPlace(place);
    if (marked) this.change(marked);
    else this.refresh();
    this.#reveal();
    this.#focus();
  }

  /** Goes to the next spot that is left, or with a `step` of -1 to the one before. */
  next(step = 1) {
    const spot = this.nextAmong(step > 0 ? this.left : this.left.reverse(), step);
    if (spot) this.goTo(spot.start);
  }

  /** The first of these spots after the current place, in the direction of `step`. After the last comes the first. */
  nextAmong(spots, step = 1) {
    const from = (this.current ?? this.prose.current)?.start ?? 0;
    const leastAway = this.current && this.#hasVisited ? 1 : 0;
    return spots.find((each) => step * (each.start - from) >= leastAway) ?? spots[0];
  }

  /** With `marked`, that is a change to make too. */
  closeCard(marked = null) {
    this.#hasCard = false;
    if (marked) this.change(marked);
    else this.refresh();
    this.#focus();
  }

  /** Shows the card at a place if there is room for it, without going there. */
  #pointAt(place) {
    this.#hasCard = hasMargin.matches;
    this.#hasVisited = false;
    this.#setPlace(place);
  }

  #setPlace(place) {
    this.#place = place;
    this.prose.moveCursor(place);
    save(`${this.panel.id}.place`, place);
  }

  #adopt(marked, delay = 0) {
    this.marked = marked;
    // Where there is little room, the work matters more than the steps to undo.
    if (!save(this.panel.id, this.#history)) save(this.panel.id, { ...this.#history, past: [], future: [] });
    this.notice.show("");
    this.retry(delay);
  }

  #travel(direction) {
    this.#history[direction]();
    const marked = MarkedText.parse(this.#history.now);
    if (marked.serialized() === this.marked.serialized()) return;
    const place = marked.firstDifference(this.marked);
    this.#setPlace(place);
    this.#adopt(marked);
    if (document.activeElement !== this.textarea || !this.textarea.offsetParent) this.#reveal();
    if (document.activeElement === this.textarea) this.#putCaret(place);
  }

  #edit(isEditing) {
    this.#isEditing = isEditing;
    const place = this.prose.current?.start ?? 0;
    const isOnScreen = this.distance({ start: place, end: place }) === 0;
    const caret = isOnScreen ? place : this.#onScreen.start;
    const height = scrollY;
    this.refresh();
    (isEditing ? this.textarea : this.prose.node).focus({ preventScroll: true });
    if (isEditing) this.#putCaret(caret);
    scrollTo(0, height);
  }

  #putCaret(place) {
    const caret = this.marked.upTo(place).flipped.typed.length;
    this.textarea.setSelectionRange(caret, caret);
  }

  /** Hands something over, unless there is a `caveat` and the user has not yet said that this will do. */
  deliver(verb, handOver, caveat = () => this.caveat) {
    const anyway = () => {
      this.notice.show("");
      handOver();
    };
    if (caveat()) this.notice.show(caveat, `${verb} anyway`, anyway);
    else anyway();
  }

  // Listening

  #listenToTyping() {
    const { textarea } = this;
    const selection = () => ({ start: textarea.selectionStart, end: textarea.selectionEnd });
    textarea.addEventListener("beforeinput", (event) => {
      this.#selected = selection();
      const replacesAll = textarea.selectionStart === 0 && textarea.selectionEnd === textarea.value.length;
      if (!replacesAll || !event.cancelable || event.isComposing || [...(event.data ?? "")].length < 2) return;
      event.preventDefault();
      this.open(this.#editor.replaced(this.marked, event.data));
    });
    textarea.addEventListener("input", () => {
      const marked = this.#editor.edited(this.marked, textarea.value, this.#selected, textarea.selectionEnd);
      const hadSelection = this.#selected.start < this.#selected.end;
      this.#selected = selection(); // One insertion of several lines may come as several events.
      this.#isEditing = true;
      const shown = marked.flipped;
      this.#pointAt(shown.upTo(shown.placeOfTyped(textarea.selectionEnd)).flipped.text.length - 1);
      // A keystroke inside a decided word loses nothing: the word becomes the user's own text.
      if (hadSelection) this.#changeText(marked, "typing");
      else this.change(marked, "typing");
    });
  }

  #listenToButtons() {
    const chooser = this.part("[type=file]");
    chooser.addEventListener("change", async () => {
      if (chooser.files.length) await this.openFile(chooser.files[0]);
      chooser.value = ""; // So that the same file can be opened again.
    });
    const saveResult = () => this.saving(downloadAs(this.marked.file, this.resultName, this.resultRuns));
    onPress(this.part(".open"), () => chooser.click());
    onPress(this.part(".copy"), () => this.deliver("Copy", () => copyWith(this.part(".copy"), this.result)));
    onPress(this.part(".download"), () => this.deliver("Download", saveResult));
    onPress(this.part(".next"), () => this.next());
    onPress(this.part(".edit"), () => this.#edit(!this.#isEditing));
    onPress(this.part(".undo"), () => this.#travel("undo"));
    onPress(this.part(".redo"), () => this.#travel("redo"));
    onPress(this.part(".close"), () => this.closeCard());
  }

  #onKey(event) {
    const { target } = event;
    if (event.altKey || event.isComposing) return;
    // A key is known by its place too, for keyboards that have no Latin letters.
    const key = /^[ -~]+$/.test(event.key) ? event.key.toLowerCase() : event.code.replace(/^Key/, "").toLowerCase();
    if (event.ctrlKey || event.metaKey) {
      if (target.matches(".own input")) return;
      if (key === "z" || key === "y") this.#travel(key === "z" && !event.shiftKey ? "undo" : "redo");
      else if (!this.onKey(`control+${key}`)) return;
    } else if (key === "escape") {
      this.notice.show("");
      if (target === this.textarea) this.#edit(false);
      else this.closeCard();
    } else if (target.matches("textarea, select, input:not([type=checkbox], [type=range])")) {
      return;
    } else if (key === "n") {
      this.next(event.shiftKey ? -1 : 1);
    } else if (/^[1-9]$/.test(key) && this.current) {
      if (!event.repeat) this.#earlyPick = { number: Number(key), marked: this.marked, start: this.current.start };
      this.#pickWhenListed();
    } else if (event.repeat || !this.onKey(key)) {
      return;
    }
    event.preventDefault();
  }

  // Showing

  #show() {
    const { text, file } = this.marked;
    const isLong = !isShort(text);
    const hidesProse = isLong && this.#isEditing;
    const hidesFocus = isLong && !hidesProse && document.activeElement === this.textarea;
    // A short text is shown filled below its box. A long one has one view, which the box replaces for editing.
    this.panel.classList.toggle("long", isLong);
    this.part(".entry").hidden = isLong && !hidesProse;
    this.part(".reader").hidden = hidesProse;
    this.part(".edit").hidden = !isLong;
    say(this.part(".edit"), hidesProse ? "Done editing" : "Edit text");
    setText(this.textarea, this.marked.flipped.typed);
    this.notice.refresh();
    say(this.part(".file-name"), file?.name ?? "");
    say(this.part(".count"), this.progress);
    const disabled = {
      ".undo": !this.#history.past.length,
      ".redo": !this.#history.future.length,
      ".next": !this.left.length,
      ".copy": !text,
      ".download": !text,
    };
    for (const [selector, isDisabled] of Object.entries(disabled)) this.part(selector).ariaDisabled = isDisabled;
    // A stopped server has its own banner, and the page asks again when it is back.
    const refusal = this.answers.map((answers) => answers.failure).find((each) => each?.status);
    this.failure.show(refusal?.message ?? this.partRefusal ?? "", "Try again", () => this.retry());
    this.prose.node.ariaBusy = this.answers.some((answers) => answers.isBusy);
    if (hidesProse) return;

    this.prose.node.dir = directionOf(text);
    this.prose.show(this.#pieces());
    const spot = this.current;
    this.card.node.hidden = !spot;
    if (spot) this.showCard(spot);
    this.#placeCard();
    if (hidesFocus) this.prose.node.focus({ preventScroll: true });
  }

  /** The words and the spots, in order. A word that a spot lies in is cut around it. */
  #pieces() {
    const { text } = this.marked;
    if (this.#words.text !== text) this.#words = { text, pieces: cut(text) };
    const { current, spots } = this;
    const pieces = [];
    let index = 0;
    let at = 0;
    for (const word of this.#words.pieces) {
      while (at < word.end) {
        const spot = spots[index];
        if (spot?.start <= at) {
          const piece = this.spotPiece(spot, index++);
          pieces.push({ ...piece, kind: piece.kind + (spot === current ? " active" : ""), start: at, end: spot.end });
          at = spot.end;
        } else {
          const end = Math.min(word.end, spot?.start ?? Infinity);
          pieces.push(this.wordPiece({ start: at, end, text: text.slice(at, end), isWord: word.isWord }));
          at = end;
        }
      }
    }
    return pieces;
  }

  #placeCard() {
    const reader = this.part(".reader");
    const card = this.card.node;
    const lines = [...((this.current && this.prose.nodeAt(this.current.start)?.getClientRects()) ?? [])];
    const top = reader.getBoundingClientRect().top;
    // The style sheet puts the card in the margin, level with the spot, or else just below it.
    if (lines.length) card.style.top = `${(hasMargin.matches ? lines[0].top : lines.at(-1).bottom) - top}px`;
    reader.style.minHeight = lines.length ? `${card.offsetTop + card.offsetHeight}px` : "";
  }

  /** Keeps the card that the user is working in clear of the bar, and of the foot of the window, as sizes change. */
  #fitWindow() {
    if (!this.panel.offsetParent) return;
    document.documentElement.style.setProperty("--bar", `${this.part(".bar").offsetHeight}px`);
    this.#placeCard();
    const { top, bottom } = this.card.node.getBoundingClientRect();
    const overflows = top < innerHeight && bottom > innerHeight;
    if (overflows && this.card.node.contains(document.activeElement)) this.#reveal();
  }

  #reveal() {
    if (this.current) this.card.node.scrollIntoView({ block: "nearest" });
    this.prose.nodeAt(this.#place)?.scrollIntoView({ block: "nearest" });
  }

  #focus() {
    if (this.current) this.card.focus();
    else this.prose.node.focus({ preventScroll: true });
  }
}
