"""Whether a text says anything that has not been said since the last progress."""

import re
from collections.abc import Iterable
from itertools import pairwise
from typing import Any, NamedTuple, cast

from xxhash import xxh32_digest as digest

from ..classify.facts import CallFacts
from ..state.memory import Memory
from ..state.talk import Talk
from ..state.window import TOOL_CHARS
from ..text import noise
from ..text.terms import terms_of, word_count
from ..text.values import sample
from .novelty import Novelty

_READ = 4000  # bytes
_LONG_TEXT = 500
_MOST_TERMS = 48  # a longer text is represented by the terms with the lowest digests
_DIGIT = re.compile(r"\d")


class News(NamedTuple):
    """What is new in a text."""

    share: float  # of its terms
    words: float
    has_figure: bool  # one that does not just count on from the last


def add_turn(memory: Memory, talk: Talk, text: bytes) -> News:
    """A long text is also remembered whole, since a few such texts fill `talk`."""
    is_a_repeat = len(text) > _LONG_TEXT and memory.check_and_add(digest(text))
    return News(0.0, 0.0, False) if is_a_repeat else _add_text(talk, text)


def _add_text(talk: Talk, text: bytes) -> News:
    """A long text is compared by pairs of terms, since its subject's words recur anyway."""
    found = terms_of(noise.denoised(sample(text, _READ).lower()).decode(errors="ignore"))
    figures = {term for term in found if _DIGIT.search(term)}
    in_order = [term for term in found if term not in figures]
    terms = {*map(" ".join, pairwise(in_order))} if len(text) > _LONG_TEXT else {*in_order}
    has_figure = not all(_was_said(talk, figure) for figure in figures)
    talk.check_and_add(_digests(figures))
    known = talk.check_and_add(_digests(terms))
    share = known.count(False) / len(known) if known else 0.0
    return News(share, share * word_count(terms), has_figure)


def of_call(memory: Memory, facts: CallFacts, comments: tuple[str, ...]) -> Novelty | None:
    """For a call that only thinks aloud, or answers another agent's message. Otherwise None.

    `comments` are the names of arguments that only give a reason.
    """
    tool, args = facts.tool, facts.event.args
    answers = tool.sends_messages and facts.event.agent != memory.agent
    thinks = tool.effects.only_thinks and not tool.effects.plans
    if not (answers or thinks or _echoes_a_comment(facts, comments)):
        return None
    if not memory.window or memory.window[-1].tool != facts.event.tool[:TOOL_CHARS]:
        return "new"  # it comments on other work
    prose, rest = _prose_and_rest(args)
    if not prose or facts.failed:
        return None
    talk = memory.talk = memory.talk or Talk()
    news = _add_text(talk, prose)
    # The same words are news to another recipient, or on another matter.
    if answers and not talk.check_and_add_name("subject", noise.denoised(rest[:_READ].lower())):
        return "new"
    if news.share >= 0.5:
        return "new"
    return "slight" if news.share or news.has_figure else "none"


def _was_said(talk: Talk, figure: str) -> bool:
    """Either the figure itself, or the one before it."""
    forms = [figure]
    if figure.isdecimal() and len(figure) < 9:
        forms.append(str(int(figure) - 1))
    return any(each in talk.said for each in _digests(forms))


def _digests(terms: Iterable[str]) -> list[bytes]:
    return sorted(digest(term.encode())[:2] for term in terms)[:_MOST_TERMS]


def _echoes_a_comment(facts: CallFacts, comments: tuple[str, ...]) -> bool:
    """Whether its one argument is a reason, which the reply says back."""
    args = cast("dict[str, Any]", facts.event.args)
    if type(facts.event.args) is not dict or len(args) != 1:
        return False
    ((name, value),) = args.items()
    return name in comments and str(value).encode(errors="replace") in (facts.output or b"")


def _prose_and_rest(args: Any) -> tuple[bytes, bytes]:
    """The values of the arguments that are sentences, and the others."""
    values = cast("dict[str, Any]", args).values() if type(args) is dict else (args,)
    prose: list[bytes] = []
    rest: list[bytes] = []
    for value in values:
        is_prose = type(value) is str and (" " in value or not value.isascii())
        (prose if is_prose else rest).append(str(value).encode(errors="replace"))
    return b"\n".join(prose), b"\n".join(rest)
