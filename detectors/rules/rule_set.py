"""The rules that a policy enables for one agent and tool."""

from functools import lru_cache

from ...schemas.policy import Policy
from ...schemas.rules import Rules
from ..state.session import Session
from ..state.window import Call
from . import RULES
from .base import LimitRule, LoopRule, Rule, TurnRule
from .bounds import Budget
from .findings import Finding


class RuleSet:
    def __init__(self, settings: Rules) -> None:
        enabled = [rule for kind in RULES if (rule := kind.of(settings)).is_active]
        self.settings = settings
        self.ignore_args = frozenset(settings.ignore_args)
        loops = [rule for rule in enabled if isinstance(rule, LoopRule)]
        self._loops = {shadow: [r for r in loops if r.shadow == shadow] for shadow in (False, True)}
        self.turn_rules = {r.fires_on.name: r for r in enabled if isinstance(r, TurnRule)}
        self.budget = Budget.of(settings)
        self.limits = [rule for rule in enabled if isinstance(rule, LimitRule)]
        self.timed = [r for r in self.limits if type(r).deadlines is not LimitRule.deadlines]
        self.stateful = [rule for rule in enabled if type(rule).observe is not Rule.observe]
        self.has_shadow_loops = bool(self._loops[True])

    def any_fires(self, session: Session, shadow: bool) -> bool:
        """Whether an enforced loop rule, or one in shadow mode, fires on the last call."""
        for rule in self._to_run(session.window[-1], shadow):
            if rule.detect(session, self.settings):
                return True
        return False

    def strongest(self, session: Session, shadow: bool) -> Finding:
        """The most confident of their hits, in words. There must be one."""
        rules = self._to_run(session.window[-1], shadow)
        hits = [(rule, hit) for rule in rules if (hit := rule.detect(session, self.settings))]
        rule, hit = max(hits, key=lambda found: found[1].confidence)
        confidence, (reason, advice) = round(hit.confidence, 3), rule.explain(hit)
        return Finding(rule.name, confidence, reason, advice, hit.calls, hit.cycle_length)

    def _to_run(self, call: Call, shadow: bool) -> list[LoopRule]:
        if call.gain == "nothing":
            return self._loops[shadow]
        if call.state is None or call.spared:
            return []
        return [rule for rule in self._loops[shadow] if rule.reads_state]


_rule_set = lru_cache(maxsize=1024)(RuleSet)  # most agents and tools have the same settings


@lru_cache(maxsize=8192)
def rules_for(policy: Policy, agent: str | None, tool: str | None) -> RuleSet:
    return _rule_set(policy.rules(agent, tool))
