"""The error that users are meant to read."""


class RondelError(Exception):
    """A fault in the user's input, env or cluster. Its message names the cause."""
