"""Replies, failures, cost and a person's answers, inside the real frameworks."""

from decimal import Decimal

import agents
import pydantic_ai
import pytest
from langchain.agents.middleware import ModelRetryMiddleware, after_model
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition
from langgraph.types import Command, interrupt
from pydantic_ai.capabilities import RetryOnModelErrors
from pydantic_ai.exceptions import ModelHTTPError
from pydantic_ai.messages import ModelResponse, TextPart, ThinkingPart
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.usage import RequestUsage

from loopwarden.client import AgentStopped
from loopwarden.client.adapters.langchain import WatchedToolNode
from loopwarden.client.adapters.langchain_messages import report_reply
from loopwarden.client.adapters.openai_agents import LoopwardenHooks
from loopwarden.client.adapters.pydantic_ai import LoopwardenCapability
from loopwarden.schemas import ModelTurn, Policy, SessionEnd, Stop, ToolCall, UserTurn
from tests.support import frameworks
from tests.support.frameworks import FRAMEWORKS, LARGE, QUESTION, Recorder, Script, healthy

THREAD = {"configurable": {"thread_id": "ticket-7"}}
PARTS = ["Owls hunt.", "Mice hide.", "Moths fly.", "Bats listen.", "Foxes dig.", "Toads wait."]


def half_a_dollar():
    return Recorder(Policy({"defaults": {"bounds": {"max_cost_usd": 0.50}}}))


@pytest.mark.parametrize(
    "play",
    [*FRAMEWORKS, frameworks.langchain_async, frameworks.langgraph, frameworks.openai_streamed],
)
async def test_a_cost_bound_needs_no_arithmetic(play):
    script, supervisor = healthy(usage=LARGE), half_a_dollar()
    with pytest.raises(AgentStopped, match=r"Cost bound reached: \$0.5 of \$0.5"):
        await play(script, supervisor)
    assert (script.warned, len(script.searched)) == ([False] * 4 + [True], 4)
    turns = supervisor.of_type(ModelTurn)
    assert [(t.input_tokens, t.cached_input_tokens, t.output_tokens) for t in turns] == [LARGE] * 5
    assert {(call.tokens, call.cost_usd) for call in supervisor.of_type(ToolCall)} == {(None, None)}


@pytest.mark.parametrize("play", FRAMEWORKS)
async def test_a_cost_bound_that_nothing_feeds_is_logged_once(play, caplog):
    supervisor = half_a_dollar()
    for _ in range(2):
        assert await play(healthy(usage=LARGE, model="homemade"), supervisor) == "Done"
    assert caplog.text.count("'homemade' has no price") == 1
    assert caplog.text.count("`max_cost_usd` cannot stop") == 1


async def langchain_talks(script, supervisor):
    @after_model(can_jump_to=["model"])
    def nudge(state, runtime):
        return {"messages": [HumanMessage("Continue")], "jump_to": "model"}

    await frameworks.langchain_agent(script, supervisor, after=[nudge]).ainvoke(QUESTION)


def talking_graph(script, supervisor, again, **options):
    model, graph = frameworks.ChatModel(script=script), StateGraph(MessagesState)

    async def ask(state, config):
        return {"messages": [*state["messages"], await model.ainvoke(state["messages"], config)]}

    graph.add_node("model", WatchedToolNode([], supervisor).watch(ask)).add_edge(START, "model")
    return graph.add_edge("model", "model" if again else END).compile(**options)


async def langgraph_talks(script, supervisor):
    await talking_graph(script, supervisor, again=True).ainvoke(QUESTION)


async def pydantic_talks(script, supervisor):
    agent = frameworks.pydantic_agent(script, supervisor)

    @agent.output_validator
    def never_enough(text):
        raise pydantic_ai.ModelRetry("Continue")

    await agent.run("Find it")


@pytest.mark.parametrize("play", [langchain_talks, langgraph_talks, pydantic_talks])
async def test_a_run_that_only_talks_is_warned_and_meets_its_budget(play):
    script, supervisor = Script(PARTS, usage=LARGE), half_a_dollar()
    with pytest.raises(AgentStopped, match="Cost bound"):
        await play(script, supervisor)
    assert script.warned == [False] * 4 + [True]
    assert [turn.text for turn in supervisor.of_type(ModelTurn)] == PARTS[:5]
    assert len(supervisor.of_type(UserTurn)) <= 1  # a fixed nudge is not a person
    assert [end.outcome for end in supervisor.of_type(SessionEnd)] == ["stopped"]


@pytest.mark.parametrize("play", FRAMEWORKS)
async def test_an_answer_that_uses_up_the_budget_is_still_given(play):
    script = Script([{"query": f"box {n}"} for n in range(4)], usage=LARGE)
    assert await play(script, half_a_dollar()) == "Done"


async def langchain_chats(script, supervisor):
    agent = frameworks.langchain_agent(script, supervisor, checkpointer=InMemorySaver())
    for _ in PARTS:
        await agent.ainvoke(QUESTION, THREAD)


async def langgraph_chats(script, supervisor):
    graph = talking_graph(script, supervisor, again=False, checkpointer=InMemorySaver())
    for _ in PARTS:
        await graph.ainvoke(QUESTION, THREAD)


async def openai_chats(script, supervisor):
    agent, history = frameworks.openai_agent(script), []
    for _ in PARTS:
        asked = [*history, {"role": "user", "content": "Go on"}]
        result = await agents.Runner.run(agent, asked, hooks=LoopwardenHooks(supervisor))
        history = result.to_input_list()


async def pydantic_chats(script, supervisor):
    agent, history = frameworks.pydantic_agent(script, supervisor), None
    for _ in PARTS:
        history = (await agent.run("Go on", message_history=history)).all_messages()


@pytest.mark.parametrize("play", [langchain_chats, langgraph_chats, openai_chats, pydantic_chats])
async def test_a_chat_has_a_user_turn_for_each_answer_and_counts_no_history(play):
    supervisor = Recorder()
    await play(Script(PARTS), supervisor)
    said = [getattr(e, "text", "person") for e in supervisor.events if type(e) is not SessionEnd]
    assert (said[::2], said[1::2]) == (PARTS, ["person"] * 5)


@pytest.mark.parametrize("play", [frameworks.langchain, langgraph_talks, frameworks.pydantic])
async def test_a_failure_is_a_turn(play):
    supervisor = Recorder()
    with pytest.raises(TimeoutError):
        await play(Script([TimeoutError("no answer")]), supervisor)
    turns = [(turn.status, turn.text) for turn in supervisor.of_type(ModelTurn)]
    assert turns == [("error", "TimeoutError: no answer")]


async def langchain_retries(script, supervisor):
    retry = ModelRetryMiddleware(max_retries=9, initial_delay=0, jitter=False)
    await frameworks.langchain_agent(script, supervisor, before=[retry]).ainvoke(QUESTION)


async def pydantic_retries(script, supervisor):
    retry = RetryOnModelErrors(retry_on=(ModelHTTPError,), max_attempts=9, initial_delay=0)
    await frameworks.pydantic_agent(script, supervisor, retry).run("Find it")


@pytest.mark.parametrize("play", [langchain_retries, pydantic_retries])
async def test_each_retry_is_one_turn_and_a_stop_prevents_the_next(play):
    def think(script):
        if len(script.prompts) == 2:
            supervisor.send(Stop(session_id=supervisor.events[0].session_id))

    busy, supervisor = ModelHTTPError(503, "gpt-4o"), Recorder()
    await play(Script([busy] * 2), supervisor)
    assert [turn.status for turn in supervisor.of_type(ModelTurn)] == ["error", "error", "ok"]

    script, supervisor = Script([busy] * 5, think), Recorder()
    with pytest.raises(AgentStopped, match="operator"):
        await play(script, supervisor)
    assert len(script.prompts) == 2
    assert [end.outcome for end in supervisor.of_type(SessionEnd)] == ["stopped"]


def test_a_graph_counts_a_reply_once_though_both_nodes_see_it_and_a_tool_interrupts():
    def search(query: str) -> str:
        """Search, once a person agrees."""
        return interrupt("May I?")

    supervisor, model = Recorder(), frameworks.ChatModel(script=Script([{"query": "owls"}]))
    tools, graph = WatchedToolNode([search], supervisor), StateGraph(MessagesState)
    graph.add_node("model", tools.watch(lambda s: {"messages": model.invoke(s["messages"])}))
    graph.add_node("tools", tools).add_edge(START, "model").add_edge("tools", "model")
    agent = graph.add_conditional_edges("model", tools_condition).compile(InMemorySaver())
    agent.invoke(QUESTION, THREAD)
    agent.invoke(Command(resume="No results"), THREAD)
    assert [type(event) for event in supervisor.events] == [ModelTurn, ToolCall, ModelTurn]
    assert len({event.session_id for event in supervisor.events}) == 1


async def test_pydantic_ai_gives_its_own_cost_its_reasoning_and_what_it_fell_back_from():
    def respond(messages, info):
        usage = RequestUsage(input_tokens=10, cost=Decimal("0.25"))
        return ModelResponse([ThinkingPart("Easy."), TextPart("Done")], usage=usage)

    busy = frameworks.pydantic_model(Script([ModelHTTPError(503, "first")], model="first"))
    model, supervisor = FallbackModel(busy, FunctionModel(respond, model_name="gpt-4o")), Recorder()
    await pydantic_ai.Agent(model, capabilities=[LoopwardenCapability(supervisor)]).run("Find it")
    failure, reply = supervisor.of_type(ModelTurn)
    assert (failure.model, failure.status) == ("first", "error")
    assert (reply.model, reply.text, reply.cost_usd) == ("gpt-4o", "Done\nEasy.", 0.25)


def test_langchain_gives_its_reasoning_and_a_cost_that_the_provider_stated():
    blocks = [{"type": "reasoning", "reasoning": "Easy."}, {"type": "text", "text": "Done"}]
    supervisor = Recorder()
    reply = AIMessage(blocks, response_metadata={"token_usage": {"cost": 0.25}})
    report_reply(supervisor.start(), reply)
    assert [(turn.text, turn.cost_usd) for turn in supervisor.events] == [("Done\nEasy.", 0.25)]


async def test_openai_hooks_take_the_name_of_a_model_that_the_run_config_sets():
    supervisor, config = Recorder(), agents.RunConfig(model=frameworks.openai_model(Script([])))
    hooks = LoopwardenHooks(supervisor, model="litellm/anthropic/claude-sonnet-4-5")
    await agents.Runner.run(agents.Agent("finder"), "Find it", hooks=hooks, run_config=config)
    (turn,) = supervisor.of_type(ModelTurn)
    assert (turn.provider, supervisor.prices.priced(turn).cost_usd) == ("anthropic", 0.0003)


@pytest.mark.parametrize("first", [True, False])
@pytest.mark.parametrize(("cost", "requests"), [(0.1, 5), (0.25, 2)])
async def test_a_cost_that_the_user_gives_beside_an_adapter_counts_once(first, cost, requests):
    class Hooks(LoopwardenHooks):
        async def on_llm_end(self, context, agent, response):
            if not first:
                await super().on_llm_end(context, agent, response)
            self.supervisor.run("job").replied(response.usage.total_tokens, cost)
            if first:
                await super().on_llm_end(context, agent, response)

    script, hooks = healthy(usage=LARGE), Hooks(half_a_dollar(), session_id="job")
    with pytest.raises(AgentStopped, match=r"\$0.5 of \$0.5"):
        await agents.Runner.run(frameworks.openai_agent(script), "Find it", hooks=hooks)
    tokens = sum(turn.total_tokens or 0 for turn in hooks.supervisor.of_type(ModelTurn))
    assert (len(script.prompts), tokens) == (requests, 42_000 * requests)


@pytest.mark.parametrize("calls", [0, 2])
def test_replied_alone_feeds_a_bound_with_calls_or_without(calls):
    run = half_a_dollar().start()
    for step in range(5):
        run.check()
        run.replied(1200, 0.1)
        for number in range(calls):
            run.record("read", {"page": 2 * step + number}, PARTS[step] * (number + 1))
    with pytest.raises(AgentStopped, match=r"\$0.5 of \$0.5"):
        run.check()
