// The Write and Variants tabs each have a form, and answer it with a list of texts. This is what they share.

import { copyWith } from "./clipboard.js";
import { Notice, element, onPress, quoted, runNodes, say, setText, showsValue } from "./dom.js";
import { download } from "./files.js";
import { keepField, load, save } from "./storage.js";
import { directionOf } from "./words.js";

export const TEXTS = 5;

/**
 * The texts stay until the user asks for new ones, and they remember which model and label they are from.
 *
 * A tab supplies `async ask(signal)`. That gives `texts`, each as runs of given and new words in turn, and a `note`.
 */
export class ResultsTab {
  #controller = null;
  #isWaitingForServer = false;

  constructor(panel, fileName, openInFill) {
    this.panel = panel;
    this.openInFill = openInFill;
    this.results = load(panel.id);
    this.failure = new Notice(this.part(".notice"));
    this.textarea = this.part("textarea");
    this.textarea.addEventListener("input", () => setText(this.textarea, this.textarea.value));
    const form = this.part("form");
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      this.send();
    });
    form.addEventListener(
      "keydown",
      (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && this.send(),
    );
    onPress(this.part(".copy"), () => copyWith(this.part(".copy"), this.#allTexts()));
    onPress(this.part(".download"), () => download(fileName, `${this.#allTexts()}\n`));
    this.#showTexts();
  }

  part(selector) {
    return this.panel.querySelector(selector);
  }

  /** Restores the form. A tab sets the defaults that suit its first model before this. */
  keepForm() {
    for (const field of this.panel.querySelectorAll("form :is(input, textarea)")) keepField(field);
    for (const slider of this.panel.querySelectorAll("[type=range]")) showsValue(slider);
    setText(this.textarea, this.textarea.value);
  }

  use(model, label) {
    this.model = model;
    this.label = label;
    this.#showAge();
  }

  /** Sends the request that a stopped server did not answer, if there is one. */
  retry() {
    if (this.#isWaitingForServer) this.send();
  }

  /** Whether the tab has yet to be asked for anything. */
  get isUnused() {
    return !this.results && !this.#controller;
  }

  async send() {
    this.#controller?.abort();
    this.#controller = new AbortController();
    const { signal } = this.#controller;
    const origin = { name: this.model.name, fingerprint: this.model.fingerprint, label: this.label };
    this.#isWaitingForServer = false;
    this.failure.show("");
    this.part(".texts").ariaBusy = true;
    say(this.part(".note"), "Waiting for the model…");
    const { error, ...answer } = await this.ask(signal).catch((refusal) => ({ error: refusal }));
    if (signal.aborted) return;
    this.part(".texts").ariaBusy = false;
    if (error) {
      say(this.part(".note"), this.results?.note ?? "");
      this.#isWaitingForServer = error.status === 0;
      this.failure.show(error.message, "Try again", "status" in error ? () => this.send() : null);
      return;
    }
    if (!answer.texts.length && this.results?.texts.length) {
      say(this.part(".note"), `${answer.note} The texts below are the earlier ones.`);
      return;
    }
    this.results = { ...answer, ...origin };
    save(this.panel.id, this.results);
    this.#showTexts();
    this.#showAge();
  }

  /** A text a line, or with an empty line between them if they have several. */
  #allTexts() {
    const texts = this.results.texts.map((runs) => runs.join("").trim());
    return texts.join(texts.some((text) => text.includes("\n")) ? "\n\n" : "\n");
  }

  #showTexts() {
    const { texts = [], note = "" } = this.results ?? {};
    const list = this.part(".texts");
    if (list.contains(document.activeElement)) this.panel.focus({ preventScroll: true });
    list.replaceChildren(...texts.map((runs) => this.#item(runs)));
    say(this.part(".note"), note);
    for (const selector of [".copy", ".download"]) this.part(selector).hidden = !texts.length;
  }

  #item(runs) {
    const text = runs.join("");
    const copy = element("button", { className: "quiet", onclick: () => copyWith(copy, text) }, "Copy");
    const edit = element("button", { className: "quiet", onclick: () => this.openInFill(text) }, "Open in Fill");
    return element("li", {}, element("p", { dir: directionOf(text) }, ...runNodes(runs)), copy, edit);
  }

  #showAge() {
    const { texts, name, fingerprint, label } = this.results ?? {};
    let sentence = "";
    if (texts?.length && fingerprint !== this.model.fingerprint) {
      const which = name === this.model.name ? "an earlier" : "the";
      sentence = `These are old: they come from ${which} model ${quoted(name)}.`;
    } else if (texts?.length && label !== this.label) {
      sentence = `These are old: they were made ${label ? `for the label ${quoted(label)}` : "with no label"}.`;
    }
    say(this.part(".old"), sentence);
    this.part(".texts").classList.toggle("is-old", Boolean(sentence));
  }
}
