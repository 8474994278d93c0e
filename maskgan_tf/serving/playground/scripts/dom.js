// Small parts of the page that the tabs share. Text only ever enters the page as text nodes.

import { directionOf } from "./words.js";

export const TYPING_PAUSE_MS = 150;
const LONG_TEXT = 280;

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
}

/** Shows `nodes`, which spell `text`, in large type. */
export function showProse(container, text, nodes) {
  const fragment = new DocumentFragment();
  for (const node of nodes) fragment.append(node);
  container.dir = directionOf(text);
  container.classList.toggle("long", text.length > LONG_TEXT);
  container.replaceChildren(fragment);
}

export function percent(share) {
  if (share > 0 && share < 0.001) return "<0.1%";
  return `${(100 * share).toFixed(share < 0.0995 ? 1 : 0)}%`;
}

/** The chosen label, or undefined for none. */
export const chosenLabel = () => byId("label").value || undefined;

/** Makes `button` copy what `getText` gives, and say that it did. */
export function copies(button, getText) {
  const caption = button.textContent;
  button.addEventListener("click", async () => {
    if (button.ariaDisabled === "true") return;
    button.textContent = (await copy(getText())) ? "Copied" : "Could not copy";
    setTimeout(() => (button.textContent = caption), 1500);
  });
  return button;
}

async function copy(text) {
  try {
    await navigator.clipboard.writeText(text);
    return true;
  } catch {
    // A page that comes from another machine over plain HTTP has no navigator.clipboard.
    const supply = (event) => {
      event.clipboardData.setData("text/plain", text);
      event.preventDefault();
    };
    document.addEventListener("copy", supply);
    const copied = document.execCommand("copy");
    document.removeEventListener("copy", supply);
    return copied;
  }
}

/** Arrow keys move among the items, of which the last one used is the container's only stop for Tab. */
export function arrowKeysMove(container, selector) {
  const items = () => [...container.querySelectorAll(selector)];
  container.addEventListener("focusin", ({ target }) => {
    if (!target.matches(selector)) return;
    for (const item of container.querySelectorAll('[tabindex="0"]')) item.tabIndex = -1;
    target.tabIndex = 0;
  });
  container.addEventListener("keydown", (event) => {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    const all = items();
    const at = all.indexOf(event.target);
    const right = container.dir === "rtl" ? -1 : 1;
    const places = {
      ArrowRight: at + right,
      ArrowLeft: at - right,
      ArrowDown: at + 1,
      ArrowUp: at - 1,
      Home: 0,
      End: all.length - 1,
    };
    if (!(event.key in places)) return;
    event.preventDefault();
    all.at(places[event.key] % all.length)?.focus();
  });
}
