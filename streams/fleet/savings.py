"""What stops have saved, and what they would have.

Nobody can measure what a killed run would have spent, so that is an estimate. What a run spent
after a stop that was in shadow mode, or that it ignored, is measured. The two are never added up.
"""

from collections.abc import Sequence
from statistics import median_low

from msgspec import Struct

from ...detectors.rules import LOOP_STRATEGIES
from ..stats.figures import Figures
from .sessions import LIVE_SECONDS
from .stops import StopRecord

USUAL_STEPS = 20  # assumed until enough runs have been measured
ENOUGH_RUNS = 10
LEFT_OUT: tuple[str, ...] = (
    "wrong",
    "operator",
    "succeeded",
    "lifted",
    "unmeasured",
    "unconfirmed",
    "not_a_loop",
)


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
    estimate: Estimate  # for confirmed kills of loops
    left_out: dict[str, int]  # stops for which nothing is claimed, by `LEFT_OUT`


def savings(stops: Sequence[StopRecord], now: float, steps: int | None = None) -> Savings:
    """`steps` is how much longer each killed run would have gone on, if the caller knows."""
    shadow, ignored, left_out = Amount(), Amount(), dict.fromkeys(LEFT_OUT, 0)
    killed, lengths = list[StopRecord](), list[int]()
    for stop in stops:
        if reason := _why_left_out(stop):
            left_out[reason] += 1
            continue
        is_killed = stop.confirmation == "confirmed"
        if _has_run_on(stop):
            (shadow if stop.decision.shadow else ignored).add(stop.after.steps, stop.after)
        if _is_loop(stop) and is_killed:
            killed.append(stop)
        elif _is_loop(stop) and stop.is_counting and _has_finished(stop, now):
            lengths.append(stop.after.steps)
    steps, basis = _assumed(steps, lengths)
    assumption = (
        f"Each run that was killed for looping would have made {steps:,} more calls and model "
        f"turns, at its own average cost until the stop. {basis}"
    )
    estimate = Estimate(assumption=assumption, assumed_steps=steps)
    for stop in killed:
        more = max(steps - stop.after.steps, 0)  # less those that it did make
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
    if stop.is_pardoned or (stop.lifted_offset is not None and not _is_loop(stop)):
        return "lifted"
    if not stop.is_measured:
        return "unmeasured"
    if _has_run_on(stop):
        return None
    if stop.confirmation != "confirmed":
        return "unconfirmed"
    # A run that reached a limit, or whose parent was stopped, may have been about to finish.
    return None if _is_loop(stop) else "not_a_loop"


def _has_run_on(stop: StopRecord) -> bool:
    """The few steps that are under way when a kill is carried out do not count."""
    if stop.decision.shadow:
        return True
    return stop.went_on and (stop.is_escalated or stop.confirmation != "confirmed")


def _is_loop(stop: StopRecord) -> bool:
    return stop.decision.strategy in LOOP_STRATEGIES


def _has_finished(stop: StopRecord, now: float) -> bool:
    return stop.outcome is not None or stop.last_at < now - 3 * LIVE_SECONDS


def _assumed(given: int | None, lengths: list[int]) -> tuple[int, str]:
    if given is not None:
        return given, "That number was given for this report."
    if len(lengths) >= ENOUGH_RUNS:
        runs = f"{len(lengths):,} runs that were left to go on after such a stop"
        return median_low(lengths), f"That is the median of {runs}, and have finished."
    return USUAL_STEPS, (
        f"That number is a guess: it is measured once {ENOUGH_RUNS} runs have finished after a "
        "stop that was in shadow mode or was ignored."
    )
