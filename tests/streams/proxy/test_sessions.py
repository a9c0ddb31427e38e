"""Each call is counted once, in the right session, and only a person makes a `user_turn`."""

import json
from uuid import uuid4

import pytest

from loopwarden.schemas import ModelTurn, ToolCall, UserTurn
from tests.support.gateway import unique
from tests.support.model_proxy import (
    AGENTS,
    WITH_HISTORY,
    Anthropic,
    Chat,
    Gemini,
    Proxy,
    Responses,
)
from tests.support.scripted_model import Call

SUMMARY = "So far the agent has looked at two files, and found nothing wrong with either."
TASK = "Survey the sources and say which of them are unused"

each_api = pytest.mark.parametrize("kind", AGENTS)
with_history = pytest.mark.parametrize("kind", WITH_HISTORY)
one_or_two_proxies = pytest.mark.parametrize("proxies", [1, 2])


@pytest.fixture(params=["named", "derived"])
def session(request):
    return unique("session") if request.param == "named" else None


def bash(*commands):
    return [Call("bash", {"command": command}) for command in commands]


def outline(events):
    """A call as its command, a model's turn as `-`, and a person's as `person`."""
    marks = {ModelTurn: "-", UserTurn: "person"}
    return " ".join(marks.get(type(event)) or event.args["command"] for event in events)


def outlines(rig):
    return [*map(outline, rig.sessions().values())]


@each_api
@one_or_two_proxies
def test_a_conversation_becomes_events(rig, kind, proxies, session):
    rig.replies += [["Let me look.", *bash("a", "b")], bash("c"), "Mended.", bash("d")]
    agent = rig.agent(kind, proxies=proxies, session=session)
    assert (agent.run(), agent.say("Now the docs").run()) == ("Mended.", "Done.")
    ((name, events),) = rig.sessions().items()
    assert outline(events) == "- a b - c - person - d -"
    assert name == session or name.startswith("proxy-")
    turn, call = events[:2]
    assert (turn.text, turn.model, turn.total_tokens) == ("Let me look.", "gpt-4o", 1020)
    assert turn.cost_usd == pytest.approx(0.0027)
    assert (call.tool, call.output) == ("bash", "Output of a")


@each_api
def test_a_request_that_is_sent_again_adds_only_its_cost(rig, kind, session):
    agent = rig.agent(kind, session=session)
    rig.replies += [bash("a"), bash("a"), bash("a"), "Mended."]
    agent.ask().answer().post()
    agent.run()
    agent.say("Now the docs").post()
    agent.run()
    assert outlines(rig) == ["- a - - a - person - -"]


@each_api
@pytest.mark.parametrize("at_once", [True, False])
def test_two_agents_with_one_history_are_two_sessions(rig, kind, at_once):
    one, other = rig.agent(kind), rig.agent(kind)
    for agent in [one, other] * 3 if at_once else [one] * 3 + [other] * 3:
        rig.replies.append(bash("a"))
        agent.ask().answer()
    assert outlines(rig) == ["- a - a -"] * 2


def test_examples_before_the_prompt_are_no_calls_and_join_no_sessions(rig):
    call = {"id": "call_of_the_example", "function": {"name": "bash", "arguments": "{}"}}
    examples = [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "content": "Like this"},
    ]
    for command in "ab":
        agent = rig.agent(Chat)
        agent.history[:0] = examples
        rig.replies.append(bash(command))
        agent.run()
    assert outlines(rig) == ["- a -", "- b -"]


@with_history
def test_a_sliding_window_stays_one_session(rig, kind, session):
    agent = rig.agent(kind, session=session)
    rig.replies += bash(*"abcde")
    while agent.ask().calls:
        del agent.answer().history[:-4]
    assert outlines(rig) == ["- a - b - c - d - e -"]


@with_history
@one_or_two_proxies
@pytest.mark.parametrize("kept", [0, 4])
def test_compaction_keeps_the_session(rig, kind, proxies, session, kept):
    agent = rig.agent(kind, proxies=proxies, session=session)
    rig.replies += [*bash("a", "b", "c"), summary := f"{SUMMARY} {rig.name}", bash("d")]
    history = agent.ask().answer().ask().answer().ask().answer().history
    agent.post(**{agent.list_name: [*history, agent.user("Summarize this conversation.")]})
    rig.settle(proxies)
    agent.history = [agent.user(f"What has happened: {summary}"), *history[7 - kept :]]
    agent.run()
    assert outlines(rig) == ["- a - b - c - - d -"]


def test_a_summary_in_the_models_role_is_not_answered_by_a_person(rig):
    agent = rig.agent(Chat, session=unique("session"))
    rig.replies += [bash("a"), SUMMARY, bash("b")]
    agent.ask().answer().say("Please compact the history so far").ask()
    agent.history[:-1] = [agent.user("What did we do?")]
    agent.say("Go on with the next steps").run()
    assert outlines(rig) == ["- a - - b -"]


@with_history
def test_side_requests_count_only_for_their_cost(rig, kind):
    agent = rig.agent(kind, session=unique("session"))
    rig.replies += ["A title", bash("a"), "Mended.", "Who speaks next", "none", "none"]
    agent.post(**{agent.list_name: [agent.user("Give this a title")], "tools": []})
    agent.run()
    agent.post(**{agent.list_name: [*agent.history, agent.user("Who is next?")], "tools": []})
    for command in "ab":
        agent.post(**{agent.list_name: [agent.user(f"Is {command} safe?")], "tools": []})
    (events,) = rig.sessions().values()
    assert outline(events) == "- - a - - - -"
    assert [turn.text for turn in events[3:]] == ["Mended.", None, None, None]


def test_a_program_in_the_users_role_is_no_person(rig):
    agent = rig.agent(Chat)
    rig.replies.append(bash("a"))
    agent.ask().answer().say("Think about the result").run()
    for text in ["<system-reminder>Go on</system-reminder>", *["Continue"] * 3]:
        agent.say(text).run()
    assert outlines(rig) == ["- a - - person - - -"]


@pytest.mark.parametrize("in_the_reply", [True, False])
def test_calls_that_are_written_as_text(rig, in_the_reply):
    agent = rig.agent(Chat, tools=[])
    rig.replies += [f"Thought: {n}\nAction: ls\nAction Input: src" for n in range(2)]
    for _ in range(2):
        agent.ask()
        if in_the_reply:
            agent.history[-1]["content"] += "\nObservation: main.py"
        else:
            agent.say("Observation: main.py")
    agent.ask()
    (events,) = rig.sessions().values()
    assert [type(event) for event in events] == [ModelTurn, ToolCall] * 2 + [ModelTurn]
    assert events[1].args == events[3].args == "Action: ls\nAction Input: src"
    assert events[1].output.endswith("main.py")


@one_or_two_proxies
@pytest.mark.parametrize("system", ["You lead", "You help"])
def test_a_subagent_is_known_by_its_task(rig, session, proxies, system):
    task = f"{TASK} {rig.name}"
    parent = rig.agent(Anthropic, session=session, system="You lead", proxies=proxies)
    rig.replies += [Call("bash", {"command": "delegate", "prompt": task}), bash("a")]
    parent.ask()
    rig.settle(proxies)
    rig.agent(
        Anthropic, task, session=session, system=system, proxies=proxies, first=proxies - 1
    ).run()
    parent.answer().run()
    (name, own), (_, childs) = rig.sessions().items()
    assert (outline(own), outline(childs)) == ("- delegate -", "- a -")
    assert {event.parent_session_id for event in childs} == {name}


def test_an_agent_that_searches_for_its_prompt_adopts_no_other(rig):
    rig.replies += [bash(TASK), bash("a")]
    rig.agent(Chat, TASK).ask()
    rig.agent(Chat, TASK).run()
    assert [events[0].parent_session_id for events in rig.sessions().values()] == [None, None]


def test_under_a_clients_id_another_system_prompt_is_a_subagent(rig):
    metadata = {"user_id": json.dumps({"session_id": (name := str(uuid4()))})}
    for system, script in [("Name it", []), ("Lead", ["a"]), ("Help", ["b"]), ("Lead", ["c"])]:
        rig.replies += bash(*script)
        rig.agent(Anthropic, unique("Task"), system=system, metadata=metadata).run()
    sessions = rig.sessions()
    assert outline(sessions.pop(name)) == "- - a - person - c -"
    ((child, events),) = sessions.items()
    assert child.startswith(f"{name}/") and outline(events) == "- b -"


def test_a_fork_does_not_count_its_parents_calls(rig):
    parent = rig.agent(Responses, client_metadata={"thread_id": (name := unique("thread"))})
    rig.replies += bash("a", "b")
    parent.ask().answer()
    headers = {"X-Codex-Parent-Thread-Id": name}
    fork = rig.agent(Responses, headers=headers, client_metadata={"thread_id": unique("fork")})
    fork.history = [*parent.history]
    fork.run()
    parent.run()
    assert outlines(rig) == ["- a -", "- b -"]


def test_parallel_calls_that_a_client_writes_one_after_another(rig):
    agent = rig.agent(Responses)
    rig.replies.append(bash("a", "b"))
    history = agent.ask().answer().history
    history[2], history[3] = history[3], history[2]
    agent.run()
    assert outlines(rig) == ["- a b -"]


def test_a_client_that_makes_up_ids_and_keeps_chunks_apart(rig):
    agent = rig.agent(Gemini)
    rig.replies += [["Let me look.", *bash(command)] for command in "aa"]
    while agent.ask().calls:
        (text, call), (result,) = (each["parts"] for each in agent.answer().history[-2:])
        call["functionCall"]["id"] = result["functionResponse"]["id"] = str(uuid4())
        agent.history[-2:-1] = [{"role": "model", "parts": [part]} for part in (text, call)]
    assert outlines(rig) == ["- a - a -"]


def test_the_start_of_a_reply_is_not_a_reply(rig):
    for command in "ab":
        agent = rig.agent(Anthropic)
        rig.replies.append(bash(command))
        start = {"role": "assistant", "content": "I will"}
        agent.text, agent.calls = agent.take(agent.post(messages=[*agent.history, start]).json)
        agent.post(messages=[*agent.answer().history, start])
    assert outlines(rig) == ["- a -", "- b -"]


@each_api
def test_a_proxy_that_starts_later_carries_on(rig, kind):
    agent = rig.agent(kind)
    rig.replies += bash("a", "b")
    agent.ask().answer().ask().answer()
    rig.sessions()
    later = kind([proxy := Proxy(rig.connection).start(rig.model.url)], headers=agent.headers)
    later.history, later.fields = agent.history, agent.fields
    later.run()
    proxy.stop()
    assert outlines(rig) == ["- a - b -"]


def test_history_from_before_the_proxy_is_not_judged(rig):
    direct = Chat([Proxy(None, rig.model.port)], unique("Task"))
    rig.model.aside, aside = (lambda _: bash("old")), rig.model.aside
    direct.ask().answer().ask().answer().ask().answer()
    rig.model.aside = aside
    agent = rig.agent(Chat)
    agent.history = direct.history
    rig.replies.append(bash("new"))
    agent.run()
    assert outlines(rig) == ["old - new -"]


@with_history
def test_a_retry_stays_apart_from_an_agent_with_the_same_history(rig, kind):
    rig.replies += bash("a", "a")
    one, other = rig.agent(kind).ask().answer(), rig.agent(kind).ask().answer()
    assert rig.fail(one).status == 404
    one.ask(), other.ask()
    assert sorted(outlines(rig)) == ["- a -", "- a - -"]


def test_two_chats_with_one_opening_keep_their_own_replies(rig):
    rig.replies += ["Hello", "Good day", "One", "Other"]
    one, other = rig.agent(Chat).ask(), rig.agent(Chat).ask()
    one.say("Who?").ask(), other.say("Who?").ask()
    texts = [[e.text for e in events if type(e) is ModelTurn] for events in rig.sessions().values()]
    assert texts == [["Hello", "One"], ["Good day", "Other"]]


def test_a_chat_that_keeps_only_prompts_and_answers(rig):
    agent = rig.agent(Chat)
    rig.replies += [bash("a"), "Mended.", bash("b")]
    agent.run()
    del agent.history[1:-1]
    agent.say("Now the docs").run()
    assert outlines(rig) == ["- a - person - b -"]


def test_a_prompt_that_only_mentions_anothers_call_is_no_subagent(rig):
    rig.replies.append(bash(TASK))
    rig.agent(Anthropic, system="You lead").ask()
    rig.agent(Anthropic, f"First:\n{TASK}", system="You are a stranger").run()
    assert [events[0].parent_session_id for events in rig.sessions().values()] == [None, None]


def test_one_summary_continues_one_session(rig):
    rig.replies.append(summary := f"{SUMMARY} {rig.name}")
    rig.agent(Chat, "Summarize this conversation", tools=[]).ask()
    for job in "abc":
        rig.agent(Chat, f"Do {job}\n{summary}").ask()
    assert outlines(rig) == ["- -", "-", "-"]


def test_a_new_task_under_the_same_id_is_a_person(rig):
    name = unique("session")
    for task in ["Mend it", "Test it", "Test it", "A summary: it was tested"]:
        rig.replies.append(bash("a"))
        rig.agent(Chat, task, session=name).run()
    assert outlines(rig) == ["- a - person - a - - a - - a -"]


def test_the_same_words_with_another_image_are_a_new_prompt(rig):
    agent = rig.agent(Chat).ask()
    for url in "abc":
        agent.say([{"type": "text", "text": "Any flaw?"}, {"type": "image_url", "image_url": url}])
        agent.ask()
    assert outlines(rig) == ["- person - person - person -"]


@pytest.mark.parametrize(("prompt", "turns"), [("What is the time?", 3), ("Continue", 1)])
def test_a_person_may_ask_again_for_work(rig, prompt, turns):
    agent = rig.agent(Chat).ask()
    for _ in range(3):
        rig.replies.append(bash("date"))
        agent.say(prompt).run()
    assert outlines(rig)[0].count("person") == turns


def test_a_person_who_asks_for_a_summary_is_heard_afterwards(rig):
    rig.agent(Chat).ask().say("Summarize our conversation").ask().say("Thanks, go on").ask()
    assert outlines(rig) == ["- - person -"]


def test_an_id_that_changes_with_every_request(rig):
    agent = rig.agent(Chat, headers={"X-LiteLLM-Trace-Id": unique("trace")})
    rig.replies += bash("a", "b")
    while agent.ask().calls:
        agent.answer().headers["X-LiteLLM-Trace-Id"] = unique("trace")
    assert outlines(rig) == ["- a - b -"]


def test_a_persons_observation_is_no_result(rig):
    rig.agent(Chat).ask().say("Observation: the patient has a rash").ask()
    assert outlines(rig) == ["- -"]
