"""What every adapter promises, checked inside the real framework."""

import asyncio

import agents
import pytest
from langchain_core.messages import ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt

from loopwarden.client import AgentStopped, Supervisor
from loopwarden.client.adapters.openai_agents import LoopwardenHooks
from loopwarden.schemas import Policy, SessionEnd, Stop, ToolCall
from tests.support import frameworks
from tests.support.frameworks import (
    FRAMEWORKS,
    QUESTION,
    VARIANTS,
    Recorder,
    Script,
    healthy,
    looping,
)

each_framework = pytest.mark.parametrize("play", FRAMEWORKS)
each_variant = pytest.mark.parametrize("play", FRAMEWORKS + VARIANTS)
THREAD = {"configurable": {"thread_id": "ticket-7"}}


@each_variant
async def test_a_looping_model_is_warned_and_then_stopped(play):
    script, supervisor = looping(), Recorder()
    with pytest.raises(AgentStopped, match=r"search.*owls") as stop:
        await play(script, supervisor)
    assert script.warned[:5] == [False, False, False, True, True]
    assert "try another approach" in script.prompts[3]
    assert len(script.searched) == 5
    assert (stop.value.decision.action, stop.value.decision.strategy) == ("stop", "exact_repeat")
    assert [end.outcome for end in supervisor.of_type(SessionEnd)] == ["stopped"]


@each_variant
async def test_a_healthy_model_is_left_alone(play):
    script, heard = healthy(), []
    assert await play(script, Supervisor(on_decision=heard.append)) == "Done"
    assert (len(script.searched), any(script.warned), heard) == (12, False, [])


@each_framework
async def test_a_model_that_heeds_the_warning_finishes(play):
    script = Script([{"query": "owls"}] * 3 + [{"query": q} for q in ("barns", "mice", "moths")])
    assert await play(script, Supervisor()) == "Done"
    assert script.warned[3] and not script.warned[-1]
    assert all(prompt.count("[Loopwarden]") <= 1 for prompt in script.prompts)


@each_framework
async def test_a_run_is_one_session_with_its_calls_and_its_end(play):
    supervisor = Recorder(agent="archivist")
    await play(Script([{"query": "box 1"}]), supervisor)
    asking, call, answer, end = supervisor.events
    assert [(turn.text, turn.total_tokens) for turn in (asking, answer)] == [
        ("", 100),
        ("Done", 100),
    ]
    assert (call.tool, call.args) == ("search", {"query": "box 1"})
    assert (call.output, call.tokens, call.agent) == ("Found the file on box 1", None, "archivist")
    assert (type(end), end.session_id, end.seq) == (SessionEnd, call.session_id, 3)


@each_framework
async def test_calls_that_never_reach_the_tool_count_too(play):
    script, supervisor = Script([{"wrong": "name"}] * 30), Recorder()
    with pytest.raises(AgentStopped):
        await play(script, supervisor)
    assert script.searched == []
    assert {call.status for call in supervisor.of_type(ToolCall)} == {"error"}


@each_framework
async def test_a_token_bound_stops_healthy_work(play):
    script = healthy()
    with pytest.raises(AgentStopped) as stop:
        await play(script, Supervisor(Policy({"defaults": {"bounds": {"max_tokens": 400}}})))
    assert (stop.value.decision.strategy, len(script.searched)) == ("bound_tokens", 3)
    assert len(script.prompts) == 4


@each_framework
async def test_a_stop_that_arrives_while_the_model_thinks_keeps_its_call_from_running(play):
    def think(script):
        if len(script.prompts) == 3:
            supervisor.send(Stop(session_id=supervisor.events[0].session_id))

    script, supervisor = healthy(think=think), Recorder()
    with pytest.raises(AgentStopped, match="operator"):
        await play(script, supervisor)
    assert len(script.searched) == 2


@each_framework
async def test_runs_that_share_a_supervisor_are_judged_apart(play):
    supervisor = Supervisor()
    scripts = [looping(), *(Script([{"query": "owls"}] * 2) for _ in range(3))]
    stopped, *others = await asyncio.gather(
        *(play(script, supervisor) for script in scripts), return_exceptions=True
    )
    assert (type(stopped), others) == (AgentStopped, ["Done"] * 3)


@each_framework
async def test_shadow_mode_only_reports(play):
    script, heard = Script([{"query": "owls"}] * 6), []
    supervisor = Supervisor(Policy({"defaults": {"shadow": True}}), on_decision=heard.append)
    assert await play(script, supervisor) == "Done"
    assert ([d.action for d in heard], any(script.warned)) == (["warn", "stop"], False)


def test_langchain_ends_with_a_message_and_the_thread_can_go_on():
    script, supervisor = Script([{"query": "owls"}] * 6), Recorder()
    agent = frameworks.langchain_agent(script, supervisor, "end", checkpointer=InMemorySaver())
    state = agent.invoke(QUESTION, THREAD)
    assert list(state) == ["messages"]
    assert state["messages"][-1].content.startswith("Stopped by Loopwarden. Exact repeat")
    assert agent.invoke(QUESTION, THREAD)["messages"][-1].content == "Done"
    assert {event.session_id for event in supervisor.events} == {"ticket-7"}
    assert [end.outcome for end in supervisor.of_type(SessionEnd)] == ["stopped", None]


def test_langchain_follows_a_run_through_interrupts():
    def search(query: str) -> Command:
        """Search, once a person agrees."""
        interrupt("May I?")
        reply = ToolMessage("No results", tool_call_id=f"call-{len(script.prompts)}")
        return Command(update={"messages": [reply]})

    script, supervisor = looping(), Recorder()
    options = {"tools": [search], "checkpointer": InMemorySaver()}
    agent = frameworks.langchain_agent(script, supervisor, "end", **options)
    state = agent.invoke(QUESTION, THREAD)
    while "__interrupt__" in state:
        state = agent.invoke(Command(resume=True), THREAD)
    assert [call.output for call in supervisor.of_type(ToolCall)] == ["No results"] * 5


def test_langchain_records_a_tool_that_raises():
    def search(query: str) -> str:
        """Search."""
        raise TimeoutError("no answer")

    supervisor = Recorder()
    with pytest.raises(TimeoutError):
        frameworks.langchain_agent(looping(), supervisor, tools=[search]).invoke(QUESTION)
    (call,) = supervisor.of_type(ToolCall)
    assert (call.status, call.output) == ("error", "TimeoutError: no answer")


def test_in_a_graph_a_person_may_ask_the_same_again_and_again():
    script = Script([{"query": "owls"}, None] * 8)
    graph = frameworks.langgraph_graph(script, Supervisor(), checkpointer=InMemorySaver())
    for _ in range(8):
        graph.invoke(QUESTION, THREAD)
    assert (len(script.searched), any(script.warned)) == (8, False)


async def test_openai_agents_that_only_hand_off_to_each_other_are_stopped():
    def model(other):
        call = agents.testing.function_call
        steps = [[call(f"transfer_to_{other}", {}, call_id=f"{other}-{n}")] for n in range(20)]
        return agents.testing.ScriptedModel(steps)

    sales = agents.Agent("sales", model=model("support"))
    sales.handoffs = [agents.Agent("support", model=model("sales"), handoffs=[sales])]
    supervisor = Recorder()
    with pytest.raises(AgentStopped):
        await agents.Runner.run(sales, "Help", hooks=LoopwardenHooks(supervisor), max_turns=30)
    assert [call.agent for call in supervisor.of_type(ToolCall)[:2]] == ["sales", "support"]


async def test_openai_hooks_serve_many_runs_at_once_and_leave_no_advice_in_their_history():
    supervisor = Recorder()
    hooks = LoopwardenHooks(supervisor, session_id="ticket-7")
    team = [frameworks.openai_agent(Script([{"query": "owls"}] * 4)) for _ in range(2)]
    results = await asyncio.gather(*(agents.Runner.run(a, "Find it", hooks=hooks) for a in team))
    first, second = sorted(end.session_id for end in supervisor.of_type(SessionEnd))
    assert first == "ticket-7" and second.startswith("ticket-7/")
    assert not any("[Loopwarden]" in str(result.to_input_list()) for result in results)


async def test_pydantic_ai_names_the_session_and_leaves_no_advice_in_the_history():
    supervisor = Recorder()
    agent = frameworks.pydantic_agent(Script([{"query": "owls"}] * 4), supervisor)
    result = await agent.run("Find it", conversation_id="ticket-7")
    assert {(e.session_id, e.agent) for e in supervisor.events} == {("ticket-7", "finder")}
    assert "[Loopwarden]" not in str(result.all_messages())
