"""Judges runs in this process, with the same core and policy as a worker."""

import logging
import time
from collections.abc import Callable
from pathlib import Path

import msgspec
import orjson

from ...detectors import Warden
from ...schemas.decisions import Decision
from ...schemas.events import Event
from ...schemas.policy import Policy, load_policy
from ...schemas.wire import event_from
from ..active import ActiveDecisions, Received
from ..pricing import BOUND_INPUTS, Prices
from ..scrub import Scrubber
from ..snapshot import snapshot
from .runs import BaseSupervisor, Run

log = logging.getLogger("loopwarden")


class Supervisor(BaseSupervisor):
    """Needs no broker. `policy` may be a TOML file or the name of a preset.

    >>> with Supervisor().start() as run:
    ...     for _ in range(3):
    ...         run.record("ls", {"path": "src"}, "a.py")
    ...     run.check()[:33]
    '[Loopwarden] You have called ls({'
    """

    def __init__(
        self,
        policy: Policy | str | Path | None = None,
        *,
        agent: str | None = None,
        prices: Prices | str | Path | None = None,
        on_decision: Callable[[Decision], object] | None = None,
    ) -> None:
        self._warden = Warden(policy if isinstance(policy, Policy) else load_policy(policy))
        self._on_decision = on_decision
        self._scrubber = Scrubber()
        self._active = ActiveDecisions()
        self._unfed: set[str] = set()
        if self._warden.policy.budgets:
            log.warning("A `Supervisor` applies no budget across sessions; that needs the workers")
        super().__init__(agent, self._warden.policy.idle_seconds, prices)

    def send(self, event: Event) -> None:
        try:
            for decision in self._judge(self._as_emitted(event)):
                log.warning("%s %s: %s", decision.action, decision.session_id, decision.reason)
                if self._on_decision:
                    self._on_decision(decision)
        except Exception:
            log.exception("Loopwarden could not handle an event; the agent carries on")

    def standing(self, run: Run) -> Decision | None:
        return self._active.cause(run.session_id)

    def _as_emitted(self, event: Event) -> Event:
        """What a worker would get: JSON, priced, with no secrets to quote and of a bounded size."""
        fields = {"type": event.__struct_config__.tag, **msgspec.structs.asdict(event)}
        return self._scrubber.event(self.prices.priced(event_from(orjson.loads(snapshot(fields)))))

    def _judge(self, event: Event) -> list[Decision]:
        with self._lock:
            result = self._warden.process(event)
            self._warn_once_of(result.unfed, event.session_id)
            decisions = list(result.decisions)
            for decision in decisions:
                if not decision.shadow:
                    self._active.add(Received(decision, now := time.time(), now))
        return decisions

    def _warn_once_of(self, unfed: tuple[str, ...], session_id: str) -> None:
        for bound in unfed:
            if bound not in self._unfed:
                self._unfed.add(bound)
                message = "`%s` cannot stop the session %r: it has not reported %s"
                log.warning(message, bound, session_id, BOUND_INPUTS[bound])

    def _forget(self, session_id: str) -> None:
        self._warden.sessions.pop(session_id, None)
        self._active.lift(session_id)
