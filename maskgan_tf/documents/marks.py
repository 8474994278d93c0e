"""Editors' marks for lost text, in plain text.

leiden    ca[..]    pris[on..]    [.3-5]    [- ca. 5 -]    [---]        ca[rd]
eebo      h••ds     h•…           〈◊〉       〈…〉                         h[an]ds
"""

import unicodedata

import regex

from maskgan_tf.documents.building import PassageBuilder
from maskgan_tf.documents.passage import Gap, Passage
from maskgan_tf.text import markers

_MARKER = f"(?P<marker>{markers.DEFAULT_MARKER})"
_DASHES = r"[-–—](?: ?[-–—])*+"
_ABOUT = r"(?<!\pL)(?P<about>ca?\.? ?|± ?)"
_COUNT = r"(?P<fewest>[1-9]\d{0,2})(?: ?[-–] ?(?P<most>[1-9]\d{0,2}))?"
_SIZE = rf"(?:{_ABOUT}(?:{_COUNT}|\?)|\.(?:{_COUNT}|\?))"
_LEIDEN_GAP = regex.compile(
    rf"(?:{_DASHES}|\.\.+) ?(?:{_SIZE}|{_COUNT}|\?) ?(?:{_DASHES}|\.\.+)|{_SIZE}"
    r"|(?P<dashes>[-–—](?: ?[-–—])++|—)|…|(?P<dots>\.(?: ?\.)*+)"
)
_LEIDEN = regex.compile(
    rf"{_MARKER}|\[(?P<inside>[^\[\]\n]{{0,200}})\]|(?P<unread>\+{{2,}}|(?<=\pL)\+(?=\pL))"
    r"|[\[\]⟦⟧⟨⟩\u0323]|(?<=\pL)\(|(?<=\pL\(\pL{1,20})\)|(?P<dotted>[\u1e00-\u1eff])"
)
_DASHES_OF_A_LINE = 6
_EEBO = regex.compile(
    rf"{_MARKER}|(?P<bullet>(?<=(?:^|\n)[ \t]{{0,20}})•(?=\s))|(?P<letters>[•●□]++)(?P<more>…)?|(?P<words>◊)|[∣¦]"
    r"|[\u2329\u3008\u27e8<](?:(?P<words>◊++)|(?P<span>…))[\u232a\u3009\u27e9>]"
    r"|[\u2329\u3008\u27e8](?P<other>[^\u2329\u3008\u27e8\u232a\u3009\u27e9\n]{1,60})[\u232a\u3009\u27e9]"
)


def about(count: int) -> tuple[int, int]:
    """The range that an editor's estimate stands for.

    >>> about(3), about(20)
    ((2, 4), (15, 25))
    """
    spread = max(count // 4, 1)
    return max(count - spread, 1), count + spread


def read_leiden(source: str) -> Passage:
    """The text without brackets and underdots. A fill takes the place of a gap's dots or dashes.

    >>> passage = read_leiden("the pris[on..] ṣaid [.3-5]")
    >>> passage.text, [(gap.fewest, gap.most) for gap in passage.gaps]
    ('the prison• said •', [(2, 2), (3, 5)])
    """
    builder = PassageBuilder(source)
    unread: list[str] = []
    _add_leiden(builder, 0, len(source), unread)
    notices = [f"{mark} is not a mark that can be read, so it stays as it is." for mark in dict.fromkeys(unread)]
    return builder.passage(Passage, unwritable=None, notices=notices)


def read_eebo(source: str) -> Passage:
    """
    >>> passage = read_eebo("• h••ds of 〈◊〉")
    >>> passage.text, [gap.unit for gap in passage.gaps]
    (' h•ds of •', ['letters', 'words'])
    """
    builder = PassageBuilder(source)
    done = 0
    for match in _EEBO.finditer(source):
        builder.copy(done, match.start())
        done = match.end()
        size: tuple[str | None, int, int | None] = (None, 0, None)
        if letters := match["letters"]:
            size = ("letters", len(letters), None if match["more"] else len(letters))
        elif match["words"] or match["span"]:
            size = ("words", 1, 4) if match["span"] else ("words", len(match["words"]), len(match["words"]))
        elif not match["other"]:  # Such as 〈1 page missing〉.
            builder.copy(match.start(), match.end() if match["marker"] else 0)
            continue
        builder.gap(match.start(), match.end(), Gap(0, *size, lambda probability: ("[", "]")))
    builder.copy(done, len(source))
    return builder.passage(Passage, unwritable=None)


def notation_in(text: str) -> str | None:
    """The name of a notation whose marks the text has, if any.

    >>> notation_in("ca[..]"), notation_in("• An item [sic]")
    ('leiden', None)
    """
    if regex.search(r"<gap\b", text):
        return "tei"
    if regex.search(r"\pL[•●]|[•●]\pL|[•●]{2}|□|◊|[\u2329\u3008]…", text):  # A bullet on its own is not a gap.
        return "eebo"
    return "leiden" if "[" in text and read_leiden(text).gaps else None


def _add_leiden(builder: PassageBuilder, start: int, end: int, unread: list[str]) -> None:
    for match in _LEIDEN.finditer(builder.source, start, end):
        builder.copy(start, match.start())
        start = match.end()
        if match["inside"] is not None:
            _add_bracketed(builder, match, unread)
        elif match["dotted"]:
            bare = unicodedata.normalize("NFD", match[0]).replace("\u0323", "")
            builder.put(unicodedata.normalize("NFC", bare), *match.span())
        elif match["marker"] or match["unread"]:
            builder.copy(*match.span())
            unread += match.captures("unread")
    builder.copy(start, end)


def _add_bracketed(builder: PassageBuilder, bracketed: regex.Match, unread: list[str]) -> None:
    """What stands between two brackets: gaps, and letters that the editor has restored."""
    source = builder.source
    start, end = bracketed.span("inside")
    restored = _LEIDEN_GAP.sub(" ", bracketed["inside"])
    if not restored.strip():  # The spaces in [ - - - ] part no words.
        start, end = regex.compile(r"\S.*\S|\S|$").search(source, start, end).span()
    if regex.search(r"[\d+]|(?<!\pL)[-–—?]", restored) or start == end:
        unread.append(bracketed[0])
        builder.gap(bracketed.start(), bracketed.end(), Gap(0, None))
        return
    for mark in _LEIDEN_GAP.finditer(source, start, end):
        _add_leiden(builder, start, mark.start(), unread)
        start = mark.end()
        first, stop = mark.span() if restored.strip() else bracketed.span("inside")
        builder.gap(first, stop, _leiden_gap(mark, bracketed))
        if not restored.strip():
            return
    _add_leiden(builder, start, end, unread)


def _leiden_gap(mark: regex.Match, bracketed: regex.Match) -> Gap:
    if mark["dots"]:
        return Gap(0, "letters", mark["dots"].count("."), mark["dots"].count("."))
    if mark["fewest"]:
        fewest = int(mark["fewest"])
        is_estimate = mark["about"] and not mark["most"]
        return Gap(0, "letters", *(about(fewest) if is_estimate else sorted([fewest, int(mark["most"] or fewest)])))
    touching = bracketed.string[max(bracketed.start() - 1, 0) : bracketed.end() + 1]
    is_line = len((mark["dashes"] or "").replace(" ", "")) >= _DASHES_OF_A_LINE and not regex.search(r"\pL", touching)
    return Gap(0, None if is_line else "letters")
