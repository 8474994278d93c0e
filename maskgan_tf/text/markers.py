"""How blanks are spelt, and their limits. Loads no TensorFlow.

The patterns here mean the same to RE2 and to Python's `re`.
"""

import re

from maskgan_tf.errors import UserError

MAX_BLANK_TOKENS = 200
MAX_LENGTH_CHOICES = 16
MAX_PATTERN_LETTERS = 30
MAX_CHOICE_CHARACTERS = 60  # In all the alternatives of <w:bad|had>, with the bars between them.
MAX_PATTERNS = 200
MAX_TEXT_BYTES = 100_000
MAX_TEXT_TOKENS = 20_000

WORD_MARKER = r"(?i:[_＿]{3,}|\[mask\]|<mask>)"
PATTERN_MARKER = r"(?i:<w:[^<>]*>)"
# Anything that starts like a counted blank is taken for one, so that a typing slip is reported.
TOKEN_MARKER = r"(?i:<m(?::[^<>]{0,20})?>)"
SENTENCE_MARKER = r"(?i:<m: ?sentence ?>)"  # One of the token markers, but filled in Python.
DEFAULT_MARKER = f"{TOKEN_MARKER}|{WORD_MARKER}|{PATTERN_MARKER}"
COUNTED_MARKER = r"(?i)<m: *([0-9]{1,4})(?: *[-–] *([0-9]{1,4}))? *>"

_RANGE = re.compile(r"(?i)<m:[^<>]{0,20}[-–]")
_MAYBE_LETTER = r"[^\x00-\x2f\x3a-\x40\x5b-\x60\x7b-\x7f]"
_SHORTEST_WORD_MARKER = r"(?:[_＿]{3}|\[mask\]|<mask>)"
_WORD = re.compile(rf"(?i){_SHORTEST_WORD_MARKER}|<w:")
_PATTERN = re.compile(rf"(?i)<w:|{_MAYBE_LETTER}\[?{_SHORTEST_WORD_MARKER}|{_SHORTEST_WORD_MARKER}\]?{_MAYBE_LETTER}")


def marker_pattern(marker: str | None) -> str:
    """The pattern of the blanks: the usual spellings, or exactly `marker`."""
    if marker is None:
        return DEFAULT_MARKER
    if not marker.strip() or re.search("[\ud800-\udfff]", marker):
        raise UserError("--blank needs a visible marker, such as --blank=@@.")
    return re.sub(r"[\x00-\x2f\x3a-\x40\x5b-\x60\x7b-\x7f]", lambda match: f"\\x{ord(match[0]):02x}", marker)


def may_have_range(text: str) -> bool:
    """A quick test that never misses a blank such as `<m:1-4>`."""
    return _RANGE.search(text) is not None


def may_have_word(text: str) -> bool:
    """A quick test that never misses a blank that stands for a word."""
    return _WORD.search(text) is not None


def most_patterns(text: str) -> int:
    """A quick count that never misses a word with a letter pattern."""
    return len(_PATTERN.findall(text))
