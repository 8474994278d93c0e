"""The errors that a user is meant to read.

A message is written for the command line, and names an option as `--flag`. `worded` gives Python the keyword instead.
"""

import difflib
import re
from collections.abc import Iterable

_QUOTED = r"""(?<!\w)(?:'(?:[^'\\]|\\.){0,200}'|"(?:[^"\\]|\\.){0,200}")"""
_COMMAND = r"(?:bin/|maskgan )\w+(?: --\S+)+"
_FLAG = re.compile(rf"{_QUOTED}|{_COMMAND}|(?<![^\s(])--(?P<name>[a-z][a-z_]*)\b(?P<has_value>(?==))?")
_OTHER_KEYWORDS = {"augment": "variants", "refill": "share"}

is_command_line = False  # A command sets it as it starts.


def worded(message: str) -> str:
    """The message as its reader should have it: with flags on the command line, and otherwise with keywords."""
    return message if is_command_line else with_keywords(message)


def with_keywords(message: str, before_value: str = "{}") -> str:
    """`--top_k=3` becomes top_k=3, and a bare name gets backticks. A user's quoted text and a whole command stay."""

    def keyword(match: re.Match[str]) -> str:
        if not match["name"]:
            return match[0]
        name = _OTHER_KEYWORDS.get(match["name"], match["name"])
        return f"`{name}`" if match["has_value"] is None else before_value.format(name)

    return _FLAG.sub(keyword, message) if "--" in message else message


class UserError(ValueError):
    """A mistake in what the user supplied. The message names the cause and the cure."""

    def __init__(self, message: str) -> None:
        super().__init__(worded(message))
        self.with_flags = message


class WrongTypeError(UserError, TypeError):
    """A value of a kind that its keyword does not take."""


class FunctionError(UserError):
    """A user's own function raised, hung, or returned something other than a number for each text."""


class LostWorkerError(RuntimeError):
    """Another worker of a cluster stopped answering."""


class WorkLimitError(UserError):
    """A call would have gone past a limit on how much work it may cause."""


def nearest(name: str, known: Iterable[str]) -> str:
    """A sentence, after a space, that suggests the known name that is most like this one; or "" if none is."""
    return "".join(f" Did you mean {match}?" for match in difflib.get_close_matches(name, list(known), 1))
