// The card of a change that the corrector suggests, or of any word that the user wants to replace.

import { Card } from "./card.js";
import { quoted, say } from "./dom.js";

export class ChangeCard extends Card {
  #describes = "";
  #spaceAfter = ""; // A change that drops a speck takes a space along, which other words in its place need.

  /** `actions` has accept(now) and reject(). With no words, `accept` takes the suggested ones. */
  constructor(node, actions) {
    super(node, (words) => actions.accept(words && words + this.#spaceAfter));
    this.actions = actions;
    this.part(".accept").addEventListener("click", () => actions.accept());
    this.part(".reject").addEventListener("click", actions.reject);
  }

  show(change, was) {
    const { start, now, alternatives, accepted, isDoubt } = change;
    this.#spaceAfter = was.slice(was.trimEnd().length);
    const isBare = now === undefined;
    const undecided = isBare ? "Replace" : isDoubt ? "Doubtful" : "Suggested";
    say(this.part("h2"), accepted === undefined ? undecided : accepted ? "Accepted" : "Rejected");
    say(this.part(".about"), `${accepted ? "was " : isBare ? "" : "for "}${quoted(was.trim())}`);
    const listed = alternatives.map(({ text, probability }) => ({
      runs: ["", text],
      probability,
      isShown: text === now,
    }));
    this.list(listed, (runs) => this.actions.accept(runs[1]));
    this.part(".accept").hidden = isBare || accepted === true;
    this.part(".reject").hidden = isBare || accepted === false;
    this.own.toggleAttribute("data-first", !alternatives.length);
    const described = JSON.stringify([start, was, accepted && now]);
    if (described !== this.#describes) this.own.value = (accepted ? now : was).trim().replace(/\s+/g, " ");
    this.#describes = described;
  }

  /** Goes to the box for the user's own words. */
  edit() {
    this.own.focus({ preventScroll: true });
    this.own.select();
  }
}
