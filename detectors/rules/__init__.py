"""The rules, one file each, and what other parts need to know about their strategies."""

from . import shared_budget
from .base import LoopRule, Rule, TurnRule
from .bounds import Budget
from .circuit_breaker import CircuitBreaker
from .courtesy_exchange import CourtesyExchange
from .cycle_detection import CycleDetection
from .degenerate_reply import DegenerateReply
from .empty_replies import EmptyReplies
from .exact_repeat import ExactRepeat
from .findings import StrategyLabel
from .fuzzy_repeat import FuzzyRepeat
from .output_stagnation import OutputStagnation
from .ping_pong import PingPong
from .repeated_refusal import RepeatedRefusal
from .restated_plan import RestatedPlan
from .silence import Silence
from .spawning import Spawning
from .state_cycle import StateCycle

# Of two that are equally confident, or propose the same level, the earlier names the decision.
RULES: tuple[type[Rule], ...] = (
    ExactRepeat,
    OutputStagnation,
    PingPong,
    CycleDetection,
    FuzzyRepeat,
    StateCycle,
    EmptyReplies,
    RepeatedRefusal,
    RestatedPlan,
    CourtesyExchange,
    DegenerateReply,
    Budget,
    CircuitBreaker,
    Spawning,
    Silence,
)

LABELS = {
    **{strategy: label for rule in RULES for strategy, label in rule.labels.items()},
    shared_budget.STRATEGY: shared_budget.LABEL,
    "contract_met": StrategyLabel("Goal reached"),
    "operator": StrategyLabel("By an operator", "by an operator"),
    "parent_stopped": StrategyLabel("Parent stopped", "with its parent"),
}
LOOP_STRATEGIES = {rule.name for rule in RULES if issubclass(rule, LoopRule | TurnRule)}
LIFTED_BY_USER_TURN = {name for rule in RULES if rule.lifted_by_user_turn for name in rule.labels}
CLEARED_BY_ANY_EVENT = {name for rule in RULES if rule.cleared_by_any_event for name in rule.labels}
