"""Errors that are meant for a person: each names the place, the cause and, if known, the fix."""


class LoopwardenError(Exception):
    """A failure that the command line reports as one message, with no traceback."""


class InvalidEvent(LoopwardenError, ValueError):
    """Input that is not a valid event."""


class InvalidDecision(LoopwardenError, ValueError):
    """Input that is not a valid decision."""


class InvalidPolicy(LoopwardenError, ValueError):
    """A policy with a misspelt key or a bad value."""
