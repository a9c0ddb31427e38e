"""Subagents and compaction in real clients: no call counts twice, and nobody seems to speak."""

import json

import pytest

from tests.integrations.coding_clis import Opencode
from tests.integrations.guarded_runs import SUBTASK, TASK, WORDS
from tests.integrations.proxied.clients import CLIENTS, case
from tests.support.scripted_model import Call, Usage, if_no_tools

SUMMARY = f"<state_snapshot>{TASK}: two plants are known</state_snapshot>"


def codex_spawn(**more):
    spawn = Call("spawn_agent", {"task_name": "survey", "message": SUBTASK} | more, "collaboration")
    return [spawn, Call("wait_agent", {}, "collaboration")]


GEMINI_INVOKE = Call("invoke_agent", {"agent_name": "generalist", "prompt": SUBTASK})
GEMINI_COMPLETE = Call("complete_task", {"result": {"response": "Surveyed."}})
OPENCODE_TASK = Call("task", {"description": "Look", "prompt": SUBTASK, "subagent_type": "general"})

with_a_subagent = pytest.mark.parametrize(
    ("client", "delegation", "ending"),
    [
        case("codex-code-mode", codex_spawn(), "Surveyed.", variant="with its parent's history"),
        case("codex-code-mode", codex_spawn(fork_turns="none"), "Surveyed."),
        case("gemini-cli", [GEMINI_INVOKE], GEMINI_COMPLETE),
        case("opencode", [OPENCODE_TASK], "Surveyed."),
    ],
)


@with_a_subagent
def test_a_subagent_has_a_session_of_its_own(proxied, client, delegation, ending):
    apple, birch, cedar, daisy = map(client.call, ["apple", "birch", "cedar", "daisy"])
    done = proxied(client, {TASK: [apple, *delegation, birch], SUBTASK: [cedar, daisy, ending]})
    assert done.actions == [] and not done.was_advised and done.user_turns == []
    parents = {event.session_id: event.parent_session_id for event in done.events}
    parent, child = sorted(parents, key=lambda session: bool(parents[session]))
    assert (parents[parent], parents[child]) == (None, parent)
    assert done.words == {
        parent: ["apple", *(call.tool for call in delegation), "birch"],
        child: ["cedar", "daisy"],
    }


@with_a_subagent
def test_a_looping_subagent_is_stopped_alone(proxied, client, delegation, ending):
    loop = [client.call("apple")] * 24
    done = proxied(client, {TASK: [*delegation, client.call("birch")], SUBTASK: [*loop, ending]})
    assert done.actions == ["warn", "stop"] and done.was_told("warn", SUBTASK)
    assert all(decision.parent_session_id for decision in done.decisions)
    assert len(done.model.requests[SUBTASK]) <= 10 and done.user_turns == []
    assert done.reply == "Done."
    assert done.words[done.decisions[0].parent_session_id][-1] == "birch"


def summarise(request):
    """Also tells Gemini CLI who speaks next: the model, unless it is done."""
    text = json.dumps(request)
    if "next_speaker" in text:
        speaker = "user" if "The build works." in text else "model"
        return json.dumps({"reasoning": "It said so.", "next_speaker": speaker})
    is_codex = "client_metadata" in request  # whose code mode has no `tools`
    is_aside = "CONTEXT CHECKPOINT COMPACTION" in text if is_codex else if_no_tools(request)
    return SUMMARY if is_aside else None


# Gemini CLI compacts only between two replies with no call, which its check of the speaker allows.
@pytest.mark.parametrize(
    ("client", "tokens", "text", "settings"),
    [
        case("codex", 900_000, None, {}),
        case("codex-code-mode", 900_000, None, {}),
        case("gemini-cli", 600_000, "Now for the rest.", {"skipNextSpeakerCheck": False}),
        case("opencode", Opencode.CONTEXT, None, {}),
    ],
)
def test_compaction_stays_in_one_session(proxied, client, tokens, text, settings):
    apple, birch, cedar, daisy = map(client.call, ["apple", "birch", "cedar", "daisy"])
    full = Usage(tokens, 20)
    filling = [birch, [text, full]] if text else [[birch, full]]
    script = [apple, *filling, cedar, daisy, "The build works."]
    done = proxied(client, {TASK: script}, aside=summarise, **settings)
    last = json.dumps(done.model.requests[TASK][-1])
    assert SUMMARY in last and "All about apple" not in last
    assert done.reply.endswith("The build works.")
    assert done.actions == [] and not done.was_advised and done.user_turns == []
    # The last result before opencode compacts reaches the model only inside a transcript.
    last_before = [] if client is CLIENTS["opencode"] else ["birch"]
    assert [*done.words.values()] == [["apple", *last_before, "cedar", "daisy"]]


@pytest.mark.parametrize("client", [case("strands-short-window")])
def test_a_history_that_loses_its_beginning_stays_in_one_session(proxied, client):
    done = proxied(client, {TASK: [*map(client.call, WORDS[:6])]})
    assert "All about apple" not in json.dumps(done.model.requests[TASK][-1])
    assert done.actions == [] and not done.was_advised and done.user_turns == []
    assert [*done.words.values()] == [WORDS[:6]]
