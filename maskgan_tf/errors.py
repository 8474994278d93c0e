"""The one error that a user is meant to read."""


class UserError(ValueError):
    """A mistake in what the user supplied. The message names the cause and the cure."""
