"""Tells waiting for a model's provider from sending it a hopeless request again and again."""

from ...schemas.rules import Rules
from ..classify.turns import TurnKind
from ..state.talk import Retries, Talk, Turn
from . import pace

_FEW = 10  # tries for each agent, as many as a provider's SDK may make
_SLOW_SECONDS = 6.0  # between one agent's tries, on average
_MOST_AGENTS = 4


def add_retry(talk: Talk, turn: Turn) -> Retries:
    retries = talk.retries = talk.retries or Retries(turn.ts)
    if retries.count and turn.ts is not None and talk.last and talk.last.ts is not None:
        first, *later = [*retries.waits, turn.ts - talk.last.ts]
        retries.waits = [first, max(later[:-1]), later[-1]] if len(later) > 2 else [first, *later]
    retries.count += 1
    if turn.agent not in retries.agents:
        retries.agents = [*retries.agents, turn.agent][-_MOST_AGENTS:]
    return retries


def waits_for_the_provider(
    retries: Retries, kind: TurnKind, ts: float | None, settings: Rules
) -> bool:
    """An error of no known kind gets the benefit of the doubt only while its tries are paced."""
    if kind == "refusal":
        return False
    tries = retries.count // len(retries.agents)
    if pace.is_back_off(retries.waits) or (kind == "outage" and tries <= _FEW):
        return True
    if ts is None or retries.since is None:
        return False
    seconds = ts - retries.since
    if kind == "outage":
        is_slow = seconds >= tries * _SLOW_SECONDS
        return is_slow or pace.is_a_short_wait(seconds, tries - 1, True, settings)
    return seconds >= (tries - 1) * 3 * _SLOW_SECONDS and tries <= 2 * _FEW
