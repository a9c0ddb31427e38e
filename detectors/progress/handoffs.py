"""Recognises an agent that does nothing but pass the turn back to the one before it."""

from ..classify.facts import CallFacts
from ..classify.replies import substance
from ..state.memory import Memory
from ..text.similarity import words
from .novelty import Novelty

_SHORT = 200  # bytes of arguments or output; more than this is content


def is_idle(memory: Memory, facts: CallFacts, novelty: Novelty) -> bool:
    """Whether the call addresses the agent that has just called, and tells it nothing new."""
    args, size = facts.args, len(facts.output or b"")
    if args is None or memory.agent is None or max(len(args), size) > _SHORT:
        return False
    other = memory.agent.encode().lower()
    if other not in (facts.event.tool.encode() + args).lower():
        return False
    said = substance(args) - words(other)
    for earlier in memory.window:
        said -= words(earlier.args)
    was_told_something = novelty == "new" and size > _SHORT / 2
    return not said and not was_told_something
