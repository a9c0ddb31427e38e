"""The same call, again and again.

Catches an agent that re-runs one command and gets the same answer. Polling, scrolling and
retrying look the same, and are left alone while the answer changes or the calls are paced.
"""

from ..schemas.rules import Rules
from .findings import Hit, Window, confidence, trailing_period


def detect(window: Window, rules: Rules) -> Hit | None:
    """
    >>> explain(detect(calls("aaa"), Rules()))[0]
    'Exact repeat: a() called 3 times in a row'
    """
    run = trailing_period(window, 1)
    return Hit(confidence(0.8, len(run)), run) if len(run) >= rules.exact_repeat.repeats else None


def explain(hit: Hit) -> tuple[str, str]:
    call = hit.calls[-1]
    repeated = f"{len(hit.calls)} times in a row{call.outcome}"
    return (
        f"Exact repeat: {call.label} called {repeated}",
        f"You have called {call.label} {repeated}. Calling it again will not change that. "
        "Use what you already have, try another approach, or say what is blocking you.",
    )
