"""Markdown, as pulldown-cmark parses it. Code, HTML blocks, front matter, images and addresses are not prose."""

import bisect
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyromark
import regex
from pyromark import Options

from maskgan_tf.documents.building import PassageBuilder
from maskgan_tf.documents.passage import FIXED, PROTECTED, SETTLED, Edit, Passage, rewritten
from maskgan_tf.documents.trees import MAX_DEPTH, line_at, too_deep, without_markers

_OPTIONS = (
    Options.ENABLE_TABLES
    | Options.ENABLE_FOOTNOTES
    | Options.ENABLE_STRIKETHROUGH
    | Options.ENABLE_TASKLISTS
    | Options.ENABLE_HEADING_ATTRIBUTES
    | Options.ENABLE_YAML_STYLE_METADATA_BLOCKS
    | Options.ENABLE_PLUSES_DELIMITED_METADATA_BLOCKS
    | Options.ENABLE_MATH
    | Options.ENABLE_GFM
)
_INLINE = ("Emphasis", "Strong", "Strikethrough", "Link", "Image")
_NOT_READ = ("CodeBlock", "HtmlBlock", "MetadataBlock", "Image")
_CODE = ("Code", "InlineMath", "DisplayMath")
# The text of these links is their address, or names their definition.
_LINK_FLAGS = {"Autolink": FIXED | PROTECTED, "Email": FIXED | PROTECTED, "Shortcut": FIXED, "Collapsed": FIXED}
_CODE_TAG = regex.compile(r"(?i)<(/?)(?:code|kbd|samp|var|tt|su[bp])\b")
_SPECIAL = regex.compile(r"[\\`*_\[\]<>&|~$#{]")


@dataclass
class _MarkdownPassage(Passage):
    block: tuple[int, int] = (0, 0)  # The lines of the source that it lies in.

    def keeps_form(self, edits: Sequence[Edit]) -> bool:
        """Whether `*` opens emphasis, or a line a list, depends on the characters beside it, so this parses again."""
        if not edits:
            return True
        start, end = self.block
        before = self.source[start:end]
        after = rewritten(
            before, (Edit(each.start - start, each.end - start, each.text) for each in self.patches(edits))
        )
        return super().keeps_form(edits) and _markup(before) == _markup(after)


def read(source: str) -> list[Passage]:
    """A passage for each paragraph, heading, list item and cell.

    >>> [passage.text for passage in read("# A *title*\\n\\nRun `make`, or [read on](more.md).\\n\\n    code")]
    ['A title', 'Run `make`, or read on.']
    """
    passages: list[Passage] = []
    builder = PassageBuilder(source)
    around: list[tuple[str, int]] = []  # What is open, each with the flags of the text in it.
    in_code_tag = False
    done = 0
    for kind, value, start, end in _events(source):
        flags = (around[-1][1] if around else 0) | PROTECTED * in_code_tag
        is_read = not any(name in _NOT_READ for name, _ in around)
        if kind in ("Start", "End"):
            name, details = _name_and_value(value)
            if kind == "End":
                around.pop()
            elif len(around) == MAX_DEPTH:
                raise too_deep(line_at(source, start))
            else:
                link_flags = _LINK_FLAGS.get(str(details["link_type"]), 0) if name == "Link" else 0
                around.append((name, flags & ~PROTECTED | link_flags | SETTLED * bool(link_flags)))
            if name == "Image":
                builder.space(start, start, FIXED)
            elif name not in _INLINE and builder.length:
                passages.append(_passage(builder))
                builder = PassageBuilder(source)
                in_code_tag = False
        elif not is_read:
            continue
        elif kind == "Text":
            is_escaped = start > done and source[start - 1] == "\\"
            _add_text(builder, value, start, end, flags, is_escaped)
        elif kind in _CODE:
            builder.put(" ".join(source[start:end].split()), start, end, FIXED | PROTECTED)
        elif kind in ("SoftBreak", "HardBreak") or (kind == "InlineHtml" and value.lower().startswith("<br")):
            builder.line_break(start)
        elif kind == "InlineHtml" and (tag := _CODE_TAG.match(value)):
            in_code_tag = not tag[1]
        done = start if kind == "Start" else end
    return passages


def _add_text(builder: PassageBuilder, text: str, start: int, end: int, flags: int, is_escaped: bool) -> None:
    if len(text) != end - start:  # An entity.
        builder.put(text, start, end, flags | FIXED)
    elif is_escaped:
        builder.put(text[0], start - 1, start + 1, flags | FIXED)
        builder.copy(start + 1, end, flags)
    else:
        builder.copy(start, end, flags)


def _passage(builder: PassageBuilder) -> Passage:
    passage = builder.passage(_MarkdownPassage, escape=lambda text: _SPECIAL.sub(r"\\\g<0>", text))
    source = passage.source
    start = regex.search(r"(?r)[^\r\n]*\Z", source, endpos=passage.starts[0]).start()
    passage.block = (start, regex.match(r"[^\r\n]*", source, pos=passage.ends[-1]).end())
    return passage


def _events(source: str) -> Iterator[tuple[str, Any, int, int]]:
    """Each event's kind and value, and where it starts and ends, in characters."""
    parsed = _as_parsed(source)
    # The parser counts bytes. These are the ends of the characters that take several, and the bytes beyond one so far.
    wide = [(match.end(), len(match[0].encode()) - 1) for match in regex.finditer(r"[^\x00-\x7f]", parsed)]
    extra = [0, *itertools.accumulate(more for _, more in wide)]
    byte_ends = [end + more for (end, _), more in zip(wide, extra[1:], strict=True)]
    for event, span in pyromark.events_with_range(parsed, options=_OPTIONS):
        start, end = (at - extra[bisect.bisect_right(byte_ends, at)] for at in (span["start"], span["end"]))
        yield *_name_and_value(event), start, end


def _as_parsed(source: str) -> str:
    """It has the same length. The parser does not take a lone carriage return for a line's end."""
    return regex.sub(r"\r(?!\n)", "\n", without_markers(source))


def _name_and_value(event: Any) -> tuple[str, Any]:
    return next(iter(event.items())) if isinstance(event, dict) else (event, None)


def _markup(lines: str) -> list[object]:
    """All but the text. The lines may be a part of a list, and so be indented."""
    parsed = regex.sub(r"(?m)^[ \t]+", "", _as_parsed(lines))
    return [event for event in pyromark.events(parsed, options=_OPTIONS) if _name_and_value(event)[0] != "Text"]
