"""The one notion of progress that every loop rule relies on.

A call makes `progress` if it learns something or does something. It gains `nothing` if it brings
back what the agent already has. One that is evidence of neither is `excused`. The output is first
compared with the session's memory (`comparison.py`); then a list of rules (`rules.py`) says what
that means.
"""

from functools import lru_cache

from xxhash import xxh3_64_intdigest as fingerprint

from ...schemas.rules import Rules
from ..classify.facts import CallFacts
from ..state.memory import Memory
from ..state.window import TOOL_CHARS, Call
from ..text.values import as_bytes, sample
from . import pace
from .comparison import Comparison
from .lists import continues_a_series
from .rules import PROGRESS_DISABLED, ProgressRule, first_excuse, first_rule
from .weight import weight_of

_SHORTEST_LIST = 24  # bytes


def assess(memory: Memory, facts: CallFacts, seq: int, settings: Rules) -> ProgressRule:
    """Add a call to the window with what it gained, and return the rule that says so."""
    event, args, output = facts.event, facts.args, facts.output
    agent, caller, tool = _names(event.agent, event.tool)
    key = None if args is None else fingerprint(args, caller)
    result = None if output is None else fingerprint(output)
    failed = facts.failure is not None
    call = Call(seq, event.ts, tool, key, sample(args or b"", settings.sample_size), failed, result)
    if event.state is not None and (state := as_bytes(event.state)) is not None:
        call.state = fingerprint(state, agent)
    if settings.progress.enabled:
        if event.ts is not None and pace.follows_a_long_gap(memory.window, event, settings):
            memory.forget()
        comparison = Comparison(memory, settings, facts, call, agent)
        comparison.run(caller)
        rule = first_rule(comparison)
        if rule.gain == "nothing" or call.state is not None:
            rule = _excuse_or_weigh(comparison, rule)
        if rule.gain == "progress":
            _remember_progress(comparison)
        if memory.window and memory.window[-1].reply:
            memory.window[-1].reply = b""  # only the latest is ever quoted
    else:
        rule = PROGRESS_DISABLED
    call.gain = rule.gain
    if output and rule.gain == "nothing":
        call.reply = sample(output, settings.sample_size)
    memory.window.append(call)
    del memory.window[: -settings.window_size]
    return rule


def _remember_progress(comparison: Comparison) -> None:
    memory, output = comparison.memory, comparison.facts.output
    memory.wait = None
    if not comparison.speaks:
        memory.talk = None
        if output and len(output) >= _SHORTEST_LIST:
            in_series = continues_a_series(memory.window, comparison.call, comparison.facts)
            memory.add_output(output, in_series)


def _excuse_or_weigh(comparison: Comparison, rule: ProgressRule) -> ProgressRule:
    """For a call on which a loop rule could fire: the first excuse that applies, or else `rule`."""
    if excuse := first_excuse(comparison):
        comparison.call.spared = True
        return excuse
    if rule.gain == "nothing":
        comparison.call.weight = weight_of(comparison)
    return rule


@lru_cache(maxsize=4096)
def _names(agent: str | None, tool: str) -> tuple[int, int, str]:
    """Fingerprints of the agent and of its use of the tool, and the tool's name cut short."""
    own = fingerprint((agent or "").encode())
    return own, fingerprint(tool.encode(), own), tool[:TOOL_CHARS]
