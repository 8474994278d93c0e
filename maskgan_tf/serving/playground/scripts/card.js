// The card that opens beside a blank or a change: what the two kinds have in common.

import { LEAST_SHOWN, arrowKeysMove, element, percent, runNodes } from "./dom.js";

const MOST_ALTERNATIVES = 6;

export class Card {
  /** Whether its alternatives have yet to come. */
  isWaiting = false;
  #listed = "";

  /** `chooseOwn` takes the words that the user has typed. */
  constructor(node, chooseOwn) {
    this.node = node;
    this.own = this.part(".own input");
    arrowKeysMove(this.part(".alternatives"), "button");
    this.part(".own").addEventListener("submit", (event) => {
      event.preventDefault();
      chooseOwn(this.own.value.trim());
    });
    // After the first click of a double click, or the first stroke of a held key, the card offers something else.
    const stop = (event) => {
      event.stopPropagation();
      event.preventDefault();
    };
    node.addEventListener("click", (event) => event.detail > 1 && event.target.closest("button") && stop(event), true);
    node.addEventListener("keydown", (event) => event.repeat && event.key === "Enter" && stop(event));
  }

  part(selector) {
    return this.node.querySelector(selector);
  }

  /** Goes to what the user is likeliest to want. While the card waits for an answer, that is the card itself. */
  focus() {
    const choices = [...this.node.querySelectorAll('.alternatives [tabindex="0"], [data-first]')];
    (choices.find((choice) => choice.offsetParent) ?? this.node).focus({ preventScroll: true });
  }

  /** Presses the alternative with this number, counted from 1. */
  pick(number) {
    this.part(".alternatives").children[number - 1]?.firstChild.click();
  }

  /** Each has `runs` and a `probability`, and one `isShown` in the text. An unchanged list keeps its buttons. */
  list(alternatives, choose) {
    this.choose = choose;
    const listed = JSON.stringify(alternatives);
    if (listed === this.#listed) return;
    this.#listed = listed;
    const shown = alternatives.filter((each, rank) => rank < MOST_ALTERNATIVES || each.isShown);
    // Figures that are all too small to give, as those of whole sentences are, would say nothing.
    const hasFigures = shown.some((each) => each.probability >= LEAST_SHOWN);
    const first = shown.find((each) => each.isShown) ?? shown[0];
    const rows = shown.map((each, rank) => this.#row(each, rank, each === first, hasFigures));
    this.part(".alternatives").replaceChildren(...rows);
  }

  #row({ runs, probability, isShown }, rank, isFirst, hasFigure) {
    const words = runs.join("");
    const spelt = words.trim() ? runNodes(runs) : [words ? "␣".repeat(words.length) : element("i", {}, "nothing")];
    const button = element(
      "button",
      { className: isShown ? "shown" : "", tabIndex: isFirst ? 0 : -1, onclick: () => this.choose(runs, probability) },
      element("kbd", { ariaHidden: "true" }, rank + 1),
      element("bdi", { className: runs[0].trim() || runs[2]?.trim() ? "partly" : "" }, ...spelt),
      element("span", { className: "percent" }, hasFigure ? percent(probability) : ""),
    );
    button.style.setProperty("--share", `${100 * probability}%`);
    return element("li", {}, button);
  }
}
