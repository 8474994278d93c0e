// Small parts of the page that the tabs share. Text only ever enters the page as text nodes.

import { directionOf } from "./words.js";

export const LEAST_SHOWN = 0.001; // The least probability that is given as a figure.
const MOST_UNKNOWN_NAMED = 8;

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

/** Leaves an unchanged message alone, so that a screen reader does not repeat it. */
export function say(node, message) {
  if (node.textContent !== message) node.textContent = message;
}

export function setText(textarea, text) {
  if (textarea.value !== text) textarea.value = text;
  textarea.dir = directionOf(text);
  textarea.rows = Math.max(text.split("\n").length, 2); // For browsers that do not fit the box to its text.
}

/** Given and supplied text, which take turns in `runs`. */
export function runNodes(runs) {
  return runs.map((run, index) => (index % 2 && run ? element("mark", {}, run) : run));
}

export function percent(share) {
  if (share > 0 && share < LEAST_SHOWN) return "<0.1%";
  if (share > 0.99) return ">99%";
  return `${(100 * share).toFixed(share < 0.0995 ? 1 : 0)}%`;
}

export const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

/** In quotation marks, and apart from the direction of the sentence around it. */
export const quoted = (text) => `“\u2068${text}\u2069”`;

export function unknownSentence(unknown) {
  const words = unknown.filter((word) => !/^\p{P}+$/u.test(word));
  if (!words.length) return "";
  const named = words.slice(0, MOST_UNKNOWN_NAMED).map(quoted);
  const others = words.length - named.length;
  return `The model does not know ${named.join(", ")}${others ? ` and ${others} more` : ""}.`;
}

/** A button that cannot be used stays able to hold the focus, so this checks `aria-disabled`. */
export function onPress(button, action) {
  button.addEventListener("click", () => button.ariaDisabled === "true" || action());
}

/** Keeps the slider's value in the `<output>` beside it. */
export function showsValue(slider) {
  slider.addEventListener("input", () => setSlider(slider, slider.value));
  setSlider(slider, slider.value);
}

export function setSlider(slider, value) {
  slider.value = value;
  slider.parentElement.querySelector("output").value = value;
}

/** A sentence, with a button if something can be done about it. */
export class Notice {
  #action = null;
  #again = null;

  constructor(node) {
    this.node = node;
    this.sentence = element("span");
    this.button = element("button", { type: "button", hidden: true, onclick: () => this.#action() });
    node.append(this.sentence, this.button);
  }

  /** A `source` that is a function gives the sentence anew at each `refresh`, until it gives none. */
  show(source, caption = "", action = null) {
    const sentence = typeof source === "function" ? source() : source;
    this.#again = sentence ? () => this.show(source, caption, action) : null;
    const hasButton = Boolean(sentence && action);
    if (!hasButton && this.button === document.activeElement) this.node.closest("[tabindex]")?.focus();
    say(this.sentence, sentence);
    say(this.button, caption);
    this.button.hidden = !hasButton;
    this.#action = action;
  }

  refresh() {
    this.#again?.();
  }
}

/** Arrow keys move among the items, of which the last one used is the container's only stop for Tab. */
export function arrowKeysMove(container, selector) {
  container.addEventListener("focusin", ({ target }) => {
    if (!target.matches(selector)) return;
    for (const item of container.querySelectorAll('[tabindex="0"]')) item.tabIndex = -1;
    target.tabIndex = 0;
  });
  container.addEventListener("keydown", (event) => {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    const all = [...container.querySelectorAll(selector)];
    const at = all.indexOf(event.target);
    const places = { ArrowRight: at + 1, ArrowLeft: at - 1, ArrowDown: at + 1, ArrowUp: at - 1, Home: 0, End: -1 };
    if (!(event.key in places)) return;
    event.preventDefault();
    all.at(places[event.key] % all.length)?.focus();
  });
}
