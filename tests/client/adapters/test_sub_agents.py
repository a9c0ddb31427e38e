"""Agents that run agents, inside the real frameworks."""

import asyncio
import contextvars
import itertools
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated

import agents
import pydantic_ai
import pytest
from langchain.agents import create_agent
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import InjectedState, tools_condition

from loopwarden.client import AgentStopped, Supervisor
from loopwarden.client.adapters.langchain import LoopwardenMiddleware, WatchedToolNode
from loopwarden.client.adapters.openai_agents import LoopwardenHooks
from loopwarden.client.adapters.pydantic_ai import LoopwardenCapability
from loopwarden.schemas import ModelTurn, Policy, SessionEnd, Stop, ToolCall
from tests.support import frameworks
from tests.support.frameworks import (
    FRAMEWORKS,
    QUESTION,
    VARIANTS,
    ChatModel,
    Delegating,
    Recorder,
    Script,
    healthy,
    looping,
)

THREAD = {"configurable": {"thread_id": "ticket-7"}}
TOPICS = ["barn owls", "field mice", "night moths", "fruit bats", "red foxes", "tree frogs"]


async def plain_langchain(script, supervisor):
    agent = create_agent(ChatModel(script=script), [script.search])
    return (await agent.ainvoke(QUESTION))["messages"][-1].content


async def plain_openai(script, supervisor):
    agent = frameworks.openai_agent(script)
    return (await agents.Runner.run(agent, "Find it", max_turns=50)).final_output


async def plain_pydantic(script, supervisor):
    agent = pydantic_ai.Agent(frameworks.pydantic_model(script), tools=[script.search])
    return (await agent.run("Find it")).output


async def by_hand(script, supervisor):
    with supervisor.start() as run:
        while True:
            _, args = script.next_call([run.check(), *script.searched[-1:]])
            run.model_turn("", input_tokens=script.usage[0])
            if type(args) is str:
                return args
            run.check()
            try:
                output = script.search(**args)
                run.record("search", args, await output if asyncio.iscoroutine(output) else output)
            except AgentStopped as stop:
                run.record("search", args, stop)


UNWATCHED = [plain_langchain, plain_openai, plain_pydantic]
ASYNC = [frameworks.langchain_async, frameworks.langgraph_async, *FRAMEWORKS[1:], by_hand]
PAIRS = [
    *((parent, parent) for parent in (*ASYNC, frameworks.openai_streamed)),
    *zip(ASYNC, ASYNC[1:] + ASYNC[:1], strict=True),
    *zip(ASYNC, [plain_langchain, *UNWATCHED, plain_openai], strict=True),
    (frameworks.openai, plain_langchain),
    (frameworks.langchain_async, plain_pydantic),
    (frameworks.pydantic, frameworks.langchain),
    (frameworks.openai, frameworks.langgraph),
]
each_pair = pytest.mark.parametrize(("parent", "child"), PAIRS)


def bounded(max_tokens):
    return Recorder(Policy({"defaults": {"bounds": {"max_tokens": max_tokens}}}))


def tokens_in(*supervisors):
    return sum(turn.total_tokens or 0 for each in supervisors for turn in each.of_type(ModelTurn))


def parents_in(supervisor):
    return {event.session_id: event.parent_session_id for event in supervisor.of_type(ModelTurn)}


def tasks(count=1):
    return [{"query": topic} for topic in TOPICS[:count]]


@each_pair
async def test_a_child_spends_its_parents_budget_and_ends_with_it(parent, child):
    supervisor, below = bounded(600), healthy()
    above = Delegating(tasks(2), lambda task: child(below, Supervisor()))
    with pytest.raises(AgentStopped, match="Token bound reached: 600 of 600"):
        await parent(above, supervisor)
    assert (len(below.prompts), len(below.searched)) == (5, 4)
    assert len(above.prompts) == 1 or parent is frameworks.langgraph_async  # which has no `watch`


@pytest.mark.parametrize(
    ("parent", "child"),
    [
        (frameworks.langchain, frameworks.pydantic),
        (frameworks.langgraph, plain_langchain),
        (frameworks.openai, plain_openai),
        (frameworks.pydantic, plain_pydantic),
    ],
)
async def test_a_synchronous_tool_may_hand_its_context_to_a_thread(parent, child):
    class OnAThread(Script):
        @staticmethod
        def search(query: str) -> str:
            """Ask another agent."""
            with ThreadPoolExecutor(1) as pool:
                work = child(below, Supervisor())
                return pool.submit(contextvars.copy_context().run, asyncio.run, work).result()

    below = healthy()
    with pytest.raises(AgentStopped, match="600 of 600"):
        await parent(OnAThread(tasks(2)), bounded(600))
    assert len(below.prompts) == 5


@each_pair
async def test_healthy_delegation_is_left_alone_and_each_reply_counts_once(parent, child):
    async def delegate(task):
        await child(Script([{"query": "index"}, {"query": task}]), supervisor)
        return f"Notes on {task}"

    supervisor, above = bounded(10_000), Delegating(tasks(6), delegate)
    assert await parent(above, supervisor) == "Done"
    assert not any(above.warned)
    unseen = parent is frameworks.langgraph_async  # its last answer
    assert tokens_in(supervisor) == 2500 - 100 * unseen
    (root,) = (name for name, its in parents_in(supervisor).items() if its is None)
    assert set(parents_in(supervisor).values()) == {None, root}


@each_pair
async def test_a_looping_child_is_stopped_and_its_parent_learns_why(parent, child):
    supervisor, below = Recorder(), looping()
    above = Delegating(tasks(), lambda task: child(below, supervisor))
    assert await parent(above, supervisor) == "Done"
    assert len(below.searched) == 5
    assert parent is by_hand or "by Loopwarden. Exact repeat" in above.prompts[1]


@pytest.mark.parametrize("play", ASYNC)
async def test_a_parent_that_keeps_starting_looping_children_is_stopped(play):
    def delegate(task):
        return play(Script([{"query": task}] * 30), supervisor)

    # A scripted model replies so fast that its calls would pass for one parallel batch.
    supervisor = Recorder(Policy({"defaults": {"progress": {"parallel_seconds": 1e-6}}}))
    words = itertools.permutations(TOPICS, 2)
    above = Delegating(({"query": " or ".join(pair)} for pair in words), delegate)
    with pytest.raises(AgentStopped) as stop:
        await play(above, supervisor)
    assert stop.value.decision.parent_session_id is None and len(above.prompts) <= 7


@pytest.mark.parametrize("play", ASYNC)
async def test_an_operators_stop_reaches_parallel_children_and_grandchildren(play):
    def think(script):
        if sum(len(each.prompts) for each in lowest) >= 6:  # some think on threads, at once
            supervisor.send(Stop(session_id=supervisor.events[0].session_id))

    def middle(script):
        return play(Delegating(tasks(2), lambda task: play(script, other)), other)

    supervisor, other, lowest = Recorder(), Recorder(), [healthy(think=think) for _ in range(3)]
    above = Delegating(tasks(2), lambda task: asyncio.gather(*map(middle, lowest)))
    with pytest.raises(AgentStopped, match="operator"):
        await play(above, supervisor)
    await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()}, return_exceptions=True)
    assert sum(len(script.prompts) for script in lowest) <= 8
    assert {end.outcome for end in other.of_type(SessionEnd)} == {"stopped"}
    assert {stop.by for stop in other.of_type(Stop)} == {"parent"}


@pytest.mark.parametrize("play", ASYNC)
async def test_an_agent_that_starts_itself_without_end_is_stopped(play):
    def again(task=None):
        return play(Delegating(tasks(2), again), supervisor)

    supervisor = Recorder()
    with pytest.raises(AgentStopped, match="9 generations"):
        await again()


@pytest.mark.parametrize("play", FRAMEWORKS + VARIANTS + [by_hand])
async def test_runs_in_a_row_or_side_by_side_are_not_linked(play):
    supervisor = Recorder()
    with pytest.raises(AgentStopped):
        await play(looping(), supervisor)
    await play(Script(tasks(2)), supervisor)
    await asyncio.gather(*(play(Script(tasks(2)), supervisor) for _ in range(2)))
    assert list(parents_in(supervisor).values()) == [None] * 4


async def test_a_run_beside_an_open_stream_is_not_its_child():
    supervisor = Recorder()
    async with frameworks.pydantic_agent(Script(tasks()), supervisor).run_stream("Find it"):
        await frameworks.pydantic(Script([]), supervisor)
    assert set(parents_in(supervisor).values()) == {None}


@pytest.mark.parametrize("kind", ["same", "other", "none"])
@pytest.mark.parametrize("on_threads", [False, True])
def test_langchain_children_on_an_inherited_thread(kind, on_threads):
    def search(query: str, config: RunnableConfig) -> str:
        """Ask another agent."""
        if not on_threads:
            return child.invoke(QUESTION)["messages"][-1].content
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(child.invoke, QUESTION, config).result()["messages"][-1].content

    supervisor, other, below = bounded(600), Recorder(), healthy()
    shared = LoopwardenMiddleware(supervisor)
    middleware = {"same": [shared], "other": [LoopwardenMiddleware(other)], "none": []}[kind]
    child = create_agent(ChatModel(script=below), [below.search], middleware=middleware)
    options = {"middleware": [shared], "checkpointer": InMemorySaver()}
    agent = create_agent(ChatModel(script=Script(tasks())), [search], **options)
    assert "Token bound" in agent.invoke(QUESTION, THREAD)["messages"][-1].content
    assert (len(below.prompts), tokens_in(supervisor, other)) == (5, 600)
    parents = parents_in(supervisor) | parents_in(other)
    assert parents.pop("ticket-7") is None and set(parents.values()) == {"ticket-7"}


def test_bare_requests_in_a_tool_count_only_as_spend():
    def search(query: str) -> str:
        """Classify each record."""
        return str(len([model.invoke("Is it an owl?") for _ in range(700)]))

    for bound, requests, answer in ((1_000_000, 700, "Done"), (1000, 9, "Stopped by")):
        below, supervisor = Script(itertools.repeat("No")), bounded(bound)
        model = ChatModel(script=below)
        agent = frameworks.langchain_agent(Script(tasks()), supervisor, "end", tools=[search])
        assert agent.invoke(QUESTION)["messages"][-1].content.startswith(answer)
        assert len(below.prompts) == requests
        assert len(supervisor.of_type(SessionEnd)) == len(parents_in(supervisor)) <= 3


def test_a_graph_in_a_tool_is_a_child_though_it_is_handed_its_parents_messages():
    def search(query: str, state: Annotated[dict, InjectedState]) -> str:
        """Ask another graph."""
        return frameworks.langgraph_graph(below, supervisor).invoke(state)["messages"][-1].content

    supervisor, below, above = Recorder(), looping(), Script(tasks())
    graph, model = StateGraph(MessagesState), ChatModel(script=above)
    graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
    graph.add_node("tools", WatchedToolNode([search], supervisor)).add_edge("tools", "model")
    graph.add_edge(START, "model").add_conditional_edges("model", tools_condition)
    assert graph.compile().invoke(QUESTION)["messages"][-1].content == "Done"
    assert len(below.searched) == 5 and "Exact repeat" in above.prompts[1]


@pytest.mark.parametrize("same_supervisor", [True, False])
@pytest.mark.parametrize("in_watched_node", [True, False])
@pytest.mark.parametrize("build", [frameworks.langchain_agent, frameworks.langgraph_graph])
def test_a_subgraph_spends_the_outer_graphs_budget(build, in_watched_node, same_supervisor):
    def outer(below, supervisor):
        tools, graph = WatchedToolNode([], supervisor), StateGraph(MessagesState)
        model = ChatModel(script=Script(["Over to you."]))
        inner = build(below, supervisor if same_supervisor else other)
        graph.add_node("plan", tools.watch(lambda s: {"messages": [model.invoke(s["messages"])]}))
        graph.add_node("work", tools.watch(lambda s: inner.invoke(s)) if in_watched_node else inner)
        return graph.add_edge(START, "plan").add_edge("plan", "work").compile()

    below, other = healthy(), Recorder()
    with pytest.raises(AgentStopped, match=r"600 of 600|bound_tokens"):
        outer(below, bounded(600)).invoke(QUESTION)
    assert len(below.prompts) == 5

    supervisor, other = Recorder(), Recorder()
    outer(healthy(), supervisor).invoke(QUESTION)
    unseen = build is frameworks.langgraph_graph and not in_watched_node  # its last answer
    assert tokens_in(supervisor, other) == 1400 - 100 * unseen


@pytest.mark.parametrize("options", ["none", "streamed", "watched", "own hooks"])
async def test_an_openai_agent_as_a_tool_is_watched(options):
    class Counting(agents.RunHooks):
        async def on_llm_end(self, context, agent, response):
            counted.append(response)

    supervisor, below, counted = Recorder(), looping(), []
    hooks = LoopwardenHooks(supervisor)
    given = {
        "streamed": {"on_stream": lambda event: None},
        "watched": {"hooks": hooks},
        "own hooks": {"hooks": Counting()},
    }
    tool = frameworks.openai_agent(below).as_tool("search", "Ask", **given.get(options, {}))
    above = Script([{"input": "owls"}])
    agent = agents.Agent("lead", model=frameworks.openai_model(above), tools=[tool])
    assert (await agents.Runner.run(agent, "Find it", hooks=hooks)).final_output == "Done"
    assert (len(below.searched), tokens_in(supervisor)) == (5, 700)
    assert "Exact repeat" in above.prompts[1]
    assert len(counted) == (5 if options == "own hooks" else 0)
    assert [end.outcome for end in supervisor.of_type(SessionEnd)] == ["stopped", None]


@each_pair
async def test_a_supervisors_subclass_need_not_take_a_parent(parent, child):
    class Released(Recorder):
        def start(self, name=None):
            return super().start(name)

        def run(self, session_id):
            return super().run(session_id)

    supervisor = Released(Policy({"defaults": {"bounds": {"max_tokens": 600}}}))
    with pytest.raises(AgentStopped, match="600 of 600"):
        await parent(Delegating(tasks(2), lambda task: child(healthy(), Released())), supervisor)


async def test_openai_hooks_with_a_tool_hook_of_their_own_link_children():
    class Logged(LoopwardenHooks):
        async def on_tool_start(self, context, agent, tool):
            pass

    tool = frameworks.openai_agent(healthy()).as_tool("search", "Ask")
    model = frameworks.openai_model(Script([{"input": "owls"}]))
    agent = agents.Agent("lead", model=model, tools=[tool])
    with pytest.raises(AgentStopped, match="600 of 600"):
        await agents.Runner.run(agent, "Find it", hooks=Logged(bounded(600)))


async def test_an_openai_run_that_fails_ends_its_session():
    supervisor, agent = Recorder(), frameworks.openai_agent(healthy())
    with pytest.raises(agents.MaxTurnsExceeded):
        await agents.Runner.run(agent, "Find it", hooks=LoopwardenHooks(supervisor), max_turns=2)
    assert [end.outcome for end in supervisor.of_type(SessionEnd)] == ["failure"]


async def test_an_openai_child_that_waited_for_approval_is_linked():
    supervisor, below = Recorder(), looping()
    tool = frameworks.openai_agent(below).as_tool("search", "Ask", needs_approval=True)
    model = frameworks.openai_model(Script([{"input": "owls"}]))
    agent, hooks = agents.Agent("lead", model=model, tools=[tool]), LoopwardenHooks(supervisor)
    paused = await agents.Runner.run(agent, "Find it", hooks=hooks)
    (state := paused.to_state()).approve(paused.interruptions[0])
    assert (await agents.Runner.run(agent, state, hooks=hooks)).final_output == "Done"
    assert len(below.searched) == 5


@pytest.mark.parametrize("watched", [True, False])
def test_pydantic_ai_usage_that_is_shared_counts_once(watched):
    async def search(ctx: pydantic_ai.RunContext, query: str) -> str:
        return f"{query}: {(await child.run(query, usage=ctx.usage)).output}"

    supervisor, below = bounded(1700), Script([*tasks(3), None] * 3)
    watch = [LoopwardenCapability(supervisor)]
    model = frameworks.pydantic_model(below)
    child = pydantic_ai.Agent(model, tools=[below.search], capabilities=watch * watched)
    model = frameworks.pydantic_model(Script(tasks(3)))
    with ThreadPoolExecutor(1) as thread:
        agent = pydantic_ai.Agent(model, tools=[search], capabilities=watch)
        result = thread.submit(agent.run_sync, "Find it").result()
    assert (result.output, result.usage.total_tokens, tokens_in(supervisor)) == ("Done", 1600, 1600)
    assert len(supervisor.of_type(ToolCall)) == 12
