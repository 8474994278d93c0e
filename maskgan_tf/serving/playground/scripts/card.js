// The card of one blank: its alternatives, and its length or letters.

import { arrowKeysMove, byId, element, percent, say } from "./dom.js";
import { directionOf, isInsideWord, markerOfLength, markerOfLetters, shapeOf } from "./words.js";

const HUES = [85, 230, 320, 150, 25, 280];
const MOST_ALTERNATIVES = 6;

export function colour(node, number) {
  node.style.setProperty("--hue", HUES[(number - 1) % HUES.length]);
}

export class Card {
  #answer;
  #marker;

  /** `actions` has fix(words), reopen(), putBack() and reshape(marker). `unit` is what the model's blanks count. */
  constructor(unit, actions) {
    this.node = byId("card").content.firstElementChild.cloneNode(true);
    this.actions = actions;
    this.fields = Object.fromEntries([...this.node.querySelectorAll("input")].map((input) => [input.name, input]));
    this.hasWords = unit === "words";
    for (const node of this.node.querySelectorAll("[data-unit]")) node.textContent = unit;
    this.#part("summary").textContent = this.hasWords ? "Length or letters" : "Length";
    this.#part(".letters").hidden = !this.hasWords;
    this.#part(".put-back").addEventListener("click", actions.putBack);
    this.#part(".reopen").addEventListener("click", () => {
      actions.reopen();
      this.focus();
    });
    this.#part("details").addEventListener("input", ({ target }) => this.#reshape(target));
    arrowKeysMove(this.#part(".alternatives"), "button");
  }

  /** `answer` has the blank's `fill` and `alternatives`, once the server has given them. */
  show(draft, blank, number, answer, error) {
    colour(this.node, number);
    this.node.ariaLabel = `Blank ${number}`;
    this.#part(".number").textContent = number;
    this.#part(".about").replaceChildren(...describe(blank));
    this.#part(".put-back").textContent = blank.original ? "Put back" : "Remove";
    this.#part(".chosen").hidden = !blank.isFixed;
    this.#part(".chosen bdi").textContent = blank.isFixed ? draft.slice(blank) : "";
    this.#part(".alternatives").hidden = blank.isFixed;
    this.#part(".alternatives").dir = directionOf(draft.text);
    this.#part("details").hidden = blank.isFixed || (this.hasWords && isInsideWord(draft.text, blank));
    say(this.#part(".error"), error);
    if (blank.marker !== this.#marker) this.#showShape(blank.marker);
    if (answer !== this.#answer) this.#showAlternatives(answer);
  }

  focus() {
    const choices = ['.alternatives [tabindex="0"]', ".reopen", ".put-back"].map((selector) => this.#part(selector));
    choices.find((choice) => choice?.offsetParent).focus();
  }

  #part(selector) {
    return this.node.querySelector(selector);
  }

  #showShape(marker) {
    this.#marker = marker;
    for (const [name, value] of Object.entries(shapeOf(marker))) this.fields[name].value = value;
  }

  #showAlternatives(answer) {
    this.#answer = answer;
    const list = this.#part(".alternatives");
    const hadFocus = list.contains(document.activeElement);
    const alternatives = answer?.alternatives.slice(0, MOST_ALTERNATIVES) ?? [];
    list.replaceChildren(...alternatives.map((each, rank) => this.#row(each, rank, each.text === answer.fill)));
    if (hadFocus) this.focus();
  }

  #row({ text, probability }, rank, isShown) {
    const button = element(
      "button",
      { className: isShown ? "shown" : "", tabIndex: rank ? -1 : 0 },
      element("bdi", {}, text.trim() ? text : "␣".repeat(text.length)),
      element("span", { className: "percent", dir: "ltr" }, percent(probability)),
    );
    button.style.setProperty("--share", `${100 * probability}%`);
    button.addEventListener("click", () => {
      this.actions.fix(text);
      this.focus();
    });
    return element("li", {}, button);
  }

  /** A blank has a length in words or some known letters, never both: the field just edited decides. */
  #reshape(edited) {
    const { fewest, most, starts, ends, letters } = this.fields;
    try {
      if (edited === fewest || edited === most) {
        if (!edited.value) return;
        if (Number(fewest.value) > Number(most.value)) (edited === most ? fewest : most).value = edited.value;
        for (const field of [starts, ends, letters]) field.value = "";
        this.#marker = markerOfLength(Number(fewest.value), Number(most.value));
      } else {
        for (const field of [fewest, most]) field.value = 1;
        this.#marker = markerOfLetters(starts.value.trim(), ends.value.trim(), Number(letters.value));
      }
    } catch (error) {
      if (!(error instanceof RangeError)) throw error;
      say(this.#part(".error"), error.message);
      return;
    }
    this.actions.reshape(this.#marker);
  }
}

function describe(blank) {
  if (blank.isFixed) return ["Your choice"];
  return blank.original ? ["was ", element("bdi", {}, blank.original)] : ["Choose one to keep it"];
}
