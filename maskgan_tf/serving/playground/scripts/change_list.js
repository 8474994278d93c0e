// The list of changes, as the CSV file that `bin/correct --apply` takes.

import { BOM, checksumOf } from "./files.js";

const HEADER = ["file", "line", "column", "was", "now", "probability", "apply", "alternatives", "context", "checksum"];
const CONTEXT = 40;

/** A row for each of the `changes`, which are in order. Only those that are `accepted` are to be applied. */
export function changeList(text, changes) {
  const checksum = checksumOf(text);
  const rows = changes.map(({ start, end, now, probability, alternatives, accepted }) => {
    const lines = text.slice(0, start).split("\n");
    const was = text.slice(start, end);
    const context = `${text.slice(Math.max(start - CONTEXT, 0), start)}[${was}]${text.slice(end, end + CONTEXT)}`;
    return [
      "",
      lines.length,
      [...lines.at(-1)].length + 1,
      asText(was),
      asText(now),
      probability?.toFixed(3) ?? "",
      accepted ? "yes" : "no",
      asText(
        alternatives
          .map((each) => `${each.text} (${each.probability.toFixed(2)})`)
          .join(" | ")
          .trim(),
      ),
      asText(context.replace(/\s+/g, " ").trim()),
      checksum,
    ];
  });
  return BOM + [HEADER, ...rows].map((row) => `${row.map(asCell).join(",")}\r\n`).join("");
}

/** The apostrophe stops a spreadsheet from reading a formula, a number, a date, an error or a truth value. */
const asText = (text) => (/^[-=+@'#\p{Nd}]|^(?:\P{L}+|true|false)$/iu.test(text) ? `'${text}` : text);

const asCell = (value) => (/[",\r\n]/.test(value) ? `"${value.replaceAll('"', '""')}"` : value);
