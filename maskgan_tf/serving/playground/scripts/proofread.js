// The Proofread tab: the corrector's changes marked in place, in a text that is coloured by surprise.

import { Answers } from "./answers.js";
import { ChangeCard, proposalOf } from "./change_card.js";
import { changeList } from "./change_list.js";
import { writeDocument } from "./documents.js";
import { byId, counted, onPress, say, showsValue } from "./dom.js";
import { checksumOf, download, downloadAs, nameFrom } from "./files.js";
import { MarkedText, byStart, overlap } from "./marked_text.js";
import { charactersWithin, partsOfText, workOfGuess } from "./parts.js";
import { keepField } from "./storage.js";
import { surpriseOf } from "./surprise.js";
import { joined, joinedPart, placed, trimmed, wholeWords } from "./words.js";
import { Workbench } from "./workbench.js";

// The corrector learns a text's errors from all that it is sent, so its parts are as large as is still quick.
const MOST_CORRECTED = 6000;
const WORK_A_WORD = 50;
const MOST_COLOURED = 600;
const COLOURED_OFF_SCREEN = 300;

/**
 * The text stays as it came. A change has a range, the words that it would be `now`, their `probability`, and
 * `alternatives`. Once the user has decided about it, it is a mark of the text, and says whether it was `accepted`.
 */
export class ProofreadTab extends Workbench {
  #corrections = new Answers("v1/correct", this.distance, () => this.refresh());
  #surprises = new Answers("v1/surprise", this.distance, () => this.refresh());
  #picked = null; // Words that the user has clicked, to replace them.
  #unread = 0; // The share of the text that the corrector has not answered for.
  #isForeign = false; // Whether the corrector has said that it does not know the language of a part.
  #wordAt = []; // By place in the text, the word there with its probability.
  #judged = ""; // The text that the sentence about a word is for.
  #sure = byId("sure");
  #colours = byId("colours");

  answers = [this.#corrections, this.#surprises];
  card = new ChangeCard(this.part(".card"), {
    accept: (now) => this.#decide(true, now),
    reject: () => this.#decide(false),
  });

  constructor(fillText) {
    super(byId("proofread"), "corrected");
    this.fillText = fillText;
    for (const field of [this.#sure, this.#colours]) {
      keepField(field);
      field.addEventListener("input", () => this.refresh());
    }
    showsValue(this.#sure);
    onPress(this.part(".accept-all"), () => this.#acceptSureOnes());
    const downloadList = () => this.saving(this.#downloadList());
    onPress(this.part(".download-list"), () => this.deliver("Download", downloadList, () => this.#unreadCaveat));
    onPress(this.part(".take"), () => this.open(fillText()));
    addEventListener("scrollend", () => this.panel.offsetParent && this.#colours.checked && this.refresh());
  }

  use(model, label) {
    this.model = model;
    this.#unread = 0;
    this.#judged = "";
    for (const answers of this.answers) answers.reset({ label });
    for (const node of this.panel.querySelectorAll(".correcting")) node.hidden = !model.can_correct;
  }

  enter() {
    this.offer(this.fillText());
    this.retry();
  }

  get result() {
    return this.marked.flipped.text;
  }

  get #unreadCaveat() {
    return this.#unread ? "The model has not read all of the text yet, so some changes would be missing." : "";
  }

  get caveat() {
    if (this.#unread) return this.#unreadCaveat;
    const open = this.left.filter((change) => !change.isDoubt).length;
    return open
      ? `${counted(open, "suggestion")} would be left out, as you have not accepted ${open === 1 ? "it" : "them"}.`
      : "";
  }

  get progress() {
    if (!this.model.can_correct) return "This model cannot suggest changes, as its tokens are not whole words";
    const total = this.left.length + this.marked.marks.length;
    const left = this.left.length ? `${this.left.length} of ${counted(total, "change")} left` : "";
    if (this.#unread) return [left, `${Math.floor(100 * (1 - this.#unread))}% read`].filter(Boolean).join(", ");
    const progress = left || (total ? "Every change is decided" : "No changes to suggest");
    return this.#isForeign ? `${progress}. Some of the text is in a language that is not known` : progress;
  }

  get #sureOnes() {
    return this.left.filter((change) => Math.round(100 * change.probability) >= this.#sure.valueAsNumber);
  }

  isLeft(change) {
    return change.accepted === undefined && change.now !== undefined;
  }

  update(delay) {
    const { text, marks } = this.marked;
    if (text !== this.#judged) say(this.part(".verdict"), "");
    this.#judged = text;
    this.partRefusal = null;
    const suggested = this.model.can_correct ? this.#suggestions(2 * delay) : [];
    const kept = [...marks, ...suggested.filter((change) => !marks.some((mark) => overlap(mark, change)))];
    const picked = this.#picked;
    const stays = picked?.marked === this.marked && this.isAt(picked) && !kept.some((each) => overlap(each, picked));
    this.#picked = stays ? picked : null;
    this.spots = [...kept, ...(stays ? [picked] : [])].sort(byStart);
    this.#colour(2 * delay);

    const sure = this.#sureOnes.length;
    say(this.part(".accept-all"), `Accept ${counted(sure, "change")}`);
    this.part(".accept-all").ariaDisabled = !sure;
    this.part(".download-list").ariaDisabled = !kept.length;
    this.part(".legend").hidden = !this.#colours.checked;
  }

  /** `asSent` gives the form in which a part's text is sent. */
  #partsFor(answers, most, asSent = (text) => text) {
    const parts = partsOfText(this.marked.text, most, (text) => answers.isTooMuch(asSent(text)));
    for (const part of parts) this.partRefusal ??= answers.get(asSent(part.text))?.error;
    return parts.filter((part) => part.text.trim());
  }

  #suggestions(delay) {
    const answers = this.#corrections;
    const parts = this.#partsFor(answers, Math.min(charactersWithin(this.model, WORK_A_WORD), MOST_CORRECTED));
    answers.want(parts, delay);
    const unread = parts.filter((part) => !answers.get(part.text)?.changes);
    this.#unread = unread.reduce((share, part) => share + part.text.length / this.marked.text.length, 0);
    this.#isForeign = parts.some((part) => answers.get(part.text)?.notices?.length);
    return parts.flatMap((part) => {
      const { changes = [], doubts = [] } = answers.get(part.text) ?? {};
      return placed([...changes, ...doubts.map((doubt) => ({ ...doubt, isDoubt: true }))], part);
    });
  }

  /** Every word is hidden in turn for this, which is slow. So it is done only for what the user sees. */
  #colour(delay) {
    const answers = this.#surprises;
    const most = Math.min(charactersWithin(this.model, workOfGuess(this.model)), MOST_COLOURED);
    const printed = this.#colours.checked ? this.#partsFor(answers, most, joined) : [];
    const parts = printed.map(joinedPart);
    const wordsOf = (part) => placed(answers.get(part.text)?.words ?? [], part);
    // A word that is unknown without its hyphen may be a compound, so its part is also read as it is printed.
    const mayBeCompound = (word) => !word.known && this.marked.slice(word).includes("\n");
    const readTwice = printed.filter((_, index) => wordsOf(parts[index]).some(mayBeCompound));
    answers.want(
      [...parts, ...readTwice].filter((part) => this.distance(part) <= COLOURED_OFF_SCREEN),
      delay,
    );
    this.#wordAt = new Array(this.marked.text.length);
    const words = [...readTwice.flatMap(wordsOf), ...parts.flatMap(wordsOf).filter((word) => !mayBeCompound(word))];
    for (const word of words) this.#wordAt.fill(word, word.start, word.end);
  }

  /** The least likely of the model's words in a range, which need not be the browser's words. */
  #worstIn({ start, end }) {
    const words = this.#wordAt.slice(start, end).filter(Boolean);
    return words.length ? words.reduce((a, b) => (b.probability < a.probability ? b : a)) : null;
  }

  wordPiece(piece) {
    if (!piece.text.trim()) return piece;
    const word = this.#worstIn(piece);
    return { ...piece, kind: word?.known === false ? "word unknown" : "word", ...(word && surpriseOf(word)) };
  }

  spotPiece(change) {
    const was = this.marked.slice(change).replace(/\r\n?/g, "\n");
    const { now, accepted, isDoubt } = change;
    if (accepted)
      return { kind: "change accepted", runs: ["", now], label: `${now || "nothing"}: accepted for ${was}` };
    if (accepted === false) return { kind: "change rejected", text: was, label: `${was}: kept` };
    const word = this.#worstIn(change);
    const surprise = word && surpriseOf(word);
    if (now === undefined) return { kind: "change", text: was, label: `${was}: to replace`, ...surprise };
    if (isDoubt) return { kind: "change doubt", text: was, label: `${was}: doubtful`, ...surprise };
    const label = `${was} ${now || "nothing"}: suggested change`;
    return { kind: "change suggested", struck: was, runs: ["", now], label, ...surprise };
  }

  showCard(change) {
    this.card.show(change, this.marked.slice(change));
  }

  takeWords(selected) {
    const { text } = this.marked;
    const range = trimmed(text, selected.kind ? selected : wholeWords(text, selected));
    if (!range) return;
    this.#picked = { ...range, alternatives: [], marked: this.marked };
    this.goTo(range.start);
    if (this.#picked) this.card.edit();
  }

  onKey(key) {
    if (!this.current) return false;
    if (key === "a") this.#decide(true);
    else if (key === "r") this.#decide(false);
    else if (key === "e") this.card.edit();
    else return false;
    return true;
  }

  /** Decides about the change whose card is open, and goes on to the next if this one was waiting for that. */
  #decide(accepted, now = proposalOf(this.current)) {
    const change = this.current;
    const probability = change.alternatives.find((each) => each.text === now)?.probability ?? null;
    const changesNothing = now === undefined || now === this.marked.slice(change);
    const decided = changesNothing ? { ...change, accepted: false } : { ...change, now, probability, accepted };
    const marked = decided.now === undefined ? null : this.#withDecisions([decided]);
    const next = this.isLeft(change) && this.nextAmong(this.left.filter((each) => each !== change));
    if (next) this.goTo(next.start, marked);
    else this.closeCard(marked);
  }

  #acceptSureOnes() {
    this.change(this.#withDecisions(this.#sureOnes.map((change) => ({ ...change, accepted: true }))));
  }

  #withDecisions(changes) {
    const { text, marks, file } = this.marked;
    const fields = ["start", "end", "now", "probability", "alternatives", "accepted", "isDoubt"];
    const added = changes.map((change) => Object.fromEntries(fields.map((name) => [name, change[name]])));
    const others = marks.filter((mark) => !added.some((change) => overlap(change, mark)));
    return new MarkedText(text, [...others, ...added].sort(byStart), file);
  }

  async #downloadList() {
    const { text, file } = this.marked;
    const changes = this.spots.filter((change) => change.now !== undefined);
    const offsets = file?.key && changes.map((change) => [...text.slice(0, change.start)].length);
    const inFile = offsets ? await writeDocument(file, [{ text }], offsets) : {};
    download(nameFrom(file, "changes", ".csv"), changeList(text, changes, inFile));
    if (!file || file.checksum === checksumOf(text)) return;
    const saveEdited = () => this.saving(downloadAs(file, "edited", [{ text }]));
    this.notice.show(
      "The list fits the text as you have edited it, and not the file.",
      "Download that text",
      saveEdited,
    );
  }
}
