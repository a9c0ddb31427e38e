"""What workers tell the fleet app.

Every value is absolute and carries the events offset that it was true at. The fleet app keeps the
highest, so a report that comes late or twice changes nothing. These are stored formats: add
fields at the end only, with defaults.
"""

from typing import Any, Literal

from msgspec import Struct, field
from xxhash import xxh32_intdigest

from ...schemas.budgets import SharedBudget
from ...schemas.decisions import Action
from .figures import OTHER, Figures, Table
from .summaries import ReviewSummary, SessionSummary

SLOT_SECONDS = 5
SLOTS = 60 // SLOT_SECONDS
MAX_SUCCESSES = 64  # of one tool, in one report
ERROR_BYTES = 400
NOTES_KEY = b"notes"
NOTES_SECONDS = 4.0  # between repeats
NOTES_LAST_SECONDS = 15.0  # for which notes hold if they are not repeated

MAX_AGENTS = 100
MAX_TOOLS = 200
MAX_PAIRS = 2000
MAX_MODELS = 50
MAX_LABEL_NAMES, MAX_LABEL_VALUES = 16, 50
UNNAMED = "(unnamed)"
NO_TOOL = ""  # the cell of what belongs to an agent as a whole

Pair = tuple[str, str]  # agent and tool


class Cell(Struct, array_like=True, gc=False):
    """The totals of one agent and tool."""

    sessions: int = 0
    calls: int = 0
    errors: int = 0
    no_args: int = 0
    cost_usd: float = 0.0
    tokens: int = 0
    kills: int = 0
    decisions: dict[str, int] = {}  # by "ACTION STRATEGY", or "shadow ACTION STRATEGY"
    patterns: dict[str, int] = {}
    turns: int = 0  # of a model; they are not calls
    recoveries: dict[str, int] = {}  # from a loop warning; by "STRATEGY" or "shadow STRATEGY"

    @property
    def figures(self) -> Figures:
        counts = self.calls, self.turns, self.errors, self.kills, self.no_args
        return Figures(self.cost_usd, self.tokens, *counts)

    def add(self, other: "Cell") -> None:
        self.sessions += other.sessions
        self.calls += other.calls
        self.turns += other.turns
        self.errors += other.errors
        self.no_args += other.no_args
        self.cost_usd += other.cost_usd
        self.tokens = min(self.tokens + other.tokens, 2**63 - 1)  # more could not be stored
        self.kills += other.kills
        for name, count in other.decisions.items():
            self.decisions[name] = self.decisions.get(name, 0) + count
        for name, count in other.patterns.items():
            self.patterns[name] = self.patterns.get(name, 0) + count
        for name, count in other.recoveries.items():
            self.recoveries[name] = self.recoveries.get(name, 0) + count


class Slot(Struct, array_like=True, gc=False):
    """A few seconds of all agents and tools together, for the live charts."""

    calls: int = 0
    errors: int = 0
    cost_usd: float = 0.0
    warnings: int = 0
    kills: int = 0
    turns: int = 0


class Minute(Struct, array_like=True, gc=False):
    """The totals of one events partition over one minute of the log's time."""

    start: int
    offset: int = -1
    cells: dict[Pair, Cell] = {}
    slots: list[Slot] = field(default_factory=lambda: [Slot() for _ in range(SLOTS)])
    models: Table = {}  # cost and tokens only, like the next
    labels: dict[str, Table] = {}  # by the label's name, and then by its value


class NameLimits:
    """Admits agents and tools up to the caps, and files later ones under `(other)`."""

    def __init__(self) -> None:
        self._agents: set[str] = set()
        self._tools: set[str] = set()
        self._pairs: set[Pair] = set()

    def fit(self, agent: str, tool: str) -> Pair:
        agent = _admit(self._agents, agent, MAX_AGENTS)
        if tool == NO_TOOL:
            return agent, tool
        if len(self._pairs) >= MAX_PAIRS and (agent, tool) not in self._pairs:
            return agent, OTHER
        pair = agent, _admit(self._tools, tool, MAX_TOOLS)
        self._pairs.add(pair)
        return pair


def _admit(names: set[str], name: str, most: int) -> str:
    if name != OTHER and len(names) < most:
        names.add(name)
    return name if name in names else OTHER


class ToolOutcome(Struct, array_like=True, frozen=True, gc=False):
    """A session's call to a tool failed or, if `error` is None, succeeded after a failure."""

    session_id: str
    tool: str
    error: bytes | None  # the start and the end of its output
    at: float
    since: float = 0.0  # when its calls to the tool began to fail; 0 if that is not known


def caller_key(session_id: str) -> int:
    """Stands for a session where it only has to be counted once."""
    return xxh32_intdigest(session_id.encode())


class ReadPosition(Struct, array_like=True, frozen=True):
    """How far a worker has read a partition."""

    partition: int
    offset: int = -1
    at: float = 0.0
    paused_until: float = 0.0


class Spend(Struct, array_like=True, gc=False):
    """What one partition has counted for one scope of a budget, in one period.

    It needs no offset: every field only grows, so the fleet app keeps the largest.
    """

    budget: str  # its id
    value: str
    until: float
    cost_usd: float = 0.0
    enforced: bool = False  # some of it is from an agent that is not in shadow mode
    extensions: dict[str, float] = {}  # dollars, by the id of the operator's command


class Gap(Struct, array_like=True, frozen=True, gc=False):
    """Spend that a bound or a budget cannot see."""

    kind: Literal["unfed_bound", "unfed_budget", "no_label", "no_price"]
    source: str  # an agent or, for `no_price`, a model
    limit: str = ""  # the bound, or the budget's name


class Notes(Struct, array_like=True):
    """What a worker repeats every few seconds, for as long as it has any."""

    budgets: dict[str, SharedBudget] = {}  # of its policy, by id
    gaps: list[tuple[Gap, float]] = []  # each with when it was last seen


class WorkerSettings(Struct, array_like=True):
    """What is in force at a worker. It is sent now and then, and in answer to a probe."""

    policy_hash: str
    policy: dict[str, Any]
    paused_until: float


class ScopeState(Struct, frozen=True):
    value: str
    spent_usd: float
    cap_usd: float  # with its extensions
    level: Action
    extensions: tuple[str, ...]  # the ids of the last few


class BudgetState(Struct, frozen=True):
    """A budget in the period under way, as the fleet app has added it up."""

    id: str
    name: str
    settings: SharedBudget
    until: float
    scope_count: int = 0
    full: bool = False  # it takes no further scopes in this period
    scopes: tuple[ScopeState, ...] = ()  # those nearest to their caps, and those just extended


class StatsReport(Struct, array_like=True):
    """One record of the totals topic. One that `status` or `doctor` reads has `NOTES_KEY`."""

    version: Literal[1]
    progress: ReadPosition
    minutes: list[Minute] = []
    sessions: list[SessionSummary] = []
    outcomes: list[ToolOutcome] = []
    successes: dict[str, dict[int, float]] = {}  # by tool and `caller_key`: when a call succeeded
    spends: list[Spend] = []
    notes: Notes | None = None
    budgets: list[BudgetState] | None = None  # from the fleet app, for `status`
    settings: WorkerSettings | None = None
    reviews: list[ReviewSummary] = []
