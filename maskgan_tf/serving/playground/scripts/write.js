// The Write tab: new texts, from a beginning or from nothing.

import { Refusal, call } from "./api.js";
import { byId, counted, setSlider } from "./dom.js";
import { ResultsTab, TEXTS } from "./results.js";

const MOST_LENGTH = 100;

export class WriteTab extends ResultsTab {
  #temperature = byId("temperature");
  #isOwn = byId("own-temperature");

  constructor(model, openInFill) {
    super(byId("write"), "written.txt", openInFill);
    byId("length").max = Math.max(MOST_LENGTH, 2 * model.window);
    byId("length").value = model.window;
    this.keepForm();
    this.#isOwn.addEventListener("input", () => this.#showOwnTemperature());
    this.#temperature.addEventListener("input", () => this.#isOwn.checked && this.#isOwn.click());
  }

  use(model, label) {
    super.use(model, label);
    this.#showOwnTemperature();
  }

  enter() {
    if (this.isUnused) this.send();
  }

  #showOwnTemperature() {
    if (this.#isOwn.checked) setSlider(this.#temperature, this.model.temperature);
  }

  /** With no temperature, the server gives whole texts that differ. With one, it gives whatever it draws. */
  async ask(signal) {
    const prompt = this.textarea.value;
    const request = {
      count: TEXTS,
      prompt,
      length: byId("length").valueAsNumber,
      min_length: byId("min-length").valueAsNumber,
      temperature: this.#isOwn.checked ? undefined : this.#temperature.valueAsNumber,
      include: listIn(byId("include")),
      ban: listIn(byId("ban")),
      label: this.label,
    };
    const { texts, notices = [] } = await call("v1/sample", request, signal).catch((error) => {
      throw new Refusal(this.#inOwnWords(error.message), error.status);
    });
    const distinct = [...new Set(texts)].filter((text) => text.trim() !== prompt.trim());
    const runsOf = (text) => (text.startsWith(prompt) ? [prompt, text.slice(prompt.length)] : ["", text]);
    const note = [...notices, noteOn(distinct.length, texts.length)].join(" ").trim();
    return { texts: distinct.map(runsOf), note: this.#inOwnWords(note) };
  }

  /** The server names an option as a flag or as a field of its API. This names it as the form does. */
  #inOwnWords(sentence) {
    const names = {
      length: `“Most ${this.model.unit}”`,
      min_length: `“Fewest ${this.model.unit}”`,
      include: "“Words to include”",
      ban: "“Words to leave out”",
      temperature: "temperature of your own",
      prompt: "beginning",
    };
    const option = new RegExp(`(?:--|\`)(${Object.keys(names).join("|")})\\b\`?(?:=(\\d+))?`, "g");
    return sentence.replace(option, (_, name, value) => (value ? `${names[name]} (${value})` : names[name]));
  }
}

const listIn = (field) =>
  field.value
    .split(/[,，]/)
    .map((each) => each.trim())
    .filter(Boolean);

function noteOn(distinct, written) {
  if (distinct === written) return "";
  if (!distinct) return "The model takes that to be a whole text, and adds nothing. Use its own temperature for more.";
  return `The model wrote only ${counted(distinct, "different text")}. A higher temperature gives more.`;
}
