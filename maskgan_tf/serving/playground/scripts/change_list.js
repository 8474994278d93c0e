// The list of changes, as the CSV file that `bin/correct --apply` takes.

import { BOM, checksumOf } from "./files.js";

const HEADER = "file,line,column,was,now,probability,apply,alternatives,context,checksum,id".split(",");
const CONTEXT = 40;

// The rule of `cli/spreadsheet_cells.py`, which takes an apostrophe off only these cells.
const TRUTH =
  "true|false|wahr|falsch|vrai|faux|verdadero|verdadeiro|vero|falso|waar|onwaar|sant|prawda|fałsz|истина|ложь";
const MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*";
const DIGIT_OR_MARK = String.raw`[^\p{L}\p{Nl}\p{No}_]`;
const NUMBER_WITH_LETTERS = String.raw`(?=.*\p{Nd})${DIGIT_OR_MARK}*(?:e|[ap]m?|${MONTH})${DIGIT_OR_MARK}*`;
const NEEDS_GUARD = new RegExp(
  String.raw`^(?:[-=+@'#].*|${DIGIT_OR_MARK}+|${NUMBER_WITH_LETTERS}|${TRUTH}|err:\p{Nd}+|.*\?.*)$`,
  "isu",
);

/**
 * A row for each of the `changes`, which are in order. Only those that are `accepted` are to be applied.
 * For a document, the server gives its `checksum` and each change's line, column and id, as `places`.
 */
export function changeList(text, changes, { checksum = checksumOf(text), places } = {}) {
  const rows = changes.map(({ start, end, now, probability, alternatives, accepted }, index) => {
    const lines = text.slice(0, start).split("\n");
    const [line, column, id] = places?.[index] ?? [lines.length, [...lines.at(-1)].length + 1, ""];
    const was = text.slice(start, end);
    const context = `${text.slice(Math.max(start - CONTEXT, 0), start)}[${was}]${text.slice(end, end + CONTEXT)}`;
    return [
      "",
      line,
      column,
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
      asText(id),
    ];
  });
  return BOM + [HEADER, ...rows].map((row) => `${row.map(asCell).join(",")}\r\n`).join("");
}

/** The apostrophe stops a spreadsheet from reading a formula, a number, a date, an error or a truth value. */
const asText = (text) => (NEEDS_GUARD.test(text) ? `'${text}` : text);

const asCell = (value) => (/[",\r\n]/.test(value) ? `"${value.replaceAll('"', '""')}"` : value);
