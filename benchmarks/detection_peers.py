"""Loop guards at their defaults. Each yields, for each event of a run, whether it stops there."""

import itertools
from contextlib import contextmanager
from unittest.mock import patch

import agentguard
import loop_guard
import orjson
from exoclaw_loop_detection import LoopDetectionPolicy
from rapidfuzz.distance import Levenshtein

from loopwarden.detectors import Warden
from loopwarden.schemas import ToolCall, UserTurn, load_policy


def loopwarden(policy):
    def guard(events):
        warden = Warden(policy)
        for event in events:
            yield any(decision.halts for decision in warden.judge(event))

    return guard


def by_turn(guard):
    """The peers know nothing of user turns or agents, so each turn and agent gets a new guard."""

    def guards(events):
        checks = {}
        for event in events:
            if type(event) is UserTurn:
                checks.clear()
            elif type(event) is ToolCall and event.agent not in checks:
                checks[event.agent] = guard()
            yield type(event) is ToolCall and checks[event.agent](event)

    return guards


@by_turn
def agent_loop_guard():
    guard = loop_guard.LoopGuard()
    stops = (loop_guard.Action.STOP, loop_guard.Action.ESCALATE)

    def check(call):
        output = call.output if isinstance(call.output, str | None) else _json(call.output)
        return guard.check(call.tool, call.args, output).action in stops

    return check


@by_turn
def exoclaw():
    policy, iterations = LoopDetectionPolicy(), itertools.count(1)

    def check(call):
        policy.record(call.tool, call.args)
        try:  # it never awaits, and an event loop would be most of its time
            policy.should_continue(next(iterations), []).send(None)
        except StopIteration as answer:
            return not answer.value

    return check


@by_turn
def agentguard47():
    guard = agentguard.LoopGuard()

    def check(call):
        try:
            guard.check(call.tool, call.args)
        except agentguard.LoopDetected:
            return True
        return False

    return check


def cap_of_40(events):
    calls = itertools.accumulate(type(event) is ToolCall for event in events)
    return (count >= 40 for count in calls)


@contextmanager
def quick_edit_distance():
    """agent-loop-guard would need hours for the corpus. rapidfuzz computes the same distances."""
    with patch("loop_guard.similarity.normalized_edit_distance", Levenshtein.normalized_distance):
        yield


def _json(value):
    return orjson.dumps(value).decode()


GUARDS = {
    **{f"Loopwarden `{p}`": loopwarden(load_policy(p)) for p in ("default", "eager", "cautious")},
    "agent-loop-guard 0.1.1": agent_loop_guard,
    "agentguard47 2.0.0": agentguard47,
    "exoclaw-loop-detection 0.1.0": exoclaw,
    "A cap of 40 calls": cap_of_40,
}
