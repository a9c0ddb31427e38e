"""What stops have saved, and what they would have.

Nobody can measure what a killed run would have spent, so that is an estimate. What a run spent
after a stop that was in shadow mode, or that it ignored, is measured. The two are never added up.
"""

from collections.abc import Sequence
from statistics import median_low

from msgspec import Struct

from ..stats.figures import Figures
from .sessions import LIVE_SECONDS
from .stops import StopRecord

USUAL_STEPS = 20  # assumed until enough runs have been measured
ENOUGH_RUNS = 10
LEFT_OUT: tuple[str, ...] = ("wrong", "succeeded", "lifted", "unconfirmed", "operator")


class Amount(Struct):
    runs: int = 0
    steps: int = 0  # calls and model turns
    cost_usd: float = 0.0
    tokens: int = 0

    def add(self, steps: int, spent: Figures, times: float = 1.0) -> None:
        self.runs += 1
        self.steps += steps
        self.cost_usd += spent.cost_usd * times
        self.tokens = min(self.tokens + round(spent.tokens * times), 2**63 - 1)


class Estimate(Amount):
    assumption: str = ""
    assumed_steps: int = 0


class Savings(Struct):
    shadow: Amount  # measured: spent after stops in shadow mode
    ignored: Amount  # measured: spent after stops that were not obeyed
    estimate: Estimate  # for confirmed kills
    left_out: dict[str, int]  # stops for which nothing is claimed, by `LEFT_OUT`


def savings(stops: Sequence[StopRecord], now: float, steps: int | None = None) -> Savings:
    """`steps` is how much longer each killed run would have gone on, if the caller knows."""
    shadow, ignored, left_out = Amount(), Amount(), dict.fromkeys(LEFT_OUT, 0)
    killed, lengths = list[StopRecord](), list[int]()
    for stop in stops:
        if reason := _why_left_out(stop):
            left_out[reason] += 1
        elif stop.confirmation == "confirmed":
            killed.append(stop)
        else:
            (shadow if stop.decision.shadow else ignored).add(stop.after.steps, stop.after)
            if stop.is_counting and (stop.outcome or stop.last_at < now - 3 * LIVE_SECONDS):
                lengths.append(stop.after.steps)
    steps, basis = _assumed(steps, lengths)
    assumption = (
        f"Each run whose kill was confirmed would have made {steps:,} more calls and model turns, "
        f"at its own average cost until the stop. {basis}"
    )
    estimate = Estimate(assumption=assumption, assumed_steps=steps)
    for stop in killed:
        more = max(steps - stop.after.steps, 0)  # less what was under way when the stop came
        estimate.add(more, stop.before, more / max(stop.before.steps, 1))
    return Savings(shadow, ignored, estimate, left_out)


def _why_left_out(stop: StopRecord) -> str | None:
    verdict = stop.review and stop.review.verdict
    if verdict == "wrong":
        return "wrong"
    if stop.decision.strategy == "operator":
        return "operator"
    if stop.outcome == "success" and verdict != "right":
        return "succeeded"
    if stop.lifted_offset is not None:
        return "lifted"
    if stop.confirmation in ("waiting", "ended") and not stop.after.steps:
        return "unconfirmed"
    return None


def _assumed(given: int | None, lengths: list[int]) -> tuple[int, str]:
    if given is not None:
        return given, "That number was given for this report."
    if len(lengths) >= ENOUGH_RUNS:
        runs = f"{len(lengths):,} runs that were left to go on after a stop"
        return median_low(lengths), f"That is the median of {runs}, and have finished."
    return USUAL_STEPS, (
        f"That number is a guess: it is measured once {ENOUGH_RUNS} runs have finished after a "
        "stop that was in shadow mode or was ignored."
    )
