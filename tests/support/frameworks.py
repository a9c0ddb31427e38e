"""Real agent frameworks, each driven by the same scripted model."""

import asyncio
import itertools
import json

import agents
import pydantic_ai
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition
from openai.types.responses.response_usage import InputTokensDetails
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import DeltaToolCall, FunctionModel
from pydantic_ai.usage import RequestUsage

from loopwarden.client import Supervisor
from loopwarden.client.adapters.langchain import LoopwardenMiddleware, WatchedToolNode
from loopwarden.client.adapters.openai_agents import LoopwardenHooks
from loopwarden.client.adapters.pydantic_ai import LoopwardenCapability

SMALL = (100, 0, 0)  # a reply's input tokens, the cached ones among them, and its output tokens
LARGE = (40_000, 16_000, 2_000)  # which cost $0.10 with gpt-4o
agents.set_tracing_disabled(True)


class Script:
    """A model that calls `search` with each of `calls` in turn and then says "Done".

    In place of a call's arguments there may be a text to say, or an exception to raise.
    """

    def __init__(self, calls, think=lambda script: None, usage=SMALL, model="gpt-4o"):
        self.calls, self.think, self.usage, self.model = iter(calls), think, usage, model
        self.prompts, self.searched = [], []

    def next_call(self, prompt):
        self.prompts.append(str(prompt))
        self.think(self)
        if isinstance(step := next(self.calls, None), Exception):
            raise step
        return f"call-{len(self.prompts)}", "Done" if step is None else step

    @property
    def warned(self):
        """For each request, whether it held advice."""
        return ["[Loopwarden]" in prompt for prompt in self.prompts]

    @property
    def search(self):
        def search(query: str) -> str:
            """Search the archive."""
            self.searched.append(query)
            return "No results" if query == "owls" else f"Found the file on {query}"

        return search


class Delegating(Script):
    """Its `search` awaits `delegate(query)`, which runs other agents."""

    def __init__(self, calls, delegate):
        super().__init__(calls)
        self.delegate = delegate

    @property
    def search(self):
        async def search(query: str) -> str:
            """Ask another agent."""
            return str(await self.delegate(query))

        return search


def looping(**options):
    return Script(itertools.repeat({"query": "owls"}, 30), **options)


def healthy(**options):
    return Script(({"query": f"box {number}"} for number in range(12)), **options)


class ChatModel(BaseChatModel):
    script: Script

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **options):
        call_id, args = self.script.next_call(messages)
        given, cached, made = self.script.usage
        usage = {"input_tokens": given, "output_tokens": made, "total_tokens": given + made}
        text = args if type(args) is str else None
        reply = AIMessage(
            text or "",
            tool_calls=[{"name": "search", "args": args, "id": call_id}] if text is None else [],
            usage_metadata=usage | {"input_token_details": {"cache_read": cached}},
            response_metadata={"model_name": self.script.model, "model_provider": "openai"},
        )
        return ChatResult(generations=[ChatGeneration(message=reply)])


def openai_model(script):
    def respond(request):
        call_id, args = script.next_call(request.input)
        if type(args) is str:
            return [assistant_message(args)]
        return [function_call("search", args, call_id=call_id)]

    given, cached, made = script.usage
    usage = agents.Usage(
        requests=1,
        input_tokens=given,
        input_tokens_details=InputTokensDetails.model_construct(cached_tokens=cached),
        output_tokens=made,
        total_tokens=given + made,
    )
    model = ScriptedModel([ModelStep.respond(respond) for _ in range(40)], default_usage=usage)
    model.model = script.model  # as the SDK's real models have
    return model


def pydantic_model(script):
    def respond(messages, info):
        call_id, args = script.next_call(messages)
        part = TextPart(args) if type(args) is str else ToolCallPart("search", args, call_id)
        given, cached, made = script.usage
        usage = RequestUsage(input_tokens=given, cache_read_tokens=cached, output_tokens=made)
        return ModelResponse([part], usage=usage)

    async def stream(messages, info):
        call_id, args = script.next_call(messages)
        call = DeltaToolCall("search", json.dumps(args), tool_call_id=call_id)
        yield args if type(args) is str else {0: call}

    return FunctionModel(respond, stream_function=stream, model_name=script.model)


class Recorder(Supervisor):
    def __init__(self, *args, **options):
        super().__init__(*args, **options)
        self.events = []

    def send(self, event):
        self.events.append(event)
        super().send(event)

    def of_type(self, kind):
        return [event for event in self.events if type(event) is kind]


QUESTION = {"messages": [("user", "Find it")]}


def langchain_agent(script, supervisor, exit_behavior="error", before=(), after=(), **options):
    middleware = LoopwardenMiddleware(supervisor, exit_behavior=exit_behavior)
    options.setdefault("tools", [script.search])
    return create_agent(
        ChatModel(script=script), middleware=[*before, middleware, *after], **options
    )


def langgraph_graph(script, supervisor, **options):
    model, graph = ChatModel(script=script), StateGraph(MessagesState)
    graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
    graph.add_node("tools", WatchedToolNode([script.search], supervisor, handle_tool_errors=True))
    graph.add_edge(START, "model").add_edge("tools", "model")
    return graph.add_conditional_edges("model", tools_condition).compile(**options)


def openai_agent(script):
    tools = [agents.function_tool(script.search)]
    return agents.Agent("finder", model=openai_model(script), tools=tools)


def pydantic_agent(script, supervisor, *others):
    options = {
        "tools": [script.search],
        "capabilities": [LoopwardenCapability(supervisor), *others],
    }
    return pydantic_ai.Agent(pydantic_model(script), name="finder", retries=50, **options)


async def langchain(script, supervisor):
    state = await asyncio.to_thread(langchain_agent(script, supervisor).invoke, QUESTION)
    return state["messages"][-1].content


async def langchain_async(script, supervisor):
    return (await langchain_agent(script, supervisor).ainvoke(QUESTION))["messages"][-1].content


async def langgraph(script, supervisor):
    state = await asyncio.to_thread(langgraph_graph(script, supervisor).invoke, QUESTION)
    return state["messages"][-1].content


async def langgraph_async(script, supervisor):
    return (await langgraph_graph(script, supervisor).ainvoke(QUESTION))["messages"][-1].content


async def openai(script, supervisor):
    options = {"hooks": LoopwardenHooks(supervisor), "max_turns": 50}
    return (await agents.Runner.run(openai_agent(script), "Find it", **options)).final_output


async def openai_streamed(script, supervisor):
    options = {"hooks": LoopwardenHooks(supervisor), "max_turns": 50}
    result = agents.Runner.run_streamed(openai_agent(script), "Find it", **options)
    async for _ in result.stream_events():
        pass
    return result.final_output


async def pydantic(script, supervisor):
    return (await pydantic_agent(script, supervisor).run("Find it")).output


async def pydantic_streamed(script, supervisor):
    async with pydantic_agent(script, supervisor).run_stream("Find it") as result:
        return await result.get_output()


FRAMEWORKS = [langchain, openai, pydantic]
VARIANTS = [langchain_async, langgraph, langgraph_async, openai_streamed, pydantic_streamed]
