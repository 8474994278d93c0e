"""Writes a measured table between its two markers in the manual."""

import re
import textwrap
from pathlib import Path

from benchmarks.harness import ROOT, Row

RESULTS = ROOT / "docs/results.md"
README = ROOT / "README.md"  # It repeats some tables, without their method.

_BLOCK = re.compile(r"(?s)(<!-- table:(?P<name>\w+) -->\n)(?P<text>.*?)(<!-- end -->)")


def blocks(page: Path) -> dict[str, str]:
    """What stands between each table's markers."""
    return {match["name"]: match["text"] for match in _BLOCK.finditer(page.read_text("utf-8"))}


def markdown(rows: list[Row]) -> str:
    titles = list(dict.fromkeys(title for row in rows for title in row))
    cells = [titles, *([row.get(title, "") for title in titles] for row in rows)]
    lines = [f"| {' | '.join(each)} |\n" for each in cells]
    return "".join([lines[0], "|---" * len(titles) + "|\n", *lines[1:]])


def write(name: str, rows: list[Row], method: str, origin: str) -> None:
    """`origin` says with what, and on what, the rows were measured."""
    about = textwrap.fill(f"{method} *{origin}*", 120, break_long_words=False, break_on_hyphens=False)
    _replace(RESULTS, name, f"{markdown(rows)}\n{about}\n")
    _replace(README, name, f"{markdown(rows)}\n")


def _replace(page: Path, name: str, text: str) -> None:
    def replaced(match: re.Match[str]) -> str:
        return match[1] + text + match[4] if match["name"] == name else match[0]

    page.write_text(_BLOCK.sub(replaced, page.read_text("utf-8")), "utf-8")
