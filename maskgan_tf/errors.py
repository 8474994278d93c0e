"""The errors that a user is meant to read."""

import difflib
from collections.abc import Iterable


class UserError(ValueError):
    """A mistake in what the user supplied. The message names the cause and the cure."""


class FunctionError(UserError):
    """A user's own function raised, hung, or returned something other than a number for each text."""


class LostWorkerError(RuntimeError):
    """Another worker of a cluster stopped answering."""


class WorkLimitError(UserError):
    """A call would have gone past a limit on how much work it may cause."""


def nearest(name: str, known: Iterable[str]) -> str:
    """A sentence, after a space, that suggests the known name that is most like this one; or "" if none is."""
    return "".join(f" Did you mean {match}?" for match in difflib.get_close_matches(name, list(known), 1))
