"""Two calls, or two agents, in alternation: A → B → A → B.

Catches two edits that undo each other, and agents that only hand the turn back or acknowledge
each other. Productive handoffs look the same, and are left alone because work lies between them.
"""

from itertools import takewhile

from ..schemas.rules import Rules
from .findings import Hit, Window, confidence, trailing_period


def detect(window: Window, rules: Rules) -> Hit | None:
    """
    >>> explain(detect(calls("abab"), Rules()))[0]
    'Ping-pong: a() and b() alternated for 4 calls'
    """
    run = trailing_period(window, 2)
    handoffs = sum(1 for _ in takewhile(lambda call: call.handoff, reversed(window)))
    if handoffs >= len(run):
        run = window[-handoffs - 1 :]
    if len(run) < rules.ping_pong.calls or run[-1].key == run[-2].key:
        return None
    return Hit(confidence(0.8, len(run) - 1), run, 2)


def explain(hit: Hit) -> tuple[str, str]:
    pair, count = f"{hit.calls[-2].label} and {hit.calls[-1].label}", len(hit.calls)
    return (
        f"Ping-pong: {pair} alternated for {count} calls",
        f"You have alternated between {pair} for {count} calls with no work in between. "
        "Do the task itself, finish, or say what is blocking you.",
    )
