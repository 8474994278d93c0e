"""HTML for notebooks. Whatever a text holds, it shows as text."""

import re
from collections.abc import Iterable, Sequence

MOST_ROWS = 50

_SHORT = 70
_CELL = "text-align: left; white-space: pre-wrap"


def text(plain: str) -> str:
    """A notebook would also typeset what stands between dollar signs, unless each has an element of its own."""
    escaped = re.sub("[&<>\"'\ud800-\udfff]", lambda match: f"&#{ord(match[0])};", plain)
    return re.sub(r"[$\\]", r"<span>\g<0></span>", escaped)


def marked(plain: str, spans: Iterable[tuple[int, int, str]]) -> str:
    """The text with some HTML in place of each of its spans, which are in order."""
    parts = []
    done = 0
    for start, end, html in spans:
        parts += [text(plain[done:start]), html]
        done = end
    return f'<span style="white-space: pre-wrap">{"".join(parts)}{text(plain[done:])}</span>'


def table(header: Sequence[str], rows: Sequence[Sequence[str]], total: int = 0) -> str:
    """The cells are HTML already. `total` is the number of rows, if not all are given."""
    lines = ["".join(f'<th style="{_CELL}">{name}</th>' for name in header)]
    lines += ["".join(f'<td style="{_CELL}">{cell}</td>' for cell in row) for row in rows]
    more = f"<p>The first {len(rows):,} of {total:,} rows are shown.</p>" if total > len(rows) else ""
    return f"<table>{''.join(f'<tr>{line}</tr>' for line in lines)}</table>{more}"


def percentage(probability: float | None) -> str:
    """Never 0% or 100%, as neither is ever certain."""
    if probability is None:
        return ""
    if probability < 0.001:
        return "<0.1%"
    if probability > 0.99:
        return ">99%"
    return f"{probability:.1%}" if probability < 0.0995 else f"{probability:.0%}"


def shortened(plain: str) -> str:
    return repr(plain if len(plain) <= _SHORT else plain[: _SHORT - 1] + "…")
