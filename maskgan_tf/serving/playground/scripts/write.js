// The Write tab: new texts, from a beginning or from nothing.

import { call } from "./api.js";
import { byId, counted } from "./dom.js";
import { ResultsTab, TEXTS } from "./results.js";

const FIRST_WORDS = 25;
const FIRST_LETTERS = 100;

export class WriteTab extends ResultsTab {
  constructor(model, openInFill) {
    super(byId("write"), "written.txt", openInFill);
    const length = Math.min(model.window, model.unit === "words" ? FIRST_WORDS : FIRST_LETTERS);
    byId("length").max = Math.max(100, 4 * length);
    byId("length").value = length;
    this.keepForm();
  }

  enter() {
    if (this.isUnused) this.send();
  }

  async ask(signal) {
    const prompt = this.textarea.value;
    const request = {
      count: TEXTS,
      prompt,
      length: byId("length").valueAsNumber,
      temperature: byId("temperature").valueAsNumber,
      ban: wordsIn(byId("ban")),
      label: this.label,
    };
    const { texts, notices = [] } = await call("v1/sample", request, signal);
    const distinct = [...new Set(texts)].filter((text) => text.trim() !== prompt.trim());
    const runsOf = (text) => (text.startsWith(prompt) ? [prompt, text.slice(prompt.length)] : ["", text]);
    return { texts: distinct.map(runsOf), note: [...notices, noteOn(distinct.length, texts.length)].join(" ").trim() };
  }
}

const wordsIn = (field) => field.value.split(/[\s,，]+/).filter(Boolean);

function noteOn(distinct, written) {
  if (distinct === written) return "";
  if (!distinct) return "The model takes that to be a whole text, and adds nothing. Leave its last words or mark out.";
  return `The model wrote only ${counted(distinct, "different text")}. A higher temperature gives more.`;
}
