"""A tuning's result in words, the same in the terminal, the policy file and the report."""

from ...schemas.text import printable
from ..labelling import cut_short_notes
from ..readers.report import counted
from ..scoring import Score
from . import calibration
from .settings import NO_BOUND
from .tuning import HELD_OUT, Group, Tuning

HEADINGS = ("Agent", "Runs", "Stop at", "Forgive", "Steps", "False stops", "Warned", "Saved")


def percent(share: float | None) -> str:
    return "–" if share is None else f"{share:.1%}"


def name_of(group: Group) -> str:
    return printable(group.name, 80) if group.name else f"All others ({len(group.agents)})"


def outcome(score: Score) -> str:
    """
    >>> outcome(Score(50, 1, 10, 400, 100))
    "stops 1 of 50 successful runs (2.0%) and saves 25.0% of failed runs' calls"
    """
    stops = f"stops {score.successes_stopped:,} of {counted(score.successes, 'successful run')}"
    rate = f" ({percent(score.false_stops)})" if score.successes else ""
    saves = f" and saves {percent(score.saved)} of failed runs' calls" if score.failures else ""
    return stops + rate + saves


def warnings(tuning: Tuning) -> str:
    after, before = tuning.held_out, tuning.before
    return (
        f"The tuned policy warns {after.successes_warned:,} of those successful runs "
        f"({percent(after.warned)}); untuned, {before.successes_warned:,} "
        f"({percent(before.warned)})."
    )


def new_agents(tuning: Tuning) -> str:
    """What the policy does to an agent that was not among the runs."""
    others = next((group for group in tuning.groups if group.name is None), None)
    if others is None:
        return "Every agent has its own setting. A new agent gets [defaults], which was not tuned."
    bound = others.setting.max_iterations
    steps = f" or {counted(bound, 'step')}" if bound < NO_BOUND else ""
    return (
        "“All others” is written to [defaults], so it also binds every new agent, which is stopped "
        f"at {others.setting.stop} hits{steps}. Give one that needs more a section of its own."
    )


def summary(tuning: Tuning) -> list[str]:
    chosen_on, held_out = tuning.chosen_on, tuning.held_out
    lines = [
        f"Chosen on {counted(_runs(chosen_on), 'run')}, "
        f"and measured on {_runs(held_out):,} of other tasks.",
    ]
    if _runs(held_out):
        lines.append(f"On those, the tuned policy {outcome(held_out)}.")
        lines.append(f"Untuned, it {outcome(tuning.before)}.")
    if held_out.successes:
        lines.append(warnings(tuning))
    lines.append(promise(tuning))
    lines += cut_short_notes(tuning.cut_short[True], tuning.cut_short[False])
    if not chosen_on.failures:
        lines.append("There was no failed run to learn from, so nothing could be saved.")
    if tuning.unlabelled:
        lines.append(f"Left out for want of an outcome: {counted(tuning.unlabelled, 'run')}.")
    return lines


def promise(tuning: Tuning) -> str:
    held_out, budget = tuning.held_out, f"{tuning.budget * 100:g}%"
    sure = f"{calibration.CONFIDENCE:.0%} confidence"
    bound = f"With {sure}, false stops are at most {percent(tuning.upper_bound)}"
    if tuning.is_confirmed:
        return f"{bound}, within the budget of {budget}."
    if tuning.evidence < (needed := calibration.runs_needed(tuning.budget)):
        whole = " that were not cut short" if tuning.cut_short[True] else ""
        return (
            f"Too few runs to promise anything. {bound}. Confirming {budget} takes "
            f"{needed:,} held-out successful runs or more{whole}: "
            f"about {needed / HELD_OUT:,.0f} in all."
        )
    if (held_out.false_stops or 0) <= tuning.budget:
        return f"{bound}: the budget of {budget} was kept, but it takes more runs to promise it."
    return f"{bound}. The held-out runs are over the budget of {budget}: do not enforce this yet."


def row_of(group: Group) -> tuple[str, ...]:
    """Under HEADINGS. False stops, warnings and savings are those of the held-out runs."""
    setting, score = group.setting, group.held_out
    return (
        name_of(group),
        f"{_runs(group.chosen_on) + _runs(score):,}",
        str(setting.stop),
        str(setting.forgive),
        f"{setting.max_iterations:,}" if setting.max_iterations < NO_BOUND else "none",
        f"{score.successes_stopped:,} of {score.successes:,}",
        f"{group.before.warned:.0%} → {score.warned:.0%}" if score.successes else "–",
        percent(score.saved),
    )


def _runs(score: Score) -> int:
    return score.successes + score.failures
