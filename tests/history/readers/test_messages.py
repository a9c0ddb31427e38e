import pytest

from tests.support.transcripts import calls, read, write_document, write_lines

ASK = {"role": "user", "content": "Fix the test"}


def turn(call_id, arguments="{}", output="ok"):
    call = {"id": call_id, "function": {"name": "run", "arguments": arguments}}
    return [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call_id, "content": output},
    ]


def by_session(found):
    sessions = {}
    for call in found:
        sessions.setdefault(call.session_id, []).append(call.output)
    return list(sessions.values())


@pytest.mark.parametrize("prefix", ["c", "call_ZmB9EgIYRQnk2Qdc"])
@pytest.mark.parametrize("wrap", [lambda m: {"messages": m}, lambda m: m], ids=["object", "list"])
def test_logged_requests_repeat_their_history_and_each_call_counts_once(tmp_path, prefix, wrap):
    histories, log = {name: [ASK | {"content": name}] for name in "ab"}, []
    for step in range(3):
        for name, history in histories.items():
            history += turn(f"{prefix}{name}{step}", output=f"{name}{step}")
            log.append(wrap(list(history)))
    path = write_lines(tmp_path / "log.jsonl", log)
    assert by_session(calls(path)) == [["a0", "a1", "a2"], ["b0", "b1", "b2"]]
    assert len(read(path)[0]) == 8  # and so does each user's turn


def test_runs_of_one_task_that_begin_alike_stay_whole_and_apart(tmp_path):
    runs = [{"messages": [ASK, *turn("c0"), *turn("c1", f'"{way}"', way)]} for way in "ab"]
    assert by_session(calls(write_document(tmp_path / "r.json", runs))) == [
        ["ok", "a"],
        ["ok", "b"],
    ]


@pytest.mark.parametrize("call_id", ["c0", "call_ZmB9EgIYRQnk2Qdc"])
def test_an_id_that_recurs_within_a_list_is_a_new_call(tmp_path, call_id):
    assert len(calls(write_lines(tmp_path / "m.jsonl", [ASK, *turn(call_id) * 5]))) == 5


def test_invalid_arguments_stay_text(tmp_path):
    [call] = calls(write_document(tmp_path / "m.json", turn("c0", '{"path": ')))
    assert call.args == '{"path": '


def test_older_and_newer_forms_of_an_openai_call(tmp_path):
    messages = [
        {"role": "assistant", "function_call": {"name": "old", "arguments": '{"n": 1}'}},
        {"role": "function", "name": "old", "content": "one"},
        {"type": "function_call", "name": "new", "arguments": '{"n": 2}', "call_id": "c"},
        {"type": "function_call_output", "call_id": "c", "output": "two"},
    ]
    found = [(c.tool, c.args, c.output) for c in calls(write_document(tmp_path / "m", messages))]
    assert found == [("old", {"n": 1}, "one"), ("new", {"n": 2}, "two")]


def test_images_become_digests_that_tell_them_apart(tmp_path):
    shots = [[{"type": "image", "source": {"data": data * 5000}}] for data in "aab"]
    messages = [message for n, shot in enumerate(shots) for message in turn(f"c{n}", output=shot)]
    one, same, other = (call.output for call in calls(write_document(tmp_path / "m", messages)))
    assert one == same != other and len(one) < 30
