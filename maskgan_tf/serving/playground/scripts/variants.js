// The Variants tab: a text said again, with a few words changed.

import { TOO_MUCH_WORK, call } from "./api.js";
import { byId, counted, onPress, say, setText, unknownSentence } from "./dom.js";
import { charactersWithin, partsOfText, workOfGuess } from "./parts.js";
import { ResultsTab, TEXTS } from "./results.js";
import { cut, isShort } from "./words.js";

const MOST_CHARACTERS = 1000;
const GUESSES_A_WORD = 3;

export class VariantsTab extends ResultsTab {
  #offered = "";
  #replaced = ""; // The text that was in the box before the one from Fill.
  #undo = this.part(".undo");

  constructor(fillText, openInFill) {
    super(byId("variants"), "variants.txt", openInFill);
    this.fillText = fillText;
    this.keepForm();
    onPress(this.part(".take"), () => this.#take());
    onPress(this.#undo, () => this.#swap());
    this.panel.addEventListener("keydown", (event) => {
      const undoes = (event.ctrlKey || event.metaKey) && event.code === "KeyZ" && !event.shiftKey;
      if (!undoes || this.#undo.hidden || this.textarea.value !== this.#offered) return;
      event.preventDefault();
      this.#swap();
    });
  }

  /** Starts with the Fill tab's text, if the user has done nothing here yet. */
  enter() {
    if (!this.isUnused || this.textarea.value !== this.#offered) return;
    this.#take();
    if (this.#offered.trim() && isShort(this.#offered)) this.send();
  }

  #take() {
    const earlier = this.textarea.value;
    const isOwn = earlier.trim() && earlier !== this.#offered;
    this.#offered = this.fillText().typed;
    if (isOwn && earlier !== this.#offered) {
      this.#replaced = earlier;
      this.#undo.hidden = false;
      say(this.#undo, "Undo");
    }
    this.#put(this.#offered);
  }

  #swap() {
    const text = this.#replaced;
    this.#replaced = this.textarea.value;
    say(this.#undo, this.#undo.textContent === "Undo" ? "Redo" : "Undo");
    this.#put(text);
  }

  #put(text) {
    setText(this.textarea, text);
    this.textarea.dispatchEvent(new Event("input"));
  }

  /** A long text is varied part by part, and each variant is put together from one variant of every part. */
  async ask(signal) {
    const text = this.textarea.value;
    if (!text.trim()) throw new Error("Type a text first.");
    const options = { variants: TEXTS, share: byId("share").valueAsNumber / 100, label: this.label };
    const most = Math.min(charactersWithin(this.model, GUESSES_A_WORD * workOfGuess(this.model)), MOST_CHARACTERS);
    const parts = await variantsOfParts(text, most, options, signal);
    const count = Math.max(...parts.map((part) => part.variants.length));
    const texts = Array.from({ length: count }, (_, index) =>
      parts.flatMap(({ input, variants }) => changedRuns(variants[index % variants.length] ?? input, input)),
    );
    const found = `The model found ${count ? counted(count, "good variant") : "no good variants"}.`;
    const advice = count < TEXTS ? `${found} A longer text, or more words to change, gives it more room.` : "";
    const warning = await strangeness(text.slice(0, most).toWellFormed(), signal).catch(() => "");
    return { texts, note: warning || advice };
  }
}

/** A sentence that names the words that the model does not know, if they are most of the text. */
async function strangeness(text, signal) {
  const withoutBlanks = text.replace(/[_＿<[]/g, " ");
  const [{ unknown }] = (await call("v1/fill", { texts: [withoutBlanks] }, signal)).results;
  const longestFirst = unknown.toSorted((a, b) => b.length - a.length);
  const known = longestFirst.reduce((rest, word) => rest.replaceAll(word, ""), text);
  const letters = (some) => some.replace(/\P{L}/gu, "").length;
  if (letters(known) >= letters(text) / 2) return "";
  return `${unknownSentence(unknown)} That is most of the text, so it cannot make good variants of it.`;
}

/** The server's result for each part of the text. */
async function variantsOfParts(text, most, options, signal) {
  const results = [];
  for (const part of partsOfText(text, most, () => false)) {
    try {
      const [result] = (await call("v1/augment", { texts: [part.text], ...options }, signal)).results;
      if (result.error) throw new Error(result.error);
      results.push(result);
    } catch (error) {
      const canBeCut = partsOfText(part.text, 0, () => false).length > 1;
      if (error.status !== TOO_MUCH_WORK || !canBeCut) throw error;
      results.push(...(await variantsOfParts(part.text, part.text.length - 1, options, signal)));
    }
  }
  return results;
}

/** An even number of runs. The changed words are those outside the longest sequence that the two texts share. */
function changedRuns(variant, source) {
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
  const runs = [""];
  let j = 0;
  for (const [i, { text }] of ours.entries()) {
    while (j < theirs.length && text !== theirs[j].text && shared[i][j + 1] > shared[i + 1][j]) j++;
    const isKept = text === theirs[j]?.text;
    if (isKept) j++;
    if (isKept || !text.trim()) runs[runs.length - 1] += text;
    else runs.push(text, "");
  }
  return [...runs, ""];
}
