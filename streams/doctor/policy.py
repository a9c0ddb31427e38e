"""Whether a policy applies to the agents and tools that are really there."""

from collections.abc import Collection, Iterator
from difflib import get_close_matches
from fnmatch import fnmatchcase

from ...detectors import Warden
from ...schemas.budgets import name_of
from ...schemas.events import ToolCall
from ...schemas.policy import Policy
from ...schemas.text import printable
from ..stats.reports import UNNAMED
from ..traffic import Traffic
from .checks import Check

_LOOP_CALLS = 100
_NAMES_SHOWN = 5


def check_policy(policy: Policy, traffic: Traffic) -> list[Check]:
    checks = [*_unmatched_sections(policy, traffic), *_unstopped_agents(policy, traffic)]
    text = f"Policy {policy.hash} stops a plain loop, and has no section that matches nothing"
    return checks or [Check("policy", "ok", text)]


def _unmatched_sections(policy: Policy, traffic: Traffic) -> Iterator[Check]:
    def unmatched(section: str, pattern: str, kind: str, seen: Collection[str]) -> Iterator[Check]:
        if not _matches(pattern, seen):
            text = f"[{printable(section)}] matches no {kind} seen"
            result = "problem" if traffic.tools else "note"  # with no traffic, nothing can match
            yield Check("policy", result, text, _suggestion(pattern, seen))

    agents = traffic.tools.keys() - {UNNAMED}
    for agent, table in policy.document.get("agents", {}).items():
        yield from unmatched(f"agents.{agent}", agent, "agent", agents)
        if matching := _matches(agent, agents):
            its_tools = {tool for name in matching for tool in traffic.tools[name]}
            for tool in table.get("tools", {}):
                yield from unmatched(f"agents.{agent}.tools.{tool}", tool, "tool", its_tools)
    tools = {tool for some in traffic.tools.values() for tool in some}
    for tool in policy.document.get("tools", {}):
        yield from unmatched(f"tools.{tool}", tool, "tool", tools)
    for budget_id, budget in policy.budgets.items():
        if budget.agent:
            yield from unmatched(f"budgets.{name_of(budget_id)}", budget.agent, "agent", agents)


def _matches(pattern: str, names: Collection[str]) -> list[str]:
    return [name for name in names if name == pattern or fnmatchcase(name, pattern)]


def _suggestion(pattern: str, seen: Collection[str]) -> str:
    by_lower_case = {name.lower(): name for name in sorted(seen)}
    if close := get_close_matches(pattern.lower(), by_lower_case, n=1):
        return f"Did you mean `{printable(by_lower_case[close[0]])}`?"
    names = ", ".join(printable(name, 40) for name in sorted(seen)[:_NAMES_SHOWN])
    return names and f"Seen: {names}{', …' * (len(seen) > _NAMES_SHOWN)}"


def _unstopped_agents(policy: Policy, traffic: Traffic) -> Iterator[Check]:
    """Judge a plain loop as each agent's. With no traffic, that tries the defaults."""
    for agent in sorted(traffic.tools) or [UNNAMED]:
        warden, name = Warden(policy), None if agent == UNNAMED else agent
        call = ToolCall(session_id="loop", agent=name, tool="probe", args="a", output="b")
        stops = [d for _ in range(_LOOP_CALLS) for d in warden.judge(call) if d.is_kill]
        if not stops:
            text = f"Agent {printable(agent)} is not stopped after {_LOOP_CALLS} identical calls"
            yield Check("policy", "problem", text, "See `loopwarden policy show --agent NAME`")
        elif all(stop.shadow for stop in stops):
            text = f"Agent {printable(agent)} is in shadow mode, so its loops are not stopped"
            yield Check("policy", "note", text)
