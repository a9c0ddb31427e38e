"""The workers' decisions reach the model and the agent."""

import json

import pytest

from loopwarden.history.readers.api_bodies import response_of
from loopwarden.history.readers.api_streams import joined
from tests.support.gateway import unique
from tests.support.kafka import decisions, eventually, send
from tests.support.model_proxy import AGENTS, WITH_HISTORY, Anthropic, Chat, Gemini, Responses
from tests.support.scripted_model import Call

STOPPED = "Loopwarden stopped this run"
LS = Call("bash", {"command": "ls"})
PAUSE = 0.3  # before each reply, for as long as a worker may take to decide


def varied(count):
    return [Call("bash", {"command": f"cat {unique('file')}"}) for _ in range(count)]


def stopped_session(rig):
    """An operator stops it, and both proxies have heard."""
    send(rig.connection, [{"type": "stop", "session_id": (name := unique("session"))}])
    for proxy in rig.proxies:
        agent = Chat([proxy], headers={"X-Loopwarden-Session": name})
        eventually(lambda agent=agent: STOPPED.encode() in agent.post().body)
    rig.model.exchanges.clear()
    return name


@pytest.mark.parametrize("kind", AGENTS)
def test_a_loop_is_advised_and_stopped_until_a_person_speaks(rig, kind):
    rig.replies += [LS] * 30
    rig.pause = PAUSE
    agent = rig.agent(kind, proxies=2)
    assert agent.run().startswith(f"{STOPPED} (exact_repeat): Exact repeat")
    asked = [json.loads(each.request)[kind.list_name] for each in rig.model.exchanges]
    warning = next(each for each in decisions(rig.connection) if each.agent == rig.name)
    assert json.dumps(warning.advice)[1:-1] in json.dumps(asked[-1][-1])
    assert "Loopwarden" not in json.dumps([asked[:3], asked[-1][:-1]]) and len(asked) < 10
    rig.replies.clear()
    assert agent.say("Try the other folder").run() == "Done."
    eventually(lambda: rig.actions() == ["warn", "stop", "continue"])


def test_one_prompt_lifts_a_stop_only_once(rig):
    rig.replies += [LS] * 40
    agent, rig.pause = rig.agent(Chat), PAUSE / 2
    agent.run()
    assert agent.say("You must use a tool").run().startswith(STOPPED)
    rig.model.exchanges.clear()
    assert agent.say("You must use a tool").run().startswith(STOPPED) and not rig.model.exchanges


def test_advice_ends_when_the_agent_recovers(rig):
    rig.replies += [*[LS] * 4, *varied(5)]
    rig.pause = PAUSE
    assert rig.agent(Chat).run() == "Done."
    advised = [b"Loopwarden" in each.request for each in rig.model.exchanges]
    assert any(advised) and not advised[-1]


def test_a_program_that_only_says_continue_is_stopped(rig):
    rig.replies += ["I will now start on the task."] * 30
    agent, rig.pause = rig.agent(Chat), PAUSE / 3
    assert any(agent.run().startswith(STOPPED) or not agent.say("Continue") for _ in range(30))
    assert agent.say("Continue").run().startswith(STOPPED)


@pytest.mark.parametrize("kind", AGENTS)
def test_a_budget_holds_whoever_speaks_and_nobody_is_paged(rig, kind):
    rig.name, rig.pause = unique("thrifty"), PAUSE / 3
    rig.replies += (varied(4) for _ in range(30))
    agent = rig.agent(kind)
    assert agent.run().startswith(f"{STOPPED} (bound_cost)")
    asked = len(rig.model.exchanges)
    assert 8 <= asked <= 11  # each costs $0.0027 of $0.02
    assert agent.say("Go on anyway").run().startswith(STOPPED)
    assert len(rig.model.exchanges) == asked
    assert rig.actions() == ["warn", "stop"]


@pytest.mark.parametrize("kind", WITH_HISTORY)
@pytest.mark.parametrize("is_streamed", [False, True])
def test_a_stop_is_a_final_reply(rig, kind, is_streamed):
    agent = rig.agent(kind, session=(name := stopped_session(rig)), stream=is_streamed)
    if is_streamed and kind is Gemini:
        agent.path = agent.path.replace("generateContent", "streamGenerateContent?alt=sse")
    reply = agent.post()
    assert ("event-stream" in reply.headers["Content-Type"]) == is_streamed
    (message,) = response_of(joined(reply.body.decode()) if is_streamed else reply.json).messages
    assert message.visible_text == f"{STOPPED} (operator): Stopped by an operator. Session: {name}"
    assert not message.calls and not rig.model.exchanges


def test_geminis_stream_is_a_list_unless_events_are_asked_for(rig):
    agent = rig.agent(Gemini, session=stopped_session(rig))
    agent.path = agent.path.replace("generateContent", "streamGenerateContent")
    assert agent.take(*agent.post().json)[0].startswith(STOPPED)


def test_a_child_is_stopped_with_its_parent_until_the_pardon(rig):
    child = rig.agent(Responses, headers={"X-Loopwarden-Parent": (name := stopped_session(rig))})
    assert STOPPED.encode() in child.post().body
    send(rig.connection, [{"type": "pardon", "session_id": name}])
    eventually(lambda: STOPPED.encode() not in child.post().body)


def test_a_stop_never_takes_the_place_of_a_summary(rig):
    agent = rig.agent(
        Anthropic, "Summarize the conversation", session=stopped_session(rig), tools=[]
    )
    reply = agent.post()
    assert reply.status == 400 and reply.json["error"]["message"].startswith(STOPPED)
