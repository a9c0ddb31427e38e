"""What is particular to Claude Code, Codex, SWE-agent, OpenHands and ATIF."""

from loopwarden.schemas import SessionEnd
from tests.support.transcripts import FIXTURES, calls, read, sample, write_document, write_lines


def test_a_claude_code_subagent_is_a_session_with_a_parent(tmp_path):
    lines = sample("claude-code.jsonl")
    write_lines(tmp_path / "s1.jsonl", lines)
    sidechain = [line | {"isSidechain": True, "agentId": "a7"} for line in lines]
    write_lines(tmp_path / "s1" / "subagents" / "agent-a7.jsonl", sidechain)
    write_lines(tmp_path / "s1" / "subagents" / "agent-a7.meta.json", [{"agentType": "Explore"}])
    sessions = [(call.session_id, call.parent_session_id) for call in calls(tmp_path)]
    assert sessions == [("s1", None)] * 2 + [("s1/a7", "s1")] * 2


def test_claude_code_calls_of_one_message_share_its_time_and_its_tokens(tmp_path):
    lines = sample("claude-code.jsonl")
    lines[6]["message"]["id"] = "m1"
    first, second = calls(write_lines(tmp_path / "s.jsonl", lines))
    assert (first.ts, first.tokens, second.tokens) == (second.ts, 100, None)


def test_claude_code_lines_that_are_written_again_count_once(tmp_path):
    twice = write_lines(tmp_path / "s.jsonl", sample("claude-code.jsonl") * 2)
    assert read(twice)[0] == read(FIXTURES / "claude-code.jsonl")[0]


def test_a_call_that_was_never_answered_keeps_its_place(tmp_path):
    lines = sample("claude-code.jsonl")
    del lines[4]
    assert [call.output for call in calls(write_lines(tmp_path / "s", lines))] == [None, "1 passed"]


def test_codex_output_loses_what_is_fresh_each_time_and_tokens_count_once():
    first, second = calls(FIXTURES / "codex.jsonl")
    assert first.output == "Process exited with code 1\nOutput:\nFAILED test_café"
    assert (first.tokens, second.tokens) == (100, 100)


def test_codex_custom_calls_searches_and_subagents(tmp_path):
    meta = {"id": "s2", "source": {"subagent": {"thread_spawn": {"parent_thread_id": "s1"}}}}
    items = [
        {"type": "web_search_call", "action": {"query": "pytest"}},
        {"type": "custom_tool_call", "name": "apply_patch", "input": "*** Begin", "call_id": "c"},
        {"type": "custom_tool_call_output", "call_id": "c", "output": "Exit code: 2\nOutput:\nno"},
    ]
    lines = [{"type": "session_meta", "payload": meta}]
    lines += ({"type": "response_item", "payload": item} for item in items)
    search, patch = calls(write_lines(tmp_path / "rollout.jsonl", lines))
    assert (search.tool, search.args, search.output) == ("web_search", {"query": "pytest"}, None)
    assert (patch.args, patch.status, patch.parent_session_id) == ("*** Begin", "error", "s1")


def test_swe_agent_history_serves_where_there_is_no_trajectory(tmp_path):
    run = sample("swe-agent.traj")
    del run["trajectory"]
    path = write_document(tmp_path / "swe-agent.traj", run)
    assert calls(path) == calls(FIXTURES / "swe-agent.traj")


def test_swe_agent_fails_by_giving_up_but_does_not_succeed_by_submitting(tmp_path):
    submitted = sample("swe-agent.traj") | {"info": {"exit_status": "submitted"}}
    events, _ = read(FIXTURES / "swe-agent.traj", write_document(tmp_path / "b.traj", submitted))
    assert [e.outcome for e in events if isinstance(e, SessionEnd)] == ["failure", None]


def test_openhands_events_in_a_file_each_are_one_session(tmp_path):
    for number, event in enumerate(sample("openhands-v1.jsonl")):
        write_document(tmp_path / "openhands-v1" / "events" / f"event-{number:05}-ab.json", event)
    write_document(tmp_path / "openhands-v1" / "base_state.json", {"agent": {}})
    assert calls(tmp_path) == calls(FIXTURES / "openhands-v1.jsonl")


def test_an_openhands_evaluation_has_a_run_and_its_outcome_on_each_line(tmp_path):
    runs = [
        {"instance_id": name, "history": sample("openhands-v0.json"), "report": {"resolved": ok}}
        for name, ok in (("a", True), ("b", False))
    ]
    events, report = read(write_lines(tmp_path / "output.jsonl", runs))
    ends = [(e.session_id, e.outcome) for e in events if isinstance(e, SessionEnd)]
    assert (ends, report.calls) == ([("a", "success"), ("b", "failure")], 4)


def test_atif_subagents_and_continuations_are_followed_and_read_once(tmp_path):
    main = sample("atif.json")
    main["steps"][2]["observation"]["results"][0]["subagent_trajectory_ref"] = [
        {"trajectory_path": "trajectory.helper.json"}
    ]
    main["subagent_trajectories"] = [sample("atif.json") | {"trajectory_id": "inner"}]
    main["continued_trajectory_ref"] = "trajectory.cont-1.json"
    write_document(tmp_path / "trajectory.json", main)
    write_document(tmp_path / "trajectory.cont-1.json", sample("atif.json"))
    write_document(tmp_path / "trajectory.helper.json", sample("atif.json") | {"session_id": "h"})
    for path in (tmp_path, tmp_path / "trajectory.json"):
        sessions = sorted((call.session_id, call.parent_session_id) for call in calls(path))
        assert sessions == [("h", "s1")] * 2 + [("s1", None)] * 4 + [("s1/inner", "s1")] * 2


def test_atif_is_followed_neither_out_of_its_folder_nor_in_a_circle(tmp_path):
    write_document(tmp_path / "outside.json", sample("atif.json"))
    for target, warnings in (("../outside.json", 1), ("a.json", 0)):
        run = sample("atif.json") | {"continued_trajectory_ref": target}
        _, report = read(write_document(tmp_path / "runs" / "a.json", run))
        assert (report.calls, len(report.warnings)) == (2, warnings)


def test_one_unnamed_atif_result_belongs_to_the_last_call_of_its_step(tmp_path):
    run = sample("atif.json")
    step = run["steps"][3]
    step["tool_calls"] += run["steps"].pop(2)["tool_calls"]
    del step["observation"]["results"][0]["source_call_id"]
    outputs = [call.output for call in calls(write_document(tmp_path / "a.json", run))]
    assert outputs == [None, "1 passed"]


def test_a_claude_code_call_that_is_streamed_twice_counts_once(tmp_path):
    use = {"type": "tool_use", "id": "t1", "name": "Bash", "input": {}}
    line = {"type": "assistant", "message": {"id": "m1", "content": [use]}}
    assert len(calls(write_lines(tmp_path / "s.jsonl", [line | {"uuid": n} for n in "ab"]))) == 1


def test_a_codex_header_needs_no_output_after_it(tmp_path):
    output = "Chunk ID: 4765f6\nWall time: 0.2 seconds\nProcess exited with code 1"
    items = [
        {"type": "function_call", "name": "exec_command", "arguments": "{}", "call_id": "c"},
        {"type": "function_call_output", "call_id": "c", "output": output},
    ]
    lines = [{"type": "response_item", "payload": item} for item in items]
    [call] = calls(write_lines(tmp_path / "s.jsonl", lines))
    assert (call.output, call.status) == ("Process exited with code 1", "error")


def test_openhands_results_find_their_actions_by_id_alone(tmp_path):
    events = [
        *({"kind": "ActionEvent", "id": n, "tool_name": n, "tool_call_id": n * 2} for n in "ab"),
        *({"kind": "ObservationEvent", "action_id": n, "observation": {"output": n}} for n in "ba"),
    ]
    found = calls(write_lines(tmp_path / "s.jsonl", events))
    assert [(call.tool, call.output) for call in found] == [("a", "a"), ("b", "b")]


def test_a_swe_agent_history_with_results_but_no_actions_is_an_error(tmp_path):
    history = [{"role": role, "content": "x", "agent": "main"} for role in ("assistant", "tool")]
    _, report = read(write_document(tmp_path / "a.traj", {"history": history}))
    assert "1 tool result but no calls" in report.errors[0]
