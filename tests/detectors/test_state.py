"""A session's state is small, and what one release stored the next one opens."""

import os
import random
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loopwarden.detectors import Holds, Session, Warden, judge
from loopwarden.schemas import LoopwardenError, Policy, decode_decision, encode, event_from
from loopwarden.schemas.events import EVENT_TYPES
from tests.support.data import ROOT
from tests.support.runs import actions, call, repeat, session, turn

STORED = Path(__file__).parent / "stored"


def test_state_is_small_and_flat_whatever_the_calls():
    rng, warden, sizes = random.Random(1), Warden(), []

    def text(lines):
        return "\n".join(rng.randbytes(20).hex() for _ in range(lines))

    steps = [call("t" * 256, text(9), text(200), state=text(1)) for _ in range(15)]
    for event in session([*steps * 100, call(output=text(25_000))], gap=1):
        warden.judge(event)
        sizes.append(len(warden.sessions["run"].dump()))
    assert max(sizes) < 1.1 * sizes[100]
    pages = [
        call("t" * 256, {"text": "a" * 200, "offset": n}, text(99), state=n) for n in range(99)
    ]
    talk = [turn(text(99), agent="a" * 256, status=s) for s in ["ok"] * 9 + ["error"] * 30]
    for event in session([*pages, *talk], gap=1):
        warden.judge(msgspec.structs.replace(event, seq=None, id=str(event.seq)))
        sizes.append(len(warden.sessions["run"].dump()))
    assert max(sizes) <= 10_500


def test_state_of_format_1_opens_and_carries_on():
    """It was saved after a start with bounds and a contract, and four identical calls."""
    state = Session.load((STORED / "session-1.msgpack").read_bytes())
    assert (state.level, state.usage.calls, state.declared.max_iterations) == ("warn", 4, 50)
    assert actions(judge(Policy(), state, session(repeat(6))[5])) == [(5, "stop")]
    assert Holds.load((STORED / "holds-1.msgpack").read_bytes()).active("outage search", 10)


def test_state_of_a_later_format_is_refused():
    with pytest.raises(LoopwardenError, match="from a later release"):
        Session.load(msgspec.msgpack.encode([2]))


def test_decisions_are_the_same_bytes_in_any_process():
    script = (
        "from tests.detectors.scenarios import *; from tests.support.runs import judged\n"
        "print([judged(steps(run), 5) for run in STUCK.values()])"
    )
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", script], cwd=ROOT, env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "12"
    )
    assert b"exact_repeat" in first
    assert first == second


few = st.sampled_from([None, "", "a", "# b\n", "é" * 300, [], {"ref": "e1"}, {"description": 1}])
limits = st.fixed_dictionaries({}, optional={"max_iterations": st.integers(1, 9)})
any_step = st.fixed_dictionaries(
    {
        "type": st.sampled_from([*["tool_call"] * 20, *EVENT_TYPES]),
        "tool": st.sampled_from(["search", "send", "sleep"]),
        "kind": st.just("outage"),
        "decision_id": st.just("d"),
        "verdict": st.just("wrong"),
    },
    optional={
        **dict.fromkeys(["args", "output", "state"], few),
        "agent": st.sampled_from("ab"),
        "seq": st.integers(0, 99),
        "ts": st.floats(0, 400),
        "status": st.just("error"),
        "bounds": limits,
    },
)


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(any_step, st.integers(1, 6)), max_size=15))
def test_any_log_gives_changes_of_level_that_a_restore_does_not_alter(runs):
    policy = Policy({"defaults": {"silence": {"warn_seconds": 30}, "ping_pong": {"shadow": True}}})
    kept, restored, ids = Warden(policy), Warden(policy), []
    ids_by_type = {"probe": "loopwarden-probe/1"}
    for step in (step for step, times in runs for _ in range(times)):
        event = event_from({"session_id": ids_by_type.get(step["type"], "s")} | step)
        before = kept.sessions.get("s", Session()).level
        decisions = [*kept.judge(event)]
        assert decisions == [*restored.judge(event)]
        assert decisions == [decode_decision(encode(decision)) for decision in decisions]
        changes = [d.action for d in decisions if not d.shadow and d.strategy != "operator"]
        assert changes[:1] != [before]
        restored.sessions = {k: Session.load(v.dump()) for k, v in restored.sessions.items()}
        ids += (decision.id for decision in decisions)
    assert len(ids) == len(set(ids))
