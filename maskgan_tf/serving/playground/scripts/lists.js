// The Write and Variants tabs, which each answer with a list of texts.

import { Latest } from "./api.js";
import { byId, chosenLabel, copies, element, say, setText } from "./dom.js";
import { cut, directionOf } from "./words.js";

const TEXTS = 5;
const FIRST_WORDS = 25;
const FIRST_LETTERS = 100;

/** Sends a form by its button, by Ctrl+Enter and when a slider is let go. Its sliders show their values. */
function listenToForm(form, send) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    send();
  });
  form.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) send();
  });
  const textarea = form.querySelector("textarea");
  textarea.addEventListener("input", () => setText(textarea, textarea.value));
  for (const slider of form.querySelectorAll("[type=range]")) {
    const showValue = () => (slider.parentElement.querySelector("output").value = slider.value);
    slider.addEventListener("input", showValue);
    slider.addEventListener("change", send);
    showValue();
  }
}

function item(text, nodes, openInFill) {
  const copy = copies(element("button", { className: "quiet" }, "Copy"), () => text);
  const edit = element("button", { className: "quiet", onclick: () => openInFill(text) }, "Edit");
  return element("li", {}, element("p", { dir: directionOf(text) }, ...nodes), copy, edit);
}

export class WriteTab {
  #latest = new Latest(
    byId("written"),
    ({ texts }, { prompt }) => this.#show(texts, prompt, ""),
    (error) => this.#show([], "", error),
  );

  constructor(model, openInFill) {
    this.openInFill = openInFill;
    byId("write").querySelector("[data-unit]").textContent = model.unit;
    const length = Math.min(model.window, model.unit === "words" ? FIRST_WORDS : FIRST_LETTERS);
    byId("length").max = Math.max(100, 4 * length);
    byId("length").value = length;
    listenToForm(byId("write").querySelector("form"), () => this.refresh());
  }

  enter() {
    if (!byId("written").children.length) this.refresh();
  }

  refresh() {
    this.#latest.ask("v1/sample", {
      count: TEXTS,
      prompt: byId("prompt").value,
      length: byId("length").valueAsNumber,
      temperature: byId("temperature").valueAsNumber,
      label: chosenLabel(),
    });
  }

  #show(texts, prompt, error) {
    const items = texts.map((text) => {
      const given = text.startsWith(prompt) ? prompt : "";
      return item(text, [element("span", { className: "given" }, given), text.slice(given.length)], this.openInFill);
    });
    byId("written").replaceChildren(...items);
    say(byId("write-error"), error);
  }
}

export class VariantsTab {
  #offered = "";
  #latest = new Latest(
    byId("varied"),
    ({ results: [result] }) => this.#show(result),
    (error) => this.#show({ variants: [], error }),
  );

  constructor(openInFill) {
    this.openInFill = openInFill;
    listenToForm(byId("variants").querySelector("form"), () => this.refresh());
  }

  /** Takes the Fill tab's text, unless the user has typed another here. */
  enter(text) {
    if (byId("source").value === this.#offered) {
      this.#offered = text;
      setText(byId("source"), text);
    }
    if (byId("source").value.trim()) this.refresh();
  }

  refresh() {
    const text = byId("source").value;
    if (!text.trim()) {
      this.#latest.cancel();
      this.#show({ variants: [], error: "Type a text first." });
      return;
    }
    const share = byId("share").valueAsNumber / 100;
    this.#latest.ask("v1/augment", { texts: [text], variants: TEXTS, share, label: chosenLabel() });
  }

  #show({ input, variants, error }) {
    byId("varied").replaceChildren(...variants.map((text) => item(text, marked(text, input), this.openInFill)));
    say(byId("variants-error"), error ?? "");
    const isShort = !error && variants.length < TEXTS;
    const note = `The model found ${variants.length || "no"} good variant${variants.length === 1 ? "" : "s"}.`;
    say(byId("variants-note"), isShort ? `${note} A longer text, or more words to change, gives it more room.` : "");
  }
}

/** The variant, with a mark on each word that is not in the longest sequence that it shares with its source. */
function marked(variant, source) {
  const ours = cut(variant);
  const theirs = cut(source);
  // shared[i][j]: the length of that sequence from our piece i and their piece j on.
  const shared = Array.from({ length: ours.length + 1 }, () => new Uint16Array(theirs.length + 1));
  for (let i = ours.length - 1; i >= 0; i--) {
    for (let j = theirs.length - 1; j >= 0; j--) {
      const isSame = ours[i].text === theirs[j].text;
      shared[i][j] = isSame ? shared[i + 1][j + 1] + 1 : Math.max(shared[i + 1][j], shared[i][j + 1]);
    }
  }
  let j = 0;
  return ours.map(({ text }, i) => {
    while (j < theirs.length && text !== theirs[j].text && shared[i][j + 1] > shared[i + 1][j]) j++;
    if (text !== theirs[j]?.text) return text.trim() ? element("mark", {}, text) : text;
    j++;
    return text;
  });
}
