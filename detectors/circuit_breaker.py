"""A cap on the calls since a person last spoke, whatever they do.

Catches the runaway that no other detector recognises. A very long healthy run looks the same,
so the default is high.
"""

from ..schemas.rules import CircuitBreaker
from .findings import Finding


def detect(calls: int, settings: CircuitBreaker, share: float = 1.0) -> Finding | None:
    """Fires once `share` of the cap is used.

    >>> detect(2000, CircuitBreaker()).reason
    'Circuit breaker: 2000 calls of at most 2000'
    """
    if calls < settings.max_calls * share:
        return None
    return Finding(
        "circuit_breaker",
        1.0,
        f"Circuit breaker: {calls} calls of at most {settings.max_calls}",
        f"You have made {calls} of the {settings.max_calls} tool calls allowed. "
        "Finish now, and say what is done and what is left.",
    )
