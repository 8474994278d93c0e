"""Plain text: a record for each line, or for each paragraph."""

import itertools
import re
from collections.abc import Iterable, Iterator

from maskgan_tf.data.formats import Contents, Entry, TableFile, delimited, json_files
from maskgan_tf.data.text_files import MAX_RECORD_CHARS, head_of, read_lines
from maskgan_tf.errors import UserError

_HEAD_LINES = 1_000
_WRAPPING_WIDTHS = range(30, 141)
_FEWEST_BREAKS = 8
_DOCUMENT_START = re.compile(r"(?i)\s*(<!doctype\s|<html[\s>]|<\?xml\s|\{\\rtf)")
_MARKUP_SHARE = 0.2  # A subtitle has one line of times among three or four.
_MARKUP_LINES = {
    "subtitle times": re.compile(r"[\d:.,]{5,12} --> \d"),
    "the dates and names of a chat or a log": re.compile(r"\W{0,2}\d{1,4}[./-]\d\d?[./-]\d{1,4},?[ T]\d\d?[:.]\d\d"),
    "HTML or XML tags": re.compile(r"</\w+>|<\w[^<>]*/>|<\w+ [\w:-]+=|<\w+>.*</\w+>$"),
    "header lines, as FASTA has": re.compile(r">\w"),
}


def read(file: TableFile) -> Contents:
    lines = read_lines(file.path, file.encoding)
    head = head_of(lines, _HEAD_LINES)
    warnings: list[str] = []
    if file.format is None:
        filled = [line.strip() for line in head if line.strip()]
        _refuse_another_format(file.name, head, filled)
        warnings += _markup_warnings(filled)
    numbered = enumerate(itertools.chain(head, lines), 1)
    if file.layout == "paragraphs":
        line_break = " " if looks_wrapped(head) else "\n"  # Those of verse mean something.
        return Contents(_paragraphs(file.name, numbered, line_break), "text", warnings=tuple(warnings))
    if file.layout is None and looks_wrapped(head):
        warnings.append(
            "this looks like prose wrapped at a fixed width, and each line is being read as a record. "
            "Add --layout=paragraphs to join the lines of each paragraph."
        )
    return Contents(itertools.starmap(Entry, numbered), "text", warnings=tuple(warnings))


def looks_wrapped(lines: list[str]) -> bool:
    """Whether lines end in mid-sentence, just where the next word would not have fitted. Verse ends them sooner."""
    lines = [line.rstrip() for line in lines]
    breaks = [(line, following.split()[0]) for line, following in itertools.pairwise(lines) if line and following]
    if len(breaks) < _FEWEST_BREAKS:
        return False
    lengths = sorted(len(line) for line, _ in breaks)
    width = lengths[int(0.9 * len(lengths))]
    full = sum(len(line) + 1 + len(word) > 0.95 * width for line, word in breaks)
    in_mid_sentence = sum(not re.search(r"[.!?]\W*$", line[-9:]) and not word[0].isupper() for line, word in breaks)
    with_a_sentence_end = sum(bool(re.search(r"\w[.!?]\W* \w", line[:width])) for line, _ in breaks)
    return (
        width in _WRAPPING_WIDTHS
        and full > 0.65 * len(breaks)
        and in_mid_sentence > 0.5 * len(breaks)
        and with_a_sentence_end > 0.05 * len(breaks)
    )


def _paragraphs(name: str, numbered: Iterable[tuple[int, str]], line_break: str) -> Iterator[Entry]:
    for is_filled, group in itertools.groupby(numbered, key=lambda pair: bool(pair[1].strip())):
        if is_filled:
            first, text = next(group)
            text = text.strip()
            for _, line in group:
                text += line_break + line.strip()
                if len(text) > MAX_RECORD_CHARS:
                    raise UserError(
                        f"{name}, line {first}: a paragraph is longer than the limit of {MAX_RECORD_CHARS:,} "
                        "characters. Put empty lines between paragraphs, or use --layout=stream."
                    )
            yield Entry(first, text)


def _markup_warnings(filled: list[str]) -> Iterator[str]:
    cure = "which the model will learn as text. Remove them first, or add --format=text if you mean that."
    for kind, pattern in _MARKUP_LINES.items():
        count = sum(bool(pattern.match(line[:500])) for line in filled)
        if count > _MARKUP_SHARE * len(filled):
            yield f"{count:,} of the first {len(filled):,} lines hold markup ({kind}), {cure}"
    if any(re.match(r"\*\*\* ?START OF .* GUTENBERG", line[:500]) for line in filled):
        yield f"this has Project Gutenberg's header and licence, {cure}"


def _refuse_another_format(name: str, head: list[str], filled: list[str]) -> None:
    """Training would learn its tags, keys and labels as prose, and augmenting would rewrite them."""
    if filled and _DOCUMENT_START.match(filled[0]):
        raise UserError(
            f"{name} is HTML, XML or RTF. Add --format=html or --format=xml, save it as plain text, or add "
            "--format=text to learn its markup."
        )
    if json_files.looks_like_json(filled):
        cause = "this looks like JSON or JSON Lines. Add --format=jsonl"
    elif len(filled) > 1 and sum("\t" in line for line in filled) >= 0.8 * len(filled):
        cause = (
            "its lines have columns with a tab between them. Add --format=tsv (and, if there is no header row, "
            "the text's column by its number, such as --text_field=2)"
        )
    elif delimited.has_header(head[:200]):
        cause = "this looks like a table with a header row. Add --format=csv"
    else:
        return
    raise UserError(f"{name}: {cause} to read one column, or --format=text to read each line whole.")
