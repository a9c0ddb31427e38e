"""After a stop, the saved history is one that a provider accepts, and the thread goes on."""

import asyncio
import operator
from typing import Annotated, TypedDict

import agents
import pydantic_ai
import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition
from langgraph.types import Command, RetryPolicy, Send
from pydantic_ai.messages import ToolCallPart, ToolReturnPart

from loopwarden.client import AgentStopped
from loopwarden.client.adapters.langchain import WatchedToolNode
from loopwarden.client.adapters.openai_agents import LoopwardenHooks
from loopwarden.schemas import Policy, Stop
from tests.support import frameworks
from tests.support.frameworks import ChatModel, Delegating, Recorder, Script, healthy, looping

THREAD = {"configurable": {"thread_id": "ticket-7"}}


def a_loop():
    return looping(), Recorder()


def a_bound():
    return healthy(), Recorder(Policy({"defaults": {"bounds": {"max_tokens": 300}}}))


def a_late_stop():
    def think(script):
        if len(script.prompts) == 2:
            supervisor.send(Stop(session_id=supervisor.events[0].session_id, by="parent"))

    supervisor = Recorder()
    return healthy(think=think), supervisor


def a_childs_spend():
    _, supervisor = a_bound()
    delegate = lambda task: frameworks.pydantic(healthy(), supervisor)  # noqa: E731
    return Delegating([{"query": "owls"}] * 2, delegate), supervisor


each_cause = pytest.mark.parametrize("cause", [a_loop, a_bound, a_late_stop, a_childs_spend])


def question():
    return {"messages": [HumanMessage("Find it")]}


def assert_answered(messages):
    """Each reply's calls are followed at once by one result each."""
    waiting = []
    for message in messages:
        if isinstance(message, ToolMessage):
            waiting.remove(message.tool_call_id)
        else:
            assert waiting == []
            waiting = [call["id"] for call in getattr(message, "tool_calls", ())]
    assert waiting == [] and any(isinstance(message, ToolMessage) for message in messages)


class Appended(TypedDict):
    messages: Annotated[list, operator.add]


def parallel_graph(script, supervisor, state=MessagesState, watch=False, send=False, **options):
    """Its model asks for each call twice."""

    def ask(state):
        reply = ChatModel(script=script).invoke(state["messages"])
        twins = [call | {"id": call["id"] + "b"} for call in reply.tool_calls]
        return {"messages": [reply.model_copy(update={"tool_calls": reply.tool_calls + twins})]}

    def route(state):
        calls = state["messages"][-1].tool_calls
        return END if not calls else [Send("tools", [call]) for call in calls] if send else "tools"

    tools, graph = WatchedToolNode([script.search], supervisor), StateGraph(state)
    graph.add_node("model", tools.watch(ask) if watch else ask).add_node("tools", tools, **options)
    graph.add_edge(START, "model").add_edge("tools", "model").add_conditional_edges("model", route)
    return graph.compile(InMemorySaver())


def middleware(script, supervisor):
    return frameworks.langchain_agent(script, supervisor, checkpointer=InMemorySaver())


GRAPHS = {
    "plain": parallel_graph,
    "watched": lambda *given: parallel_graph(*given, watch=True),
    "appended": lambda *given: parallel_graph(*given, state=Appended),
    "sent": lambda *given: parallel_graph(*given, send=True),
    "retried": lambda *given: parallel_graph(*given, retry_policy=RetryPolicy(0, jitter=False)),
    "middleware": middleware,
}


@each_cause
@pytest.mark.parametrize("kind", GRAPHS)
async def test_a_langgraph_thread_goes_on(kind, cause):
    script, supervisor = cause()
    graph = GRAPHS[kind](script, supervisor)
    with pytest.raises(AgentStopped):
        await graph.ainvoke(question(), THREAD)
    assert_answered(graph.get_state(THREAD).values["messages"])
    script.calls = iter(())
    messages = (await graph.ainvoke(question(), THREAD))["messages"]
    assert_answered(messages)
    assert messages[-1].content == "Done"


@pytest.mark.parametrize("cause", [a_loop, a_bound, a_late_stop])
@pytest.mark.parametrize("kind", GRAPHS)
def test_no_refused_call_runs_on_a_thread_or_when_the_graph_is_resumed(kind, cause):
    script, supervisor = cause()
    graph = GRAPHS[kind](script, supervisor)
    with pytest.raises(AgentStopped):
        graph.invoke(question(), THREAD)
    assert_answered(graph.get_state(THREAD).values["messages"])
    script.calls = iter(())
    messages = graph.invoke(None, THREAD)["messages"]
    assert_answered(messages)
    results = [each.status for each in messages if isinstance(each, ToolMessage)]
    assert (results.count("success"), messages[-1].content) == (len(script.searched), "Done")


def test_a_thread_may_be_stopped_again_and_edited():
    script, supervisor = a_loop()
    graph = parallel_graph(script, supervisor)
    for _ in range(2):
        with pytest.raises(AgentStopped):
            graph.invoke(question(), THREAD)
    graph.update_state(THREAD, None, as_node=END)
    graph.update_state(THREAD, question(), as_node="tools")
    assert_answered(graph.get_state(THREAD).values["messages"])


def test_a_state_that_is_only_a_list_goes_on():
    script, supervisor = a_loop()
    graph = StateGraph(Annotated[list, operator.add])
    graph.add_node("model", lambda messages: [ChatModel(script=script).invoke(messages)])
    graph.add_node("tools", WatchedToolNode([script.search], supervisor)).add_edge("tools", "model")
    graph.add_edge(START, "model").add_conditional_edges("model", tools_condition)
    graph = graph.compile(InMemorySaver())
    with pytest.raises(AgentStopped):
        graph.invoke([HumanMessage("Find it")], THREAD)
    script.calls = iter(())
    assert_answered(graph.invoke(None, THREAD))


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
@pytest.mark.parametrize("more", [question, lambda: None])
def test_whenever_it_is_saved_and_however_it_is_taken_up_again(durability, more):
    script, supervisor = a_loop()
    graph = parallel_graph(script, supervisor, state=Appended)
    with pytest.raises(AgentStopped):
        graph.invoke(question(), THREAD, durability=durability)
    script.calls = iter(())
    assert_answered(graph.invoke(more(), THREAD, durability=durability)["messages"])


def test_a_state_with_no_reducer_keeps_its_messages_and_so_does_a_resumes_update():
    class State(TypedDict):
        messages: list
        approved: bool

    supervisor, graph = Recorder(), StateGraph(State)
    tools = WatchedToolNode([Script([]).search], supervisor)
    graph.add_node("tools", lambda s: {"messages": s["messages"] + tools.invoke(s)["messages"]})
    graph = graph.add_edge(START, "tools").compile(InMemorySaver(), interrupt_before=["tools"])
    call = {"name": "search", "args": {"query": "owls"}, "id": "call-1"}
    asked = [HumanMessage("Find it", id="first"), AIMessage("", tool_calls=[call])]
    graph.invoke({"messages": asked}, THREAD)
    supervisor.send(Stop(session_id="ticket-7/first"))
    with pytest.raises(AgentStopped):
        graph.invoke(Command(update={"approved": True}), THREAD)
    state = graph.get_state(THREAD).values
    assert_answered(state["messages"])
    assert (len(state["messages"]), state["approved"]) == (3, True)


@each_cause
@pytest.mark.parametrize("streamed", [False, True])
async def test_an_openai_session_goes_on(cause, streamed):
    async def ask():
        options = {"hooks": LoopwardenHooks(supervisor), "session": session}
        if not streamed:
            return await agents.Runner.run(agent, "Find it", **options)
        result = agents.Runner.run_streamed(agent, "Find it", **options)
        async for _ in result.stream_events():
            await asyncio.sleep(0)
        return result

    script, supervisor = cause()
    agent, session = frameworks.openai_agent(script), agents.SQLiteSession("ticket-7")
    with pytest.raises(AgentStopped):
        await ask()
    items = await session.get_items()
    calls, results = (
        [item["call_id"] for item in items if item.get("type") == kind]
        for kind in ("function_call", "function_call_output")
    )
    assert calls == results != [] and "[Loopwarden]" not in str(items)
    script.calls = iter(())
    assert (await ask()).final_output == "Done"
    session.close()


@each_cause
@pytest.mark.parametrize("streamed", [False, True])
async def test_pydantic_ai_messages_go_on(cause, streamed):
    async def drain(ctx, events):
        async for _ in events:
            pass

    script, supervisor = cause()
    agent = frameworks.pydantic_agent(script, supervisor)
    with pydantic_ai.capture_run_messages() as messages, pytest.raises(AgentStopped):
        await agent.run("Find it", event_stream_handler=drain if streamed else None)
    parts = [part for message in messages for part in message.parts]
    calls, results = (
        [part.tool_call_id for part in parts if isinstance(part, kind)]
        for kind in (ToolCallPart, ToolReturnPart)
    )
    assert calls == results != []
    script.calls = iter(())
    assert (await agent.run("Go on", message_history=messages)).output == "Done"
