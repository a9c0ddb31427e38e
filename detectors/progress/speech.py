"""Whether a text says anything that has not been said since the last progress."""

import re
from collections.abc import Iterable
from typing import Any, cast

from xxhash import xxh32_digest as digest

from ..classify.facts import CallFacts
from ..classify.speech import prose_and_rest
from ..state.memory import Memory
from ..state.talk import Talk
from ..state.window import TOOL_CHARS
from ..text import noise
from ..text.terms import terms_of, word_count
from ..text.values import sample
from .novelty import Novelty

LONG_TALK = 8  # turns in a row; agents that get work done seldom have so many
_READ = 4000  # bytes
_MOST_TERMS = 48  # a longer text is represented by the terms with the lowest digests
_ALL_NEW, _NEW, _HARDLY_NEW = 0.75, 0.5, 0.25  # shares of a text's terms
_FEW_WORDS = 6
_DIGIT = re.compile(r"\d")
_COUNTER_SLACK = 10


def of_call(memory: Memory, facts: CallFacts, ignored: tuple[str, ...]) -> Novelty | None:
    """For a call that only thinks aloud, or answers another agent's message. Otherwise None."""
    tool, args = facts.tool, facts.event.args
    answers = tool.sends_messages and facts.event.agent != memory.agent
    thinks = tool.effects.only_thinks and not tool.effects.plans
    if not (answers or thinks or (tool.kind == "unknown" and _only_comments(args, ignored))):
        return None
    prose, rest = prose_and_rest(args)
    if not prose or facts.failed:
        return None
    talk = memory.talk = memory.talk or Talk()
    novelty = of_speech(talk, prose.encode(errors="replace"), min(len(memory.window), LONG_TALK))
    if not memory.window or memory.window[-1].tool != facts.event.tool[:TOOL_CHARS]:
        return "new"  # it comments on other work
    if answers:  # the same words are news to another recipient, or on another matter
        subject = noise.denoised(rest.lower().encode(errors="replace")[:_READ])
        return novelty if talk.check_and_add([digest(subject)[:2]])[0] else "new"
    return novelty


def _only_comments(args: Any, ignored: tuple[str, ...]) -> bool:
    """Whether every argument is of the kind that only gives a reason."""
    return type(args) is dict and not cast("dict[str, Any]", args).keys() - ignored


def of_speech(talk: Talk, text: bytes, steps: int) -> Novelty:
    """By the share of its terms that are new. `steps` is how long the talk has gone on.

    A new figure always counts for something, unless it is so small that it may count the steps.
    In a long talk, a few new words are only another way of putting it.
    """
    terms = terms_of(noise.denoised(sample(text, _READ).lower()).decode(errors="ignore"))
    figures = {term for term in terms if _DIGIT.search(term)}
    amounts = (term for term in figures if not _is_at_most(term, steps + _COUNTER_SLACK))
    has_new_amount = not all(talk.check_and_add(_digests(amounts)))
    known = talk.check_and_add(_digests(terms - figures))
    share = known.count(False) / len(known) if known else 0.0
    is_slight = share < _ALL_NEW and share * word_count(terms - figures) < _FEW_WORDS
    if share < _HARDLY_NEW or (is_slight and steps > LONG_TALK):
        return "slight" if has_new_amount else "none"
    return "new" if share >= _NEW else "slight"


def _digests(terms: Iterable[str]) -> list[bytes]:
    return sorted(digest(term.encode())[:2] for term in terms)[:_MOST_TERMS]


def _is_at_most(figure: str, most: int) -> bool:
    return len(figure) < 6 and figure.isdecimal() and int(figure) <= most
