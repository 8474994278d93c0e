// The view of a text, whose words can be clicked, selected, and reached with the arrow keys.

import { element, runNodes } from "./dom.js";
import { sharedEnds } from "./history.js";

/**
 * It shows `pieces`, each with a `start`, an `end` and `text`. One that has a `kind`, which is its class, is a stop for
 * the keys. It may have `runs` in place of its text, text that is `struck` out, a `label`, a `title` and a `heat`.
 *
 * Only the view itself takes the focus. So an answer never takes the focus away, and a drag can start on any letter.
 */
export class Prose {
  #pieces = [];
  #keys = [];
  #nodes = [];
  #cursor = 0;
  #isPressed = false;
  #heldBack = null; // What to show when the mouse is let go, since new nodes would end its selection.

  /** `actions` has activate(piece), select(range) and point(piece). */
  constructor(node, actions) {
    this.node = node;
    this.actions = actions;
    node.addEventListener("keydown", (event) => this.#onKey(event));
    node.addEventListener("mousedown", ({ button }) => (this.#isPressed = button === 0));
    document.addEventListener("mouseup", (event) => this.#isPressed && this.#onRelease(event)); // It may be outside.
    node.addEventListener("dragend", () => this.#letGo());
    node.addEventListener("mouseover", ({ target }) => actions.point(this.#pieceOf(target)));
    // Assistive technology clicks without pressing a button.
    node.addEventListener("click", ({ target, detail }) => detail === 0 && this.#activate(this.#pieceOf(target)));
  }

  /** Replaces only the nodes that differ, which keeps a long text quick. */
  show(pieces) {
    if (this.#isPressed) {
      this.#heldBack = pieces;
      return;
    }
    const keys = pieces.map((each) =>
      [each.kind, each.text, each.runs, each.struck, each.label, each.title].join("\0"),
    );
    const { head, tail } = sharedEnds(this.#keys, keys);
    const old = this.#nodes.slice(head, this.#nodes.length - tail);
    const isAligned = keys.length === this.#keys.length;
    const nodes = pieces.slice(head, pieces.length - tail).map((piece, index) => {
      return isAligned && keys[head + index] === this.#keys[head + index] ? old[index] : nodeOf(piece);
    });
    if (isAligned) {
      for (const [index, node] of nodes.entries()) if (node !== old[index]) old[index].replaceWith(node);
    } else {
      const fragment = new DocumentFragment();
      for (const node of nodes) fragment.append(node);
      for (const node of old) node.remove();
      this.node.insertBefore(fragment, tail ? this.#nodes.at(-tail) : null);
    }
    this.#nodes = [...this.#nodes.slice(0, head), ...nodes, ...this.#nodes.slice(this.#nodes.length - tail)];
    this.#keys = keys;
    this.#pieces = pieces;
    this.moveCursor(this.#cursor);
  }

  /** The word or mark that the keys are at. */
  get current() {
    return this.#pieces[this.#indexAt(this.#cursor)];
  }

  /** The node of the stop at a place in the text, or else of the last one. */
  nodeAt(place) {
    return this.#nodes[this.#indexAt(place)];
  }

  moveCursor(place) {
    this.#cursor = place;
    const id = `${this.node.id}-cursor`;
    const node = this.nodeAt(place);
    const earlier = document.getElementById(id);
    if (node === earlier) return;
    earlier?.removeAttribute("id");
    this.node.removeAttribute("aria-activedescendant");
    if (!node) return;
    node.id = id;
    this.node.setAttribute("aria-activedescendant", id);
  }

  /** The range of the text that is in the window. */
  onScreen() {
    const stops = this.#stops();
    const firstBelow = (line) => {
      let low = 0;
      let high = stops.length - 1;
      while (low < high) {
        const middle = (low + high) >> 1;
        if (this.#nodes[stops[middle]].getBoundingClientRect().bottom > line) high = middle;
        else low = middle + 1;
      }
      return this.#pieces[stops[low]];
    };
    if (!stops.length || !this.node.offsetParent) return { start: this.#cursor, end: this.#cursor };
    return { start: firstBelow(0).start, end: firstBelow(innerHeight).end };
  }

  /** The range of the text that is selected, if any. */
  selected() {
    const selection = getSelection();
    if (selection.isCollapsed || !this.node.contains(selection.anchorNode)) return null;
    const range = selection.getRangeAt(0);
    const start = this.#placeOf(range.startContainer, range.startOffset, "start");
    const end = this.#placeOf(range.endContainer, range.endOffset, "end");
    return start < end ? { start, end } : null;
  }

  /** The place in the text of one `side` of a selection. */
  #placeOf(container, offset, side) {
    if (container === this.node) return this.#pieces[offset]?.start ?? this.#pieces.at(-1).end;
    const index = this.#indexOf(container);
    if (index < 0) return this.#pieces.at(side === "start" ? 0 : -1)[side];
    const piece = this.#pieces[index];
    const before = new Range();
    before.setStart(this.#nodes[index], 0);
    before.setEnd(container, offset);
    const letters = before.toString().length;
    if (letters === 0) return piece.start;
    if (letters === this.#nodes[index].textContent.length) return piece.end;
    return piece.label ? piece[side] : piece.start + letters;
  }

  #stops() {
    return this.#pieces.flatMap((piece, index) => (piece.kind ? [index] : []));
  }

  #indexAt(place) {
    const index = this.#pieces.findIndex((piece) => piece.kind && piece.end > place);
    return index < 0 ? this.#pieces.findLastIndex((piece) => piece.kind) : index;
  }

  #indexOf(descendant) {
    let node = descendant;
    while (node && node.parentNode !== this.node) node = node.parentNode;
    return this.#nodes.indexOf(node);
  }

  #pieceOf(node) {
    return this.#pieces[this.#indexOf(node)];
  }

  #activate(piece) {
    if (!piece?.kind) return;
    this.moveCursor(piece.start);
    this.actions.activate(piece);
  }

  #letGo() {
    this.#isPressed = false;
    if (this.#heldBack) this.show(this.#heldBack);
    this.#heldBack = null;
  }

  #onRelease({ target, detail }) {
    const selected = this.selected();
    const piece = this.#pieceOf(target);
    this.#letGo();
    if (detail > 1) return; // The first click of a double click has done its work.
    if (selected) this.actions.select(selected);
    else this.#activate(piece);
  }

  #onKey(event) {
    if (event.altKey || event.ctrlKey || event.metaKey || event.shiftKey || !this.current) return;
    const stops = this.#stops();
    const at = stops.indexOf(this.#indexAt(this.#cursor));
    const right = this.node.dir === "rtl" ? -1 : 1;
    const moves = {
      ArrowRight: () => stops[at + right],
      ArrowLeft: () => stops[at - right],
      ArrowDown: () => this.#inNextLine(stops.slice(at)),
      ArrowUp: () => this.#inNextLine(stops.slice(0, at + 1).reverse()),
      Home: () => stops[0],
      End: () => stops.at(-1),
    };
    if (event.key === "Enter" || event.key === " ") {
      this.#activate(this.current);
    } else if (event.key in moves) {
      this.moveCursor((this.#pieces[moves[event.key]()] ?? this.current).start);
      this.nodeAt(this.#cursor).scrollIntoView({ block: "nearest" });
      this.actions.point(this.current);
    } else {
      return;
    }
    event.preventDefault();
  }

  /** Of the `stops`, the one in the next line that is most nearly in the column of the first. */
  #inNextLine(stops) {
    const boxOf = (index) => this.#nodes[index].getClientRects()[0];
    const shareLine = (a, b) => Math.abs(boxOf(a).top - boxOf(b).top) < boxOf(a).height / 2;
    const first = stops.findIndex((index) => !shareLine(stops[0], index));
    if (first < 0) return undefined;
    const after = stops.findIndex((index, at) => at > first && !shareLine(stops[first], index));
    const away = (index) => Math.abs(boxOf(index).left - boxOf(stops[0]).left);
    return stops.slice(first, after < 0 ? undefined : after).reduce((a, b) => (away(b) < away(a) ? b : a));
  }
}

function nodeOf({ kind, text, runs, struck, label, title, heat }) {
  if (!kind) return new Text(text.replace(/\r\n?/g, "\n"));
  const node = element("span", { className: kind }, ...(runs ? runNodes(runs) : [text]));
  if (struck) node.prepend(element("del", {}, struck));
  if (label) Object.assign(node, { role: "button", ariaLabel: label });
  if (title) node.title = title;
  if (heat) node.style.setProperty("--heat", `${100 * heat}%`);
  return node;
}
