"""Printing fills: plain lines for a program, and percentages and colour for a person."""

import logging
import os
import re
import sys
from collections import Counter

from maskgan_tf.cli import console
from maskgan_tf.inference.display import percentage
from maskgan_tf.inference.results import Fill, Result

log = logging.getLogger(__name__)

_MOST_UNKNOWN_WORDS = 50
_MOST_NOTICES = 3
_CHARACTERS_OF_A_KIND = 20


class Printer:
    """Results go to standard output, and each one's problem or notices to the log.

    Attributes:
        failures: how many texts had no fill.
    """

    def __init__(self, as_json: bool, with_scores: bool = False, is_prompt: bool = False) -> None:
        self.failures = 0
        self._as_json = as_json
        self._with_scores = with_scores
        self._is_for_a_person = is_prompt or sys.stdout.isatty()
        self._has_colour = sys.stdout.isatty() and "NO_COLOR" not in os.environ
        self._unknown: set[str] = set()
        self._notices: Counter[str] = Counter()

    def report(self, result: Result, place: str = "") -> None:
        """Logs a result's problem and notices. `place` says where the text came from, if it is one of several."""
        if result.error:
            self.failures += 1
            log.error("%s%s", place and f"{place}: ", result.error)
        for notice in result.notices:
            self._notice(notice, place)
        self._notice_unknown(result)

    def print(self, result: Result, place: str = "") -> None:
        self.report(result, place)
        if self._as_json:
            console.print_json(result.to_json())
        elif result.error and place:
            print()  # So that the lines of the output still match those of the input.
        else:
            for fill in result.fills:
                print(self._line(fill))

    def _line(self, fill: Fill) -> str:
        if not self._is_for_a_person:
            return (f"{fill.score:.2f}\t" if self._with_scores else "") + _one_line(fill.text)
        marked = "\033[1;32m{}\033[0m" if self._has_colour else "[{}]"
        line = "" if fill.probability is None else f"{percentage(fill.probability):>5}  "
        end = 0
        for start, stop in fill.spans:
            line += _shown(fill.text[end:start]) + marked.format(_shown(fill.text[start:stop]))
            end = stop
        return line + _shown(fill.text[end:])

    def _notice(self, notice: str, place: str) -> None:
        """One that many texts get is given only a few times, even if each ends by naming another blank."""
        kind = notice[:_CHARACTERS_OF_A_KIND]
        self._notices[kind] += 1
        if self._notices[kind] <= _MOST_NOTICES or not place:
            log.warning("%s%s", place and f"{place}: ", notice)
        elif self._notices[kind] == _MOST_NOTICES + 1:
            log.warning("More texts have such a notice, and they are not listed.")

    def _notice_unknown(self, result: Result) -> None:
        new = [word for word in result.unknown if word not in self._unknown]
        if new and len(self._unknown) < _MOST_UNKNOWN_WORDS:
            log.warning("the model does not know: %s", ", ".join(new[:_MOST_UNKNOWN_WORDS]))
            self._unknown.update(new)


def _one_line(text: str) -> str:
    return re.sub(r"\r?\n", " ", text)


def _shown(text: str) -> str:
    return console.safe(_one_line(text))
