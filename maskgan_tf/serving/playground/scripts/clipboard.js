// Copying.

const SAID_MS = 1500;

/** Copies the text, and says on `button` whether that worked. */
export async function copyWith(button, text) {
  button.dataset.caption ??= button.textContent;
  button.textContent = (await copy(text)) ? "Copied" : "Could not copy";
  setTimeout(() => (button.textContent = button.dataset.caption), SAID_MS);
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
