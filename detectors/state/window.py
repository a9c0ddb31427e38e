"""A session's last calls, which the loop rules read."""

from collections.abc import Sequence
from typing import Final, Literal

from msgspec import Struct

from ...schemas.text import printable

# What a call did for its session. An `excused` one counts neither for nor against it.
Gain = Literal["progress", "nothing", "excused"]

# How many hits it adds if a loop rule fires on it: one, two, or one that never leads to a stop.
Weight = Literal["single", "double", "check"]
WARN_ONLY: Final = "check"

TOOL_CHARS = 48


class Call(Struct, array_like=True, gc=False):
    """What a session remembers of a call. A fingerprint of None is unknown and matches nothing."""

    seq: int
    ts: float | None
    tool: str  # cut to TOOL_CHARS
    key: int | None  # fingerprint of the agent, the tool and the arguments
    args: bytes  # a sample of the arguments
    failed: bool
    result: int | None = None  # fingerprint of the output
    state: int | None = None
    gain: Gain = "progress"
    weight: Weight = "single"
    reply: bytes = b""  # a sample of the output, kept if the call may be evidence
    repeated: bool = False  # this very call was made before
    spared: bool = False  # pardoned, backing off, parallel or a wait: no rule fires on it
    handoff: bool = False  # it only passed the turn back to the agent that called before
    in_long_list: bool = False  # it took an item from a list that is remembered only in part

    @property
    def label(self) -> str:
        """The call in a few words, for a person or a model to read."""
        return f"{printable(self.tool)}({printable(self.args.decode(errors='ignore'), 100)})"

    @property
    def outcome(self) -> str:
        """What came back, to end a sentence about repeating the call."""
        if self.result is None:
            return ""
        quote = printable(self.reply.decode(errors="ignore"), 100)
        kind = "error" if self.failed else "result"
        return f' with the same {kind}: "{quote}"' if quote else " with no output"


Window = Sequence[Call]  # oldest first; the last is the call being judged


def trailing_period(window: Window, period: int) -> Window:
    """The longest end of the window in which every call repeats the one `period` before it."""
    start = len(window) - 1
    while start >= period:
        call = window[start]
        if call.key is None or call.key != window[start - period].key:
            break
        start -= 1
        if window[start].gain == "progress" and start >= period:
            break  # the repetition before this point was getting somewhere
    return window[max(start - period + 1, 0) :]


def recent_without_progress(window: Window) -> list[Call]:
    """The calls that gained nothing, back to the last two in a row that made progress."""
    calls: list[Call] = []
    gains = 0
    for call in reversed(window):
        gains = gains + 1 if call.gain == "progress" else 0
        if gains == 2:
            break
        if call.gain == "nothing":
            calls.append(call)
    return calls[::-1]


def since_progress(window: Window) -> Window:
    """The calls after the last one that made progress."""
    start = len(window)
    while start and window[start - 1].gain != "progress":
        start -= 1
    return window[start:]


def from_last_progress(window: Window) -> Window:
    """The last call that made progress, and those after it."""
    return window[-len(since_progress(window)) - 1 :]
