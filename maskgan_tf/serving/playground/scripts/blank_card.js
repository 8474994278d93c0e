// The card of a blank: its alternatives, and its length or letters.

import { Card } from "./card.js";
import { quoted, say } from "./dom.js";
import { SENTENCE_BLANK, isSentence, markerOf, patternOf, problemOfShape, runsOfWord, shapeOf } from "./markers.js";

export class BlankCard extends Card {
  #shown = null; // The arguments of `show`.
  #fieldsFor = ""; // The blank, and the source, that the fields describe.
  #mistake = ""; // What is wrong with the fields. The blank keeps its last shape meanwhile.

  /** `actions` has choose(runs), reopen(source), reshape(source), putBack(), remove() and next(). */
  constructor(node, actions) {
    super(node, (words) => words && actions.choose(runsOfWord(this.#shown.blank.source, words)));
    this.actions = actions;
    this.fields = Object.fromEntries([...node.querySelectorAll("details input")].map((input) => [input.name, input]));
    this.part(".reopen").addEventListener("click", () => actions.reopen(this.#shown.blank.source));
    this.part(".keep").addEventListener("click", () => actions.choose([this.#shown.blank.source]));
    this.part(".put-back").addEventListener("click", actions.putBack);
    this.part(".remove").addEventListener("click", actions.remove);
    this.part(".onward").addEventListener("click", actions.next);
    this.part("details").addEventListener("input", ({ target }) => this.#reshape(target));
  }

  /** `answer` has `alternatives` or a `problem`, once it has come. `left` counts the open blanks. */
  show(shown) {
    this.#shown = shown;
    const { blank, answer, number, total, left, model } = shown;
    const isChosen = Boolean(blank.runs);
    const pattern = patternOf(blank.source);
    this.#showShape(blank);
    say(this.part("h2"), `Blank ${number} of ${total}`);
    say(this.part(".about"), blank.original ? `was ${quoted(blank.original)}` : "");
    say(this.part(".error"), this.#mistake || (answer?.problem ?? ""));
    this.list(this.#mistake ? [] : (answer?.alternatives ?? []), this.actions.choose);
    this.isWaiting = !isChosen && !answer && !this.#mistake;
    this.part(".waiting").hidden = !this.isWaiting;
    this.part(".chosen").hidden = !isChosen;
    say(this.part(".chosen bdi"), blank.runs?.join("") ?? "");
    this.part(".own").hidden = isChosen;
    this.part(".onward").hidden = !isChosen;
    say(this.part(".onward"), left ? "Next blank" : "Done");
    this.part(".keep").hidden = isChosen || Boolean(blank.original);
    this.part(".reopen").hidden = !isChosen;
    this.part(".put-back").hidden = !blank.original;
    // Without its gap, `th___t` would be a word that nobody wrote.
    this.part(".remove").hidden = isChosen || Boolean(blank.original) || (pattern !== null && blank.source[0] !== "<");
    // The fields can hold neither a choice of words nor an editor's brackets.
    this.part("details").hidden = isChosen || /\||\[[_＿]/.test(blank.source);
    say(this.part("summary"), model.unit === "words" ? "Length or letters" : "Length");
    this.part(".letters").hidden = model.unit !== "words";
    this.part(".sentence").hidden = !model.writes_sentences;
  }

  #showShape({ start, source, runs }) {
    const described = `${start} ${runs ? "" : source}`;
    if (described === this.#fieldsFor) return;
    this.#fieldsFor = described;
    this.#mistake = "";
    this.own.value = "";
    for (const [name, value] of Object.entries(shapeOf(source))) this.fields[name].value = value;
    this.fields.sentence.checked = isSentence(source);
  }

  /** A blank is a sentence, or has a length, or has some known letters. The field just edited decides which. */
  #reshape(edited) {
    const { fewest, most, starts, ends, letters, sentence } = this.fields;
    const isLength = edited === fewest || edited === most;
    if (edited !== sentence) sentence.checked = false;
    if (isLength || edited === sentence) for (const field of [starts, ends, letters]) field.value = "";
    if (!isLength) for (const field of [fewest, most]) field.value = 1;
    // Only this way round: the 1 of a 12 that is being typed as the most must not lower the fewest.
    if (edited === fewest && fewest.valueAsNumber > most.valueAsNumber) most.value = fewest.value;
    const shape = {
      fewest: fewest.valueAsNumber,
      most: most.valueAsNumber,
      starts: starts.value.trim(),
      ends: ends.value.trim(),
      letters: letters.value && letters.valueAsNumber,
    };
    this.#mistake = problemOfShape(shape, this.#shown.model.unit);
    if (this.#mistake) {
      this.show(this.#shown);
      return;
    }
    const source = sentence.checked ? SENTENCE_BLANK : markerOf(shape);
    this.#fieldsFor = `${this.#shown.blank.start} ${source}`;
    this.actions.reshape(source);
  }
}

/** Why a blank has no fill, if the server found no word for it. */
export function nothingFits(source) {
  if (patternOf(source)?.includes("|")) return "The model knows none of these words. You can type your own.";
  const { starts, ends, letters } = shapeOf(source);
  const spelt = (text) => quoted(text.replace(/\??\*/g, "…"));
  const demands = [starts && `starts with ${spelt(starts)}`, ends && `ends with ${spelt(ends)}`];
  const all = new Intl.ListFormat("en-GB").format([...demands, letters && `has ${letters} letters`].filter(Boolean));
  return `No word that the model knows ${all || "fits here"}. You can type your own.`;
}
