// Documents and tables. The server reads their text, and writes the user's changes back into them.

import { call } from "./api.js";
import { quoted } from "./dom.js";
import { load, save } from "./storage.js";

const SUFFIX = /\.(md|markdown|x?html?|hocr|xml|tei|alto|srt|vtt|csv|tsv|json|jsonl|ndjson)$/i;
const MOST_BYTES = 3_000_000;
const MOST_KEPT = 2; // One for Fill, and one for Proofread.

// The files that were opened, in Base64, by their keys. A text holds only its key, as it is saved at every change.
const contents = new Map(load("documents") ?? []);

export const isDocument = (file) => SUFFIX.test(file.name);

/** The file's `text`, and the `key` by which it is kept. */
export async function readDocument(file) {
  if (file.size > MOST_BYTES) {
    throw new Error(`${quoted(file.name)} is larger than ${MOST_BYTES / 1e6} MB. Use the command line.`);
  }
  const bytes = new Uint8Array(await file.arrayBuffer());
  const content = btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""));
  const { text } = await call("v1/documents/read", { name: file.name, content });
  const key = `${file.name} ${bytes.reduce((hash, byte) => (Math.imul(hash, 31) + byte) | 0, 0)}`;
  contents.delete(key);
  contents.set(key, content);
  save("documents", [...contents].slice(-MOST_KEPT));
  return { text, key };
}

/** The `bytes` of the file with the text of the `runs`, its `checksum`, and the `places` in it of some `offsets`. */
export async function writeDocument({ name, key }, runs, offsets = []) {
  if (!contents.has(key)) {
    throw new Error(`The browser no longer has ${quoted(name)}. Open it again, and then Undo brings your work back.`);
  }
  const written = await call("v1/documents/write", { name, content: contents.get(key), runs, offsets });
  return { ...written, bytes: Uint8Array.from(atob(written.content), (character) => character.charCodeAt(0)) };
}
