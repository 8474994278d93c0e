"""Keeping a cell's text through a spreadsheet, which takes some texts for formulas, numbers, dates or truth values.

`change_list.js` in the playground guards the same cells.
"""

import re

_TRUTH = "true|false|wahr|falsch|vrai|faux|verdadero|verdadeiro|vero|falso|waar|onwaar|sant|prawda|fałsz|истина|ложь"
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_NUMBER_WITH_LETTERS = rf"(?=.*\d)[\d\W]*(?:e|[ap]m?|{_MONTH})[\d\W]*"
_NEEDS_GUARD = re.compile(rf"[-=+@'#].*|[\d\W]+|{_NUMBER_WITH_LETTERS}|{_TRUTH}|err:\d+|.*\?.*", re.I | re.S)

# What a spreadsheet leaves in place of a text.
_FORMULA_OR_ERROR = re.compile(r"=.+|#[^\W\d_][\w/]*[!?]|#N/?[A-Z]|Err:\d+", re.S)
_DATE_OR_TIME = re.compile(
    rf"\d+[-/.]\d+[-/.]\d+(?: [\d:]+)?|\d+[-. ]+{_MONTH}(?:-\d+)?|{_MONTH}-\d+|\d+:\d\d:\d\d.*|\d+:\d\d [ap]m", re.I
)
_ROUNDED_NUMBER = re.compile(r"\d(?:[.,]\d+)?e[-+]\d+|\d+[.,]00 ?%", re.I)
_NUMBER = re.compile(r"\d+(?:[.,]\d+)?")
_ZERO_AT_AN_EDGE = re.compile(r"[0Oo].+|.*[.,].*[0Oo]")  # A scan often has the letter for the digit.


def guarded(text: str) -> str:
    """With an apostrophe before it, if a spreadsheet would otherwise run it or change it."""
    return f"'{text}" if _NEEDS_GUARD.fullmatch(text) else text


def unguarded(cell: str) -> str:
    """The inverse of `guarded`. An apostrophe that guards nothing, as in 'tis, is part of the text."""
    return cell[1:] if cell.startswith("'") and _NEEDS_GUARD.fullmatch(cell[1:]) else cell


def looks_changed(cell: str, was: str, in_workbook: bool) -> bool:
    """Whether a cell that is to replace the text `was` may hold something other than what a person typed there."""
    if cell.startswith("'"):
        return False
    if re.fullmatch(_TRUTH, cell, re.I):
        is_truth_value = cell.isupper() or (in_workbook and cell in ("True", "False"))
        return is_truth_value and not (cell.isupper() and was.isupper())
    if _NUMBER.fullmatch(cell):
        return len(cell) < len(was.replace(" ", "")) and _ZERO_AT_AN_EDGE.fullmatch(was) is not None
    has_lost_letter = cell.count("?") > was.count("?")  # An older encoding has no other way to save some.
    return has_lost_letter or any(each.fullmatch(cell) for each in (_FORMULA_OR_ERROR, _DATE_OR_TIME, _ROUNDED_NUMBER))
