"""The rules that a policy enables for one agent and tool."""

from collections.abc import Iterator
from functools import lru_cache

from ...schemas.policy import Policy
from ...schemas.rules import Rules
from ..state.session import Session
from . import RULES
from .base import LimitRule, LoopRule, Rule
from .findings import Finding, Hit, Proposal


class RuleSet:
    def __init__(self, settings: Rules) -> None:
        enabled = [rule for kind in RULES if (rule := kind.of(settings)).enabled]
        self.settings = settings
        self.loops = [rule for rule in enabled if isinstance(rule, LoopRule)]
        self.limits = [rule for rule in enabled if isinstance(rule, LimitRule)]
        self.timed = [r for r in self.limits if type(r).deadlines is not LimitRule.deadlines]
        self.stateful = [rule for rule in enabled if type(rule).observe is not Rule.observe]
        self.has_shadow_loops = any(rule.shadow for rule in self.loops)

    def hits(self, session: Session, shadow: bool) -> Iterator[tuple[LoopRule, Hit]]:
        """The enforced loop rules, or those in shadow mode, that fire on the last call."""
        call = session.window[-1]
        for rule in self.loops if call.suspect else ():
            runs = rule.shadow == shadow and (call.gain == "nothing" or rule.reads_state)
            if runs and (hit := rule.detect(session, self.settings)):
                yield rule, hit

    def strongest(self, session: Session, shadow: bool) -> Finding:
        """The most confident of those hits, in words. There must be one."""
        rule, hit = max(self.hits(session, shadow), key=lambda found: found[1].confidence)
        confidence, (reason, advice) = round(hit.confidence, 3), rule.explain(hit)
        return Finding(rule.name, confidence, reason, advice, hit.calls, hit.cycle_length)

    def check_limits(self, session: Session, tick: float | None) -> list[Proposal]:
        proposals: list[Proposal] = []
        for rule in self.limits:
            proposals += rule.check(session, tick)
        return proposals


_rule_set = lru_cache(maxsize=1024)(RuleSet)  # most agents and tools have the same settings


@lru_cache(maxsize=8192)
def rules_for(policy: Policy, agent: str | None, tool: str | None) -> RuleSet:
    return _rule_set(policy.rules(agent, tool))
