"""Plain text and cells, which may hold tags, code and escapes; and subtitles, whose cues are such text."""

import html
from collections.abc import Iterator

import regex

from maskgan_tf.documents.building import ENTITY, PassageBuilder, escape_markup
from maskgan_tf.documents.passage import CONTROL_CHARACTERS, FIXED, PROTECTED, Passage
from maskgan_tf.errors import UserError
from maskgan_tf.text import markers, prose

_ATTRIBUTES = r"(?:\s[^<>]{0,1000})?"
_MARKUP = regex.compile(
    "(?s)"
    + "|".join(
        (
            rf"(?=<)(?:{markers.DEFAULT_MARKER})|\b[A-Z]:\\\S*",  # These only look like markup.
            r"(?P<code>```(?:(?!```).)*+```|`[^`\n]{1,200}`"
            rf"|<(?P<name>(?i:code|pre|script|style))\b{_ATTRIBUTES}>(?:(?!</?(?P=name)).)*+</(?P=name)>)",
            rf"(?P<space></?(?i:br|p|div|li|t[dhr]|h\d|img){_ATTRIBUTES}/?>|\\[nNrth])",
            rf"(?P<tag></?[A-Za-z][\w:.-]*+{_ATTRIBUTES}/?>|<[?!][A-Za-z][^<>]{{0,1000}}>|<!--(?:(?!<!--|-->).)*+-->"
            r"|<\d[\d:.]{5,11}>|\{(?:\\|[A-Za-z]:)[^{}]{0,200}\}"  # Those of subtitles.
            r"|\[/?(?:[bisu]|url|img|color|size|quote|code)(?:=[^\[\]]{0,200})?\])",
            rf"(?P<entity>{ENTITY})",
            r"(?P<escape>\\u[\da-fA-F]{4}|\\x[\da-fA-F]{2})",
        )
    )
)
_LINE = regex.compile(r"([^\r\n]*)(?:\r\n?|\n|$)")
_TIMING = regex.compile(r"\s*-?\d[\d:.,]*\s*-->")
_NOT_IN_A_CUE = regex.compile(rf"{CONTROL_CHARACTERS.pattern}|[<>{{}}\\]")
_MOST_JOINED_CHARACTERS = 300


def read(source: str) -> Passage:
    """The text without its tags.

    >>> passage = read("He was <u>not</u> in {place}.")
    >>> passage.text, passage.spans(PROTECTED)
    ('He was not in {place}.', [(14, 21)])
    """
    builder = PassageBuilder(source)
    _add(builder, 0, len(source))
    return builder.passage(Passage, unwritable=None, keeps_lines=False)


def read_subtitles(source: str) -> list[Passage]:
    """SRT or WebVTT. Cues are read together until one ends a sentence."""
    is_webvtt = source.lstrip().startswith("WEBVTT")
    fields = {"escape": escape_markup} if is_webvtt else {"unwritable": _NOT_IN_A_CUE}
    passages = []
    builder = PassageBuilder(source)
    for cue in _cues(source, is_webvtt):
        for start, end in cue:
            builder.line_break(start)
            _add(builder, start, end)
        if prose.ends_sentence(read(source[slice(*cue[-1])]).text) or builder.length > _MOST_JOINED_CHARACTERS:
            passages.append(builder.passage(Passage, **fields))
            builder = PassageBuilder(source)
    return [each for each in (*passages, builder.passage(Passage, **fields)) if each.text.strip()]


def _cues(source: str, is_webvtt: bool) -> Iterator[list[tuple[int, int]]]:
    """The spans of the lines of text of each cue that has some."""
    lines = [line.span(1) for line in _LINE.finditer(source)]
    is_timing = [bool(_TIMING.match(source, start, end)) for start, end in lines]
    if source.strip() and not (is_webvtt or any(is_timing)):
        raise UserError("line 1: these are no subtitles, as no line has times such as 00:00:01,000 --> 00:00:02,000.")
    cue: list[tuple[int, int]] | None = None
    for number, (start, end) in enumerate(lines):
        line = source[start:end].strip()
        if "-->" in line and cue is None and not is_timing[number] and not is_webvtt:
            raise UserError(f"line {number + 1}: write a cue's times as 00:00:01,000 --> 00:00:02,000.")
        is_next_number = line.isdecimal() and any(is_timing[number + 1 : number + 2])
        if is_timing[number] or is_next_number or not line:
            if cue:
                yield cue
            cue = [] if is_timing[number] else None
        elif cue is not None:
            cue.append((start, end))


def _add(builder: PassageBuilder, start: int, end: int) -> None:
    for match in _MARKUP.finditer(builder.source, start, end):
        builder.copy(start, match.start())
        start = match.end()
        if match["space"]:
            builder.put(" ", match.start(), match.end(), FIXED)
        elif match["entity"] and (text := html.unescape(match[0])) != match[0]:
            builder.put(text, match.start(), match.end(), FIXED)
        elif match["code"] or match["escape"] or match["entity"]:
            builder.copy(match.start(), match.end(), FIXED | PROTECTED)
        elif not match["tag"]:
            builder.copy(*match.span())
    builder.copy(start, end)
