"""Prompts that a program is likely to have written, by their words."""

import re

from ...history.readers.api_message import Message
from ...history.readers.api_speakers import sign_of_calls

_ASKS_FOR_A_SUMMARY = re.compile(
    r"\b(?:summar|compact|condens|compress)\w*\b.{0,60}\b(?:conversation|transcript|so far|above)\b"
    r"|\bcontext (?:checkpoint )?(?:summar|compact|extraction)|conversation summar"
    r"|<state_snapshot>",
    re.IGNORECASE | re.DOTALL,
)
_GO_ON = re.compile(r"(?:please )?(?:continue|go on|proceed|keep going|try again)\b.{0,60}", re.I)
_START = 1000  # characters that are searched


def asks_for_a_summary(text: str) -> bool:
    """
    >>> [*map(asks_for_a_summary, ["Summarize our conversation", "Summarize the git history"])]
    [True, False]
    """
    return _ASKS_FOR_A_SUMMARY.search(text, 0, _START) is not None


def is_a_request_for_a_summary(last: Message) -> bool:
    is_a_prompt = last.role == "user" and not sign_of_calls(last)
    return is_a_prompt and any(map(asks_for_a_summary, last.text.visible))


def may_hold_a_summary(text: str) -> bool:
    return "summar" in text[:_START].lower()


def only_says_to_go_on(prompt: Message) -> bool:
    return _GO_ON.fullmatch(prompt.visible_text) is not None
