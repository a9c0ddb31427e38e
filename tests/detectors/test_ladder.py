"""How a session's level changes, and what makes a decision the one it is."""

from loopwarden.detectors import Warden
from loopwarden.schemas import Policy, ToolCall, event_from
from tests.support.runs import actions, call, fresh, judged, repeat, session

TURN, PARDON, END = ({"type": kind} for kind in ("user_turn", "pardon", "session_end"))


def levels(decisions):
    return [decision.action for decision in decisions]


def feed(events, warden=None):
    warden = warden or Warden()
    return [decision for event in events for decision in warden.judge(event)]


def test_the_rungs_are_settings():
    ladder = {"warn": 2, "stop": 4, "escalate": 9}
    decisions = judged(repeat(20), ladder=ladder, progress={"enabled": False})
    assert actions(decisions) == [(2, "warn"), (4, "stop"), (9, "escalate")]


def test_a_warned_session_recovers():
    assert actions(judged(repeat(3) + fresh(5))) == [(2, "warn"), (4, "continue")]


def test_a_stop_stands_through_progress_and_escalates_once():
    assert actions(judged(repeat(5) + fresh(20))) == [(2, "warn"), (4, "stop"), (7, "escalate")]


def test_an_escalation_says_what_the_stop_was_for():
    assert judged(repeat(8))[-1].reason == (
        "Still running after a stop for repeating one call: 3 more tool calls since then"
    )


def test_a_person_speaking_lifts_a_loop_stop_and_a_new_loop_is_caught():
    decisions = judged([*repeat(5), TURN, *repeat(5)])
    assert levels(decisions) == ["warn", "stop", "continue", "warn", "stop"]
    assert len({decision.id for decision in decisions}) == 5


def test_a_pardon_allows_that_loop_and_no_other():
    decisions = judged([*repeat(5), PARDON, *repeat(30), *repeat(5, args="pwd", output="/")])
    assert actions(decisions)[2:] == [(5, "continue"), (38, "warn"), (40, "stop")]


def test_an_operators_stop_is_lifted_only_by_an_operator():
    stop = {"type": "stop", "reason": "wrong\x1b[2J repo"}
    decisions = judged([call(), stop, TURN, PARDON])
    assert actions(decisions) == [(1, "stop"), (3, "continue")]
    assert decisions[0].reason == "Stopped by an operator: wrong [2J repo"


def test_a_session_that_ends_and_starts_again_gets_new_ids():
    first, second = (feed(session([*repeat(5), END]) * 2)[index] for index in (1, 4))
    assert (first.action, first.seq) == (second.action, second.seq) == ("stop", 4)
    assert first.id != second.id


def test_a_runtime_that_counts_from_zero_again_is_still_watched():
    assert actions(feed(session(fresh(10)) + session(repeat(5)))) == [(2, "warn"), (4, "stop")]


def test_position_stands_in_for_a_missing_seq():
    events = [ToolCall(session_id="s", tool="ls", args="", output="a")] * 5
    assert actions(feed(events)) == [(2, "warn"), (4, "stop")]


def test_an_id_counts_once_within_the_last_128_events():
    def calls_counted(between):
        warden, twice = Warden(), event_from({"session_id": "run", "id": "x"} | call())
        feed([twice, *session(fresh(between)), twice], warden)
        return warden.sessions["run"].usage.calls - between

    assert (calls_counted(127), calls_counted(128)) == (1, 2)


def test_sessions_do_not_share_evidence():
    assert feed(event for name in "abcdef" for event in session(repeat(2), session_id=name)) == []


def test_an_exempt_tool_is_not_judged_and_hides_no_other_loop():
    policy = Policy({"tools": {"poll": {"exempt": True}}})
    assert judged(repeat(30, tool="poll"), policy=policy) == []
    assert actions(judged([call(), call("poll")] * 5, policy=policy)) == [(4, "warn"), (8, "stop")]


def test_an_agent_in_shadow_is_judged_alike_but_marked():
    policy = Policy({"agents": {"new": {"shadow": True}}})
    shadowed, enforced = (judged(repeat(9, agent=name), policy=policy) for name in ("new", "old"))
    assert actions(shadowed) == actions(enforced)
    assert [decision.shadow for decision in shadowed + enforced] == [True] * 3 + [False] * 3


def test_a_decision_carries_its_context():
    policy = Policy()
    fields = {"agent": "coder", "labels": {"team": "a"}, "parent_session_id": "boss"}
    stop = judged(repeat(5, **fields), policy=policy)[1]
    assert (stop.agent, stop.labels, stop.parent_session_id) == ("coder", {"team": "a"}, "boss")
    assert (stop.policy, stop.evidence.seqs) == (policy.hash, (0, 1, 2, 3, 4))
    assert "bash(ls) 5 times in a row" in stop.advice
