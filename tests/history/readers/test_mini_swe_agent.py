import pytest

from tests.support.transcripts import (
    calls,
    events_with_turns,
    outline,
    read,
    sample,
    turns,
    write_document,
)

TASK = {"role": "user", "content": "Fix the test"}


def model(text, **more):
    return {"role": "assistant", "content": text} | more


def user(text, **extra):
    return {"role": "user", "content": text, "extra": extra}


@pytest.fixture
def run(tmp_path):
    def write(*messages, **info):
        trajectory = {"info": {"model_stats": {}} | info, "messages": [TASK, *messages]}
        return write_document(tmp_path / "run.traj.json", trajectory)

    return write


def test_the_bare_list_of_early_versions(tmp_path):
    path = write_document(tmp_path / "m.json", sample("mini-swe-agent.traj.json")["messages"])
    assert outline(events_with_turns(path)) == "UTcTc"
    assert turns(path)[0].text == "Testing."


def test_a_reply_with_two_commands_runs_none_and_the_complaint_is_no_person(run):
    twice = model("```bash\nls\n```\n```bash\npwd\n```"), user("Please provide EXACTLY ONE action")
    path = run(*twice, model("```bash\nls\n```"), user("Interrupted by user: wait"))
    assert outline(events_with_turns(path)) == "UTtcU"


def test_a_timeout_is_a_failure_whatever_the_command(run):
    killed = user("The last command <command>sleep 99</command> timed out and has been killed.")
    [call] = calls(run(model("```bash\nsleep 99\n```"), killed))
    assert (call.output, call.status) == ("timed out and has been killed.", "error")


def test_the_runs_own_pattern_finds_its_commands(run):
    config = {"agent": {"action_regex": "<sh>(.*?)</sh>"}}
    [call] = calls(run(model("<sh>ls\n-l</sh>"), user("a.py"), config=config))
    assert (call.args, call.output) == ({"command": "ls\n-l"}, "a.py")


def test_commands_that_cannot_be_found_are_an_error(run):
    [error] = read(run(model("RUN ls"), user("a.py"), exit_status="Submitted"))[1].errors
    assert "no command of it was found" in error


def test_version_2_with_parallel_calls_and_a_reply_that_it_could_not_parse(run):
    actions = [{"command": "ls"}, {"command": "cat b"}]
    results = [
        {"role": "tool", "content": "{}", "extra": {"raw_output": text, "returncode": code}}
        for text, code in (("a", 0), ("No b", 1))
    ]
    response = {"choices": [{"message": {"content": "Done?"}}], "usage": {"prompt_tokens": 9}}
    complaint = user("No tool calls", interrupt_type="FormatError", response=response, cost=0.5)
    path = run(model(None, extra={"actions": actions, "cost": 0.25}), *results, complaint)
    assert [(call.output, call.status) for call in calls(path)] == [("a", "ok"), ("No b", "error")]
    assert [(turn.text, turn.cost_usd) for turn in turns(path)] == [("", 0.25), ("Done?", 0.5)]


def test_a_total_cost_is_shared_and_a_run_that_gave_up_has_failed(run):
    step = model("```bash\nls\n```"), user("<returncode>0</returncode>")
    path = run(*step * 2, model_stats={"instance_cost": 1}, exit_status="LimitsExceeded")
    assert [turn.cost_usd for turn in turns(path)] == [0.5, 0.5]
    assert events_with_turns(path)[-1].outcome == "failure"


def test_the_default_template_of_version_1_prints_a_dict(run):
    seen = user("Observation: {'output': 'No', 'returncode': 2}")
    [call] = calls(run(model("```bash\nls\n```"), seen))
    assert (call.output, call.status) == ("{'output': 'No', 'returncode': 2}", "error")
    [error] = read(run(model("<run>ls</run>"), seen))[1].errors
    assert "1 tool result but no calls" in error
