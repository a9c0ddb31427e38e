"""Nearly the same call, again and again.

Catches guessing at quoting or whitespace, and rewording one query. Paging and batch work make
similar calls too, and are left alone because each one returns or does something new.
"""

from ..schemas.rules import Rules
from .findings import Hit, Window, confidence, stall
from .similarity import alike


def detect(window: Window, rules: Rules) -> Hit | None:
    """
    >>> queries = ["find the red bus stop", "find the red bus stop?", "Find the red bus stop"]
    >>> explain(detect(calls("sss", queries), Rules()))[0]
    'Fuzzy repeat: 3 near-identical calls like s(Find the red bus stop)'
    """
    call = window[-1]
    if call.key is None:
        return None
    similar = [
        other
        for other in stall(window)
        if other.tool == call.tool
        and other.key is not None
        and alike(other.args, call.args, rules.similarity_threshold)
    ]
    if len(similar) < rules.fuzzy_repeat.repeats or len({other.key for other in similar}) < 2:
        return None
    return Hit(confidence(0.65, len(similar)), similar)


def explain(hit: Hit) -> tuple[str, str]:
    call = hit.calls[-1]
    repeated = f"{len(hit.calls)} near-identical calls like {call.label}"
    return (
        f"Fuzzy repeat: {repeated}",
        f"You have made {repeated}{call.outcome}. Small changes to the arguments are not "
        "helping. Check the assumption behind them, or try another approach.",
    )
