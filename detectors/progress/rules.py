"""The named rules that say what a call gained. They read a comparison and change nothing."""

import re
from collections.abc import Callable
from typing import get_args

from msgspec import Struct

from ..classify.replies import RECEIPT
from ..state.window import Gain
from ..text.similarity import reworded, words
from . import pace
from .comparison import ELEMENT_REF, Basis, Comparison
from .lists import names_another_item
from .novelty import Novelty

_LONG_PAGE = 1000  # bytes
_BARE_NUMBER = re.compile(rb"(?<![\w/.-])\d+(?![\w/.-])|\d+,\d+p")
_UNLISTED_ITEMS = 12
_WORDS_AROUND_AN_ITEM = 10


class ProgressRule(Struct, frozen=True):
    """It applies to a comparison that meets each of the conditions that it gives."""

    name: str
    gain: Gain
    novelty: Novelty | None = None
    basis: Basis | None = None
    when: Callable[[Comparison], bool] | None = None


def is_routine_step(c: Comparison) -> bool:
    """Whether it is a step that goes with each piece of work, such as a click on Save."""
    window, output = c.memory.window, c.facts.output
    brief = output is not None and len(output) < RECEIPT and c.facts.failure in (None, "mentioned")
    return c.after_other_work and brief and bool(window) and window[-1].gain != "nothing"


def _reads_past_the_end(c: Comparison) -> bool:
    """Whether it reads further on in a file, and prints nothing again."""
    acts = c.facts.tool.kind == "acts"
    return c.facts.output == b"" and not acts and c.reads_on()


def _rewords_a_recent_call(c: Comparison) -> bool:
    args, call = c.facts.args, c.call
    if args is None or len(args) > c.settings.sample_size:
        return False  # the part that differs might not be in the sample
    return any(
        reworded(other.args, args, c.settings.similarity_threshold)
        for other in c.memory.window[-4:]
        if other.result == call.result and other.tool == call.tool and other.key is not None
    )


def _repeats_a_click(c: Comparison) -> bool:
    """Refs get renumbered, so this may be the same element. It is, if the page was the same."""
    return c.differs_only_in(ELEMENT_REF) and c.memory.window[-1].gain == "nothing"


def _asks_about_another_item(c: Comparison) -> bool:
    """That another file or record gives the same answer is worth knowing, a few times.

    Not so a search, which may only be reworded, or a failure, or a number that is counted up.
    """
    call, facts = c.call, c.facts
    before = [other for other in c.memory.window[-2:] if other.result == call.result]
    if not before or c.basis not in ("lines", "results", "failures") or facts.failed:
        return False
    if (facts.args or b"").count(b" ") > _WORDS_AROUND_AN_ITEM or facts.asks_a_question:
        return False
    if c.idle_calls >= _UNLISTED_ITEMS or facts.wraps_an_error or c.differs_only_in(_BARE_NUMBER):
        return False
    return any(names_another_item(call, other) for other in before)


def _acts_on_the_same_page(c: Comparison) -> bool:
    """Whether it calculates, takes a note or ticks a box, and is shown the screen as before."""
    call, facts = c.call, c.facts
    if len(facts.output or b"") < _LONG_PAGE or facts.failure == "error" or c.reads_on():
        return False
    if facts.tool.kind == "clicks":
        target = words(call.args) - words(c.memory.window[-1].args if c.memory.window else b"")
        return not c.is_long_idle or target <= words(facts.output or b"")
    if facts.tool.effects.only_thinks:
        return True
    # What another tool has returned too is not this tool's answer.
    shown = [other for other in c.memory.window if other.result == call.result]
    return any(other.tool != call.tool for other in shown) or len(shown) == c.settings.window_size


# The first that applies says what the call gained.
RULES = (
    ProgressRule("idle_handoff", "nothing", basis="handoffs"),
    ProgressRule("new_output", "progress", novelty="new"),
    ProgressRule("new_failure", "excused", novelty="slight", basis="failures"),
    ProgressRule("hardly_new", "excused", novelty="slight"),
    # From here on, the output holds nothing new.
    ProgressRule("only_echoes", "nothing", basis="command"),
    ProgressRule("restated_words", "nothing", basis="speech"),
    ProgressRule("read_before", "nothing", basis="sweeps"),
    ProgressRule("routine_step", "excused", basis="answers", when=is_routine_step),
    ProgressRule("same_answer", "nothing", basis="answers"),
    ProgressRule("listed_item", "excused", basis="lists"),
    ProgressRule("other_item", "excused", when=_asks_about_another_item),
    ProgressRule("action_on_page", "excused", basis="lines", when=_acts_on_the_same_page),
    ProgressRule("same_failure", "nothing", basis="failures"),
    ProgressRule("same_results", "nothing", basis="results"),
    ProgressRule("same_page", "nothing", basis="pages"),
    ProgressRule("known_lines", "nothing", basis="lines"),
    # From here on, the call is new and has a known receipt, or no output.
    ProgressRule("past_the_end", "nothing", when=_reads_past_the_end),
    ProgressRule("reworded_call", "nothing", when=_rewords_a_recent_call),
    ProgressRule("new_call", "progress", basis="nothing"),
    ProgressRule("same_click", "nothing", when=_repeats_a_click),
    ProgressRule("other_click", "excused", when=lambda c: c.differs_only_in(ELEMENT_REF)),
    ProgressRule("batch_work", "progress", when=lambda c: len(c.facts.output or b"") < RECEIPT),
    ProgressRule("long_receipt", "excused"),
)

# The first that applies overrules the above, for a call on which a loop rule could fire.
EXCUSES = (
    ProgressRule("pardoned", "excused", when=lambda c: c.memory.is_pardoned(c.call)),
    ProgressRule("backing_off", "excused", when=pace.is_backing_off),
    ProgressRule("parallel_batch", "excused", when=pace.is_in_a_parallel_batch),
    ProgressRule("sleep", "excused", when=pace.sleeps_between_calls),
    ProgressRule("blocking_wait", "excused", when=pace.waits_for_a_process),
    ProgressRule("slow_poll", "excused", when=pace.polls_slowly),
)

PROGRESS_DISABLED = ProgressRule("progress_disabled", "nothing")


def first_rule(c: Comparison) -> ProgressRule:
    for rule in _CANDIDATES[c.basis][c.novelty]:
        if rule.when is None or rule.when(c):
            return rule
    raise AssertionError("the last rule has no condition")


def first_excuse(c: Comparison) -> ProgressRule | None:
    for excuse in EXCUSES:
        if excuse.when is None or excuse.when(c):
            return excuse
    return None


# RULES, looked up by the two conditions that need no code.
_CANDIDATES = {
    basis: {
        novelty: [r for r in RULES if r.basis in (basis, None) and r.novelty in (novelty, None)]
        for novelty in get_args(Novelty)
    }
    for basis in get_args(Basis)
}
