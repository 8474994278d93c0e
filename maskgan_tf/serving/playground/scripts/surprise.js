// The Surprise tab: a text coloured by how little the model expected each word.

import { Latest } from "./api.js";
import { TYPING_PAUSE_MS, arrowKeysMove, byId, chosenLabel, element, percent, say, setText, showProse } from "./dom.js";

// Colour starts at a probability of 1 in 4, and is full at 1 in 4,096.
const COOL_BITS = 2;
const HOT_BITS = 12;

export class SurpriseTab {
  #offered = "";
  #textarea = byId("judged");
  #latest = new Latest(
    byId("coloured"),
    ({ results: [result] }) => this.#show(result),
    (error) => this.#show({ input: "", words: [], error }),
  );

  constructor() {
    this.#textarea.addEventListener("input", () => this.refresh(2 * TYPING_PAUSE_MS));
    arrowKeysMove(byId("coloured"), ".word");
    for (const type of ["focusin", "mouseover"]) {
      byId("coloured").addEventListener(type, ({ target }) => target.title && say(byId("verdict"), target.title));
    }
  }

  /** Takes the Fill tab's text, unless the user has typed another here. */
  enter(text) {
    if (this.#textarea.value === this.#offered) {
      this.#offered = text;
      this.#textarea.value = text;
    }
    this.refresh();
  }

  refresh(delay = 0) {
    const text = this.#textarea.value;
    setText(this.#textarea, text);
    this.#latest.ask("v1/surprise", { texts: [text], label: chosenLabel() }, delay);
  }

  #show({ input, words, error }) {
    const characters = [...input]; // The server counts code points, and a string's own offsets do not.
    const nodes = [];
    let at = 0;
    for (const word of words) {
      nodes.push(characters.slice(at, word.start).join(""));
      nodes.push(wordNode(characters.slice(word.start, word.end).join(""), word, nodes.length === 1));
      at = word.end;
    }
    nodes.push(characters.slice(at).join(""));
    showProse(byId("coloured"), input, nodes);
    say(byId("surprise-error"), error ?? "");
    const dotted = words.some((word) => !word.known) ? " The model does not know the dotted ones." : "";
    say(byId("verdict"), words.length ? `Point at a word to see its probability.${dotted}` : "");
  }
}

function wordNode(text, { probability, known }, isFirst) {
  const node = element("span", { className: "word", tabIndex: isFirst ? 0 : -1 }, text);
  const name = `“\u2068${text}\u2069”`;
  if (!known) {
    node.classList.add("unknown");
    node.title = `The model does not know ${name}.`;
    return node;
  }
  const heat = (-Math.log2(probability) - COOL_BITS) / (HOT_BITS - COOL_BITS);
  node.style.setProperty("--heat", `${100 * Math.min(Math.max(heat, 0), 1)}%`);
  const isRare = probability > 0 && probability < 0.01;
  const odds = Number((1 / probability).toPrecision(2)).toLocaleString("en");
  node.title = `The model gives ${name} a chance of ${isRare ? `1 in ${odds}` : percent(probability)} here.`;
  return node;
}
