"""Plain text: a record for each line, or for each paragraph."""

import itertools
import re
from collections.abc import Iterable, Iterator

from maskgan_tf.data.formats import delimited, json_files
from maskgan_tf.data.formats.contents import Contents, Entry, Request
from maskgan_tf.data.text_files import read_lines
from maskgan_tf.errors import UserError

_HEAD_LINES = 1_000
_WRAPPING_WIDTHS = range(30, 141)
_FEWEST_BREAKS = 8


def read(request: Request) -> Contents:
    lines = read_lines(request.path, request.encoding)
    head = list(itertools.islice(lines, _HEAD_LINES))
    if request.format is None:
        _refuse_a_table(request.name, head)
    numbered = enumerate(itertools.chain(head, lines), 1)
    if request.layout == "paragraphs":
        return Contents(_paragraphs(numbered), "text")
    warning = None
    if request.layout is None and looks_wrapped(head):
        warning = (
            "this looks like prose wrapped at a fixed width, and each line is being read as a record. "
            "Add --layout=paragraphs to join the lines of each paragraph."
        )
    return Contents(itertools.starmap(Entry, numbered), "text", warning=warning)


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


def _paragraphs(numbered: Iterable[tuple[int, str]]) -> Iterator[Entry]:
    for is_filled, group in itertools.groupby(numbered, key=lambda pair: bool(pair[1].strip())):
        if is_filled:
            numbers, lines = zip(*group, strict=True)
            yield Entry(numbers[0], " ".join(line.strip() for line in lines))


def _refuse_a_table(name: str, head: list[str]) -> None:
    """Training would learn its keys and labels as prose, and augmenting would rewrite them."""
    filled = [line for line in head if line.strip()]
    if json_files.looks_like_json(filled):
        cause = "this looks like JSON or JSON Lines. Add --format=jsonl"
    elif len(filled) > 1 and sum("\t" in line.strip() for line in filled) >= 0.8 * len(filled):
        cause = (
            "its lines have columns with a tab between them. Add --format=tsv (and, if there is no header row, "
            "the text's column by its number, such as --text_field=2)"
        )
    elif delimited.has_header(head[:200]):
        cause = "this looks like a table with a header row. Add --format=csv"
    else:
        return
    raise UserError(f"{name}: {cause} to read one column, or --format=text to read each line whole.")
