"""Which events a series of hooks gives. The clock is the test's, and there is no gateway."""

import msgspec
import pytest

from loopwarden.schemas import ModelTurn, SessionEnd, ToolCall, UserTurn, event_from
from loopwarden.streams.gateway.hooks import DIALECTS
from loopwarden.streams.gateway.hooks.payload import Payload

AT_ONCE, SECOND, HOUR = 0.001, 1, 3600
PATCH = {"tool_name": "apply_patch", "tool_input": {"command": "*** Begin Patch"}}
LOOKUP = {"tool_name": "mcp__people__lookup", "tool_input": {"name": "nobody"}}
BUILD = {"tool_name": "Bash", "tool_input": {"command": "make"}}
READ = {"tool_name": "read_file", "tool_input": {"file_path": "main.py"}}
PUSH = {"tool_name": "run_shell_command", "tool_input": {"command": "git push"}}
MAIN, SUBAGENT = "<session_context>", "Survey the sources"  # how their requests open


class Session:
    def __init__(self, cli):
        self.dialect = DIALECTS[cli]
        self.reporter = self.dialect.reporter("s")
        self.now, self.events = 1.8e9, []

    def hook(self, name, *parts, after=SECOND, **fields):
        for part in parts:
            fields |= part
        payload = msgspec.convert({"session_id": "s", "hook_event_name": name} | fields, Payload)
        kind = self.dialect.hook_kinds[name]
        self.now += after
        payload.agent_id = self.reporter.subagent_of(kind, payload)
        self.events += map(event_from, self.reporter.events(kind, payload, False, self.now))

    @property
    def calls(self):
        return [event for event in self.events if type(event) is ToolCall]

    @property
    def results(self):
        return [(call.status, call.output) for call in self.calls]


class Codex(Session):
    def __init__(self):
        super().__init__("codex")

    def begin(self, call, number, **more):
        self.hook("PreToolUse", call, tool_use_id=f"call_{number}", **more)

    def finish(self, call, number, **more):
        result = {"tool_use_id": f"call_{number}", "tool_response": f"result {number}"}
        self.hook("PostToolUse", call, result, **more)


class Gemini(Session):
    def __init__(self):
        super().__init__("gemini")

    def ask_model(self, opening=MAIN, said=()):
        request = {"messages": [{"role": "user", "content": text} for text in (opening, *said)]}
        usage = {"promptTokenCount": 900, "candidatesTokenCount": 20, "thoughtsTokenCount": 5}
        reply = {"candidates": [{"finishReason": "STOP"}], "usageMetadata": usage}
        self.hook("BeforeModel", llm_request=request)
        self.hook("AfterModel", llm_request=request, llm_response=reply)

    def begin(self, call, **more):
        self.hook("BeforeTool", call, **more)

    def finish(self, call, text="done", **more):
        self.hook("AfterTool", call, tool_response={"llmContent": text}, **more)

    def run(self, call, text="done"):
        self.begin(call)
        self.finish(call, text)


def invoke(task):
    return {"tool_name": "invoke_agent", "tool_input": {"prompt": task}}


@pytest.fixture
def codex():
    return Codex()


@pytest.fixture
def gemini():
    return Gemini()


@pytest.mark.parametrize(
    ("call", "pace", "seen"),
    [(PATCH, SECOND, 19), (PATCH, AT_ONCE, 19), (LOOKUP, SECOND, 19), (LOOKUP, AT_ONCE, 15)],
)
def test_repeated_attempts_fail_as_they_come_and_the_rest_with_the_turn(codex, call, pace, seen):
    for number in range(20):
        codex.begin(call, number, after=pace)
    assert codex.results == [("error", None)] * seen
    codex.hook("Stop")
    assert [each.id for each in codex.calls] == [f"call_{number}" for number in range(20)]
    assert {each.tool for each in codex.calls} == {call["tool_name"]}


def test_a_slow_attempt_shows_a_whole_burst_before_it_to_have_failed(codex):
    for number in range(4):
        codex.begin(LOOKUP, number, after=AT_ONCE)
    codex.begin(LOOKUP, 4)
    assert codex.results == [("error", None)] * 4


def test_a_patch_has_failed_once_any_other_call_begins(codex):
    codex.begin(PATCH, 0)
    codex.begin(BUILD, 1)
    codex.finish(BUILD, 1)
    assert codex.results == [("error", None), (None, "result 1")]
    assert codex.calls[0].ts == 1.8e9 + SECOND


@pytest.mark.parametrize("call", [PATCH, LOOKUP, BUILD])
def test_a_call_that_is_slow_or_awaits_approval_counts_once_with_its_result(codex, call):
    codex.begin(call, 0)
    codex.finish(call, 0, after=HOUR)
    codex.hook("Stop")
    codex.hook("SessionEnd")
    assert codex.results == [(None, "result 0")]


@pytest.mark.parametrize(
    ("calls", "pace"),
    [
        ([LOOKUP | {"tool_input": {"name": name}} for name in "abcdefghijkl"] + [BUILD], SECOND),
        ([LOOKUP] * 5, AT_ONCE),
        ([PATCH, BUILD, LOOKUP], AT_ONCE),
    ],
    ids=["different", "equal", "with a patch"],
)
def test_parallel_calls_count_once_each_with_their_results(codex, calls, pace):
    for number, call in enumerate(calls):
        codex.begin(call, number, after=pace)
    for number, call in enumerate(calls):
        codex.finish(call, number)
    codex.hook("SessionEnd")
    assert codex.results == [(None, f"result {number}") for number in range(len(calls))]


def test_a_command_may_outlast_a_patch_and_the_turn(codex):
    codex.begin(BUILD, 0)
    codex.begin(PATCH, 1)
    codex.finish(PATCH, 1)
    codex.hook("Stop")
    codex.hook("UserPromptSubmit")
    codex.finish(BUILD, 0)
    assert codex.results == [(None, "result 1"), (None, "result 0")]


def test_a_command_that_is_started_again_counts_once_and_not_as_a_failure(codex):
    codex.begin(BUILD, 0)
    codex.begin(BUILD, 1)
    codex.finish(BUILD, 0)
    codex.hook("SessionEnd")
    assert [(call.id, call.status) for call in codex.calls] == [("call_0", None), ("call_1", None)]


def test_hooks_that_come_twice_count_once(codex):
    for step in (codex.begin, codex.begin, codex.finish, codex.finish, codex.begin):
        step(PATCH, 0)
    codex.hook("SessionEnd")
    assert codex.results == [(None, "result 0")]


def test_a_patch_given_to_the_shell_counts_as_the_patch_alone(codex):
    codex.begin(BUILD, 0)
    codex.begin(PATCH, 1, parent_tool_use_id="call_0")
    codex.begin(PATCH, 2, review_only=True)
    codex.hook("SessionEnd")
    assert [(call.id, call.status) for call in codex.calls] == [("call_1", "error")]


def test_subagents_do_not_end_each_others_calls_and_end_with_their_parent(codex):
    codex.begin(PATCH, 0, agent_id="a")
    codex.begin(PATCH, 0, agent_id="b")
    codex.hook("Stop")
    codex.finish(PATCH, 0, agent_id="a")
    codex.hook("SessionEnd")
    assert [(c.session_id, c.status) for c in codex.calls] == [("s/a", None), ("s/b", "error")]
    assert [e.session_id for e in codex.events if type(e) is SessionEnd] == ["s/a", "s/b", "s"]


def test_attempts_are_not_kept_without_limit(codex):
    for number in range(300):
        codex.begin(LOOKUP | {"tool_input": {"name": number}}, number)
    assert [call.args["name"] for call in codex.calls] == list(range(300 - 256))


@pytest.mark.parametrize(
    ("prompt", "is_a_person"),
    [
        ({"prompt": "Why is there a <task-notification> in the log?"}, True),
        ({"prompt": "<system-reminder>Plan mode is on.</system-reminder> Go on"}, True),
        ({"prompt": "Go on", "source": "user"}, True),
        ({"prompt": "<task-notification>\n<status>failed</status>\n</task-notification>"}, False),
        ({"prompt": "Check the build again", "source": "loop_wakeup"}, False),
    ],
)
def test_only_a_persons_prompt_is_a_user_turn(prompt, is_a_person):
    claude = Session("claude-code")
    claude.hook("UserPromptSubmit", prompt)
    assert [type(event) for event in claude.events] == [UserTurn] * is_a_person


@pytest.mark.parametrize(
    "text",
    [
        "Output: up\nBackground PIDs: {0}, {0}1\nProcess Group PGID: {0}",
        "Command is running in background. PID: {0}. Initial output:\nup",
        "Command moved to background (PID: {0}). Output hidden.",
    ],
)
def test_geminis_process_ids_do_not_make_an_output_new(gemini, text):
    for pid in (4711, 4790):
        gemini.run(PUSH, text.format(pid))
    assert gemini.results[0] == gemini.results[1] and "47" not in gemini.calls[0].output


def test_a_denied_call_has_failed_when_the_model_is_asked_again(gemini):
    gemini.ask_model()
    gemini.begin(PUSH)
    gemini.run(READ)
    gemini.ask_model()
    assert gemini.results == [("ok", "done"), ("error", None)]
    turns = [event for event in gemini.events if type(event) is ModelTurn]
    assert [(turn.input_tokens, turn.output_tokens) for turn in turns] == [(900, 25)] * 2


def test_equal_calls_of_one_reply_may_each_wait_for_approval(gemini):
    gemini.ask_model()
    for _ in range(8):
        gemini.begin(PUSH, after=HOUR)
    for _ in range(8):
        gemini.finish(PUSH)
    gemini.ask_model()
    assert gemini.results == [("ok", "done")] * 8


def test_with_no_model_hooks_a_result_that_comes_late_is_not_counted_again(gemini):
    for step in (gemini.begin, gemini.begin, gemini.finish, gemini.finish):
        step(PUSH)
    gemini.hook("SessionEnd")
    assert len(gemini.calls) == 2


def test_a_call_that_a_person_edits_before_approving_it_counts_once(gemini):
    gemini.begin(PUSH)
    gemini.finish(PUSH | {"tool_input": {"command": "git push -n"}})
    gemini.hook("SessionEnd")
    assert [(c.args, c.status) for c in gemini.calls] == [({"command": "git push -n"}, "ok")]


def test_a_reply_that_leads_to_no_hook_made_an_invalid_call_unless_someone_speaks(gemini):
    gemini.ask_model()
    gemini.ask_model(said=["Please continue."])
    assert gemini.calls == []
    gemini.ask_model(said=["Please continue."])
    assert [(call.tool, call.status) for call in gemini.calls] == [("invalid_call", "error")]


@pytest.mark.parametrize("model_hooks", [True, False])
def test_geminis_subagents_in_turn_are_each_a_session(gemini, model_hooks):
    for task in "ab":
        if model_hooks:
            gemini.ask_model()
        gemini.begin(invoke(task))
        if model_hooks:
            gemini.ask_model(SUBAGENT)
        gemini.run(READ)
        gemini.finish(invoke(task))
    gemini.run(READ)
    gemini.hook("SessionEnd")
    assert [call.parent_session_id for call in gemini.calls] == ["s", None, "s", None, None]
    first, second = (call.session_id for call in gemini.calls if call.parent_session_id)
    assert [e.session_id for e in gemini.events if type(e) is SessionEnd] == [first, second, "s"]
    assert first != second


def test_geminis_subagents_at_once_share_a_session_in_which_each_may_make_a_call(gemini):
    gemini.ask_model()
    for task in "abc":
        gemini.begin(invoke(task))
    gemini.ask_model(SUBAGENT)
    for step in [*[gemini.begin] * 3, *[gemini.finish] * 3] * 2:
        step(READ)
    assert len({call.session_id for call in gemini.calls} - {"s"}) == 1
    assert [call.args for call in gemini.calls] == [READ["tool_input"], None, None] * 2
    assert {call.status for call in gemini.calls} == {"ok"}
