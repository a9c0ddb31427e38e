"""Finds the narrowest change that spares a run. Every change that it gives has been replayed.

First the settings behind each stop of the run are loosened all the way, until no stop is left that
a policy decides. Then each is put back, or lowered as far as it can go without a stop returning.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterable
from typing import NamedTuple

from ...detectors.rules import LABELS
from ...schemas.errors import InvalidPolicy
from ...schemas.policy import Policy
from .recording import Kill, Recording, TimedEvent
from .settings import Change, Setting, Value, settings_behind
from .stopped_run import StoppedRun

_NOT_BY_POLICY = {
    "operator": "An operator stopped this run, so no policy would have spared it. "
    "Pardon the session to let it run again.",
    "parent_stopped": "This run was stopped because its parent was. Review the parent's stop.",
    "shared_budget": "This run was stopped because a budget that it shares was used up. Raise that "
    "budget's cap in the policy, or add to it for now with `loopwarden budget extend`.",
}
_GONE = (
    "The first events of this run have left the topic, so it cannot be replayed. "
    "Review stops sooner, or keep the events topic for longer."
)
_NOT_STOPPED = (
    "The policy in force already spares this run, as far as it went, so there is nothing to "
    "change. If the policy is the same as then, the stop depended on an earlier run of the session."
)
_OWN_BOUND = (
    "This run was stopped at a bound that it declared itself or was given by `resume`, which no "
    "policy overrides. Raise the bound where the run is started."
)
_NONE_FOUND = (
    "No change for this agent alone spares this run, since other tables of the policy overrule it "
    "or conflict with it. `loopwarden policy show` lists the settings that apply."
)
_SO_FAR = (
    "This run has no recorded end of its own, so replay shows only that it would not have been "
    "stopped so far, up to its stop or its last event: it may have needed more."
)


class Sparing(NamedTuple):
    changes: list[Change]  # the narrowest first
    notes: list[str]


def find_changes(policy: Policy, stop: StoppedRun, log: Iterable[TimedEvent]) -> Sparing:
    """`log` is the run's partition, from the run's first event to its last."""
    if stop.strategy in _NOT_BY_POLICY:
        return Sparing([], [_NOT_BY_POLICY[stop.strategy]])
    run = Recording(stop, log)
    if not run.has_beginning:
        return Sparing([], [_GONE])
    # A rule that was in shadow mode then may be enforced now.
    shadow = stop.shadow and run.kill(policy, shadow=True) is not None
    first = run.kill(policy, shadow)
    if first is None or (first.strategy in _NOT_BY_POLICY and first.at >= stop.stopped_at):
        return Sparing([], [_NOT_STOPPED])

    search = _Search(run, policy, shadow)
    narrow = search.narrowest(wide=False)
    wider = None if narrow and run.finished else search.narrowest(wide=True)
    if not (best := narrow or wider):
        is_bound = first.strategy.startswith("bound_") and first.strategy != "bound_required"
        return Sparing([], [_OWN_BOUND if is_bound else _NONE_FOUND])
    changes = [best, wider] if wider and wider.values != best.values else [best]
    notes = [] if run.finished else [_SO_FAR]
    if len(changes) > 1:
        notes.append("The second change leaves it more room.")
    if left := run.kill(best.policy(), shadow):
        cause = LABELS[left.strategy].cause
        notes.append(f"It would still have been stopped {cause}, which this change does not alter.")
    return Sparing(changes, notes)


class _Search(NamedTuple):
    run: Recording
    policy: Policy
    shadow: bool

    def narrowest(self, wide: bool) -> Change | None:
        """With `wide`, loops are exempted, and limits are twice what the run needed."""
        try:
            change, left = self._loosest(wide)
        except InvalidPolicy:
            return None

        def spares(candidate: Change) -> bool:
            try:
                return self.run.kill(candidate.policy(), self.shadow) == left
            except InvalidPolicy:
                return False

        for setting in [*change.values]:
            if spares(change.without(setting)):
                change = change.without(setting)
            elif not setting.is_switch:
                least = _least(change, setting, spares)
                value = min(2 * least, setting.loosest) if wide else least
                change = change.with_value(setting, value)
        return change if change.values and spares(change) else None

    def _loosest(self, wide: bool) -> tuple[Change, Kill | None]:
        """A change that lifts every stop that it can, and the stop that is then left."""
        change = Change(self.policy, {}, {})
        while kill := self.run.kill(change.policy(), self.shadow):
            scopes = dict(change.scopes)
            for setting, more in settings_behind(kill, wide).items():
                scopes[setting] = tuple(dict.fromkeys((*scopes.get(setting, ()), *more)))
            if scopes == change.scopes:
                break
            change = Change(self.policy, scopes, {setting: setting.loosest for setting in scopes})
        return change, kill


def _least(change: Change, setting: Setting, spares: Callable[[Change], bool]) -> Value:
    """A value that spares the run, and of which one step less does not."""
    scale: int = 10**setting.decimals

    def value(steps: int) -> Value:
        return steps / scale if setting.decimals else steps

    def is_enough(steps: int) -> bool:
        return steps >= most or spares(change.with_value(setting, value(steps)))

    most = int(setting.loosest * scale)
    low = int(min(change.present(setting, scope) or 0 for scope in change.scopes[setting]) * scale)
    span = 1
    while not is_enough(low + span):  # the answer is usually near the present value
        low, span = low + span, 2 * span
    return value(low + 1 + bisect_left(range(low + 1, low + span), True, key=is_enough))
