"""The errors that a user is meant to read."""


class UserError(ValueError):
    """A mistake in what the user supplied. The message names the cause and the cure."""


class FunctionError(UserError):
    """A user's own function raised, hung, or returned something other than a number for each text."""


class LostWorkerError(RuntimeError):
    """Another worker of a cluster stopped answering."""


class WorkLimitError(UserError):
    """A call would have gone past a limit on how much work it may cause."""
