"""What each type of event does to a session."""

from dataclasses import dataclass

from ..schemas.bounds import Bounds
from ..schemas.events import (
    Checkpoint,
    Event,
    Family,
    Pardon,
    Resume,
    SessionEnd,
    SessionStart,
    Stop,
    Tick,
    UserTurn,
)
from ..schemas.rules import Rules
from ..schemas.text import printable
from . import contracts, duplicates, limits, loops
from .bounds import CONTRACT_MET, exhausted, extended, inherited
from .findings import Finding
from .hearing import Hearing
from .holds import Holds
from .ladder import RANK, hits_after, rung
from .limits import Verdict

LIFTED_BY_A_PERSON_SPEAKING = {*loops.DETECTORS, "circuit_breaker", "silence"}


@dataclass(slots=True)
class Judgement(Hearing):
    """A hearing at a time of the log, under the holds of that time."""

    at: float | None
    holds: Holds | None

    @property
    def rules(self) -> Rules:
        """Those that apply to the session as a whole."""
        return self.policy.rules(self.session.agent, None)

    def on_call(self, rules: Rules) -> None:
        self.count_defiance(rules.ladder)
        self._weigh([] if rules.exempt else self._climb(rules))

    def on_own(self, event: Event) -> None:
        session = self.session
        match event:
            case SessionStart():
                session.declared = event.bounds or session.declared
                session.contract = event.contract or session.contract
                if (event.checkpoints or event.contract) and session.meter.checkpoints is None:
                    session.meter.checkpoints = 0
                self._weigh([])
            case Checkpoint():
                self._on_checkpoint(event)
            case UserTurn():
                self._on_user_turn()
            case Resume():
                self._lift("Resumed", event.bounds or Bounds())
            case Pardon():
                session.memory.pardon()
                self._lift(_because("Pardoned", event.reason), Bounds())
            case Stop():
                self._on_stop(event)
            case SessionEnd():
                self._on_end()
            case _:
                pass

    def on_news(self, event: Tick | Family) -> None:
        """Our own events can raise the level, but are no sign of life."""
        session, at = self.session, self.at
        found: list[Verdict] = []
        if isinstance(event, Family):
            session.meter.add_family(event)
        elif at is not None and session.last_at is not None and not session.enforced.halted:
            session.ticked_at = at
            session.meter.tick(at)
            found += limits.silence(at - session.last_at, self.rules)
        self.raise_level(self._unless_paused([*limits.verdicts(session, self.rules), *found]))

    def _on_checkpoint(self, event: Checkpoint) -> None:
        session, rules = self.session, self.rules
        session.meter.add_checkpoint(event)
        contract = None if event.ok is False else session.contract
        if contract is None or contracts.unmet(contract, event.output, event.metrics or {}):
            self.count_defiance(rules.ladder)
            self._weigh([])
        elif not session.standing(rules.shadow).halted:
            self.decide("stop", CONTRACT_MET, rules.shadow)

    def _on_user_turn(self) -> None:
        session = self.session
        session.memory.forget()
        session.turn_calls = 0
        for standing, shadow in self.standings():
            standing.hits = 0
            if standing.strategy in LIFTED_BY_A_PERSON_SPEAKING:
                self.release(shadow, "A person spoke, so the evidence starts afresh")

    def _on_stop(self, event: Stop) -> None:
        strategy, reason = {
            "operator": ("operator", "Stopped by an operator"),
            "parent": ("parent_stopped", "Its parent session was stopped"),
        }[event.by]
        reason = _because(reason, event.reason)
        standing = self.session.enforced
        if not standing.halted:
            self.decide("stop", Finding(strategy, 1.0, reason, f"{reason}. Make no more calls."))
        elif standing.strategy != "contract_met":
            standing.strategy = strategy  # from now on a user's turn does not lift it

    def _on_end(self) -> None:
        """Of a run that was killed, keep what `resume` needs to go on with it."""
        session = self.session
        session.run += 1
        session.marks = duplicates.beyond_the_run(session.marks)
        if session.enforced.halted and session.enforced.strategy != "contract_met":
            session.memory.forget_outputs()
        else:
            session.start_afresh()
        session.ended = True

    def _lift(self, reason: str, allowance: Bounds) -> None:
        """Let the session go on. A used-up bound with no allowance is granted once more."""
        session, rules = self.session, self.rules
        if session.enforced.strategy == "contract_met":
            return
        bounds, usage = limits.bounds_in_force(session, rules), session.usage
        again = exhausted(bounds, usage, inherited(limits.stage_bounds(session, rules), bounds))
        if (allowance := inherited(allowance, again)) or rules.bounds.required:
            session.granted = extended(session.granted or Bounds(), usage, allowance)
        if session.enforced.halted:
            session.meter.restart_clocks(self.at)
        session.memory.forget()
        session.turn_calls = session.meter.descendants = session.meter.depth = 0
        for _, shadow in self.standings():
            self.release(shadow, reason)

    def _climb(self, rules: Rules) -> list[Verdict]:
        """Move up or down the ladder by what the loop detectors make of the last call."""
        window, verdicts = self.session.window, list[Verdict]()
        if loops.any_in_shadow(rules):
            self.session.standing(shadow=True)
        for standing, shadow in self.standings():
            if standing.halted:
                continue
            found = any(loops.hits(window, rules, shadow))
            standing.hits = hits_after(standing.hits, window, found, rules)
            if found:
                standing.hits = min(standing.hits, self._ceiling(rules))
                action = rung(standing.hits, rules.ladder)
                rises = RANK[action] > RANK[standing.level]
                if rises and (finding := loops.strongest(window, rules, shadow)):
                    verdicts.append(Verdict(action, finding, shadow))
        return verdicts

    def _ceiling(self, rules: Rules) -> int:
        """The most hits that the fleet's holds let a session gather."""
        ladder, at, holds = rules.ladder, self.at, self.holds
        if holds and holds.until:
            if holds.outage_behind(self.session.window, at):
                return min(ladder.warn, ladder.stop - 1)
            capped = holds.active("cap", at) and self.event.session_id not in holds.permits
            if capped or holds.active("pause", at):
                return ladder.stop - 1
        return ladder.stop

    def _weigh(self, found: list[Verdict]) -> None:
        rules = self.rules
        if limits.any_near(self.session, rules):
            found = [*self._unless_paused([*limits.verdicts(self.session, rules)]), *found]
        if found:
            self.raise_level(found)
        self.recover(found)

    def _unless_paused(self, verdicts: list[Verdict]) -> list[Verdict]:
        """While enforcement is paused, nothing goes beyond a warning."""
        if self.holds and self.holds.active("pause", self.at):
            return [verdict._replace(action="warn") for verdict in verdicts]
        return verdicts


def _because(what: str, reason: str | None) -> str:
    return f"{what}: {printable(reason)}" if reason else what
