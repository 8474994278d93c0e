// Opening and downloading text files.

import { isDocument, readDocument, writeDocument } from "./documents.js";
import { element, quoted } from "./dom.js";
import { MarkedText } from "./marked_text.js";

export const BOM = "\ufeff";
const MOST_BYTES = 200_000;
const DOWNLOAD_MS = 60_000;

/** The file as a `MarkedText`. Throws an error with a sentence if it is not a text that the page can take. */
export async function readText(file) {
  if (isDocument(file)) {
    const { text, key } = await readDocument(file);
    return new MarkedText(text, [], { name: file.name, key, checksum: checksumOf(text) });
  }
  const name = quoted(file.name);
  if (file.size > MOST_BYTES) {
    throw new Error(`${name} is larger than ${MOST_BYTES / 1000} kB. Open a part of it, or use the command line.`);
  }
  const notText = new Error(`${name} is not plain text in UTF-8. Save it as that, and open it again.`);
  let whole;
  try {
    whole = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(await file.arrayBuffer());
  } catch {
    throw notText;
  }
  if (whole.includes("\0")) throw notText;
  const hasBom = whole.startsWith(BOM);
  const text = whole.slice(hasBom ? 1 : 0);
  if (!text.trim()) throw new Error(`${name} is empty.`);
  return new MarkedText(text, [], { name: file.name, hasBom, checksum: checksumOf(text) });
}

export function download(name, text) {
  const href = URL.createObjectURL(new Blob([text], { type: "application/octet-stream" }));
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), DOWNLOAD_MS);
}

/** Downloads the text of the `runs` in the form of the file that it came from. Throws an error if that cannot be. */
export async function downloadAs(file, word, runs) {
  const text = (file?.hasBom ? BOM : "") + runs.map((run) => run.text).join("");
  download(nameFrom(file, word), file?.key ? (await writeDocument(file, runs)).bytes : text);
}

/** The name of what is made from a file: `sonnet.txt` gives `sonnet-filled.txt`. */
export function nameFrom(file, word, extension = null) {
  const [, stem, own = ".txt"] = (file?.name ?? "text").match(/^(.+?)(\.\w+)?$/s);
  return `${stem}-${word}${extension ?? own}`;
}

/** The CRC-32 of the text in UTF-8, as a list of changes has it. */
export function checksumOf(text) {
  let crc = ~0;
  for (const byte of new TextEncoder().encode(text)) {
    crc ^= byte;
    for (let bit = 0; bit < 8; bit++) crc = (crc >>> 1) ^ (crc & 1 ? 0xedb88320 : 0);
  }
  return `c${(~crc >>> 0).toString(16).padStart(8, "0")}`;
}
