"""The errors that a user is meant to read."""


class UserError(ValueError):
    """A mistake in what the user supplied. The message names the cause and the cure."""


class LostWorkerError(RuntimeError):
    """Another worker of a cluster stopped answering."""
