// The card of a change that the corrector suggests, or of any word that the user wants to replace.

import { Card } from "./card.js";
import { quoted, say } from "./dom.js";
import { inLinesOf, inOneLine } from "./words.js";

export class ChangeCard extends Card {
  #describes = "";
  #was = "";

  /** `actions` has accept(now) and reject(). With no words, `accept` takes the suggested ones. */
  constructor(node, actions) {
    super(node, (words) => actions.accept(inLinesOf(this.#was, words)));
    this.actions = actions;
    this.part(".accept").addEventListener("click", () => actions.accept());
    this.part(".reject").addEventListener("click", actions.reject);
  }

  show(change, was) {
    const { start, now, alternatives, accepted, isDoubt } = change;
    this.#was = was;
    const proposal = proposalOf(change);
    const isBare = now === undefined;
    const undecided = isBare ? "Replace" : isDoubt ? "Doubtful" : "Suggested";
    say(this.part("h2"), accepted === undefined ? undecided : accepted ? "Accepted" : isDoubt ? "Kept" : "Rejected");
    say(this.part(".about"), `${accepted ? "was " : isBare || isDoubt ? "" : "for "}${quoted(was.trim())}`);
    const listed = alternatives.map(({ text, probability }) => ({
      runs: ["", text],
      probability,
      isShown: text === (accepted ? now : proposal),
    }));
    this.list(listed, (runs) => this.actions.accept(runs[1]));
    this.part(".accept").hidden = proposal === undefined || accepted === true;
    this.part(".reject").hidden = isBare || accepted === false;
    say(this.part(".reject span"), isDoubt ? "Keep the word" : "Reject");
    this.part(".reject").classList.toggle("primary", Boolean(isDoubt && !accepted));
    this.own.toggleAttribute("data-first", !alternatives.length);
    const described = JSON.stringify([start, was, accepted && now]);
    if (described !== this.#describes) this.own.value = inOneLine(accepted ? now : was);
    this.#describes = described;
  }

  /** At a word that is only in doubt, Enter keeps it. */
  focus() {
    const keep = this.part(".reject.primary:not([hidden])");
    if (keep) keep.focus({ preventScroll: true });
    else super.focus();
  }

  /** Goes to the box for the user's own words. */
  edit() {
    this.own.focus({ preventScroll: true });
    this.own.select();
  }
}

/** What Accept gives, if anything. That is never a guess at a doubtful word, nor own words that were rejected. */
export function proposalOf({ now, alternatives, accepted, isDoubt }) {
  if (accepted) return now;
  if (isDoubt) return undefined;
  return accepted === undefined ? now : (alternatives.find((each) => each.text === now) ?? alternatives[0])?.text;
}
