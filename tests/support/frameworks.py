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
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import DeltaToolCall, FunctionModel
from pydantic_ai.usage import RequestUsage

from loopwarden.client.adapters.langchain import LoopwardenMiddleware, WatchedToolNode
from loopwarden.client.adapters.openai_agents import LoopwardenHooks
from loopwarden.client.adapters.pydantic_ai import LoopwardenCapability

TOKENS = 100  # of each reply
agents.set_tracing_disabled(True)


class Script:
    """A model that calls `search` with each of `calls` in turn and then says "Done"."""

    def __init__(self, calls, think=lambda script: None):
        self.calls, self.think = iter(calls), think
        self.prompts, self.searched = [], []

    def next_call(self, prompt):
        self.prompts.append(str(prompt))
        self.think(self)
        return f"call-{len(self.prompts)}", next(self.calls, None)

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
        usage = {"input_tokens": TOKENS, "output_tokens": 0, "total_tokens": TOKENS}
        calls = [] if args is None else [{"name": "search", "args": args, "id": call_id}]
        reply = AIMessage("" if calls else "Done", tool_calls=calls, usage_metadata=usage)
        return ChatResult(generations=[ChatGeneration(message=reply)])


def openai_model(script):
    def respond(request):
        call_id, args = script.next_call(request.input)
        if args is None:
            return [assistant_message("Done")]
        return [function_call("search", args, call_id=call_id)]

    usage = agents.Usage(requests=1, total_tokens=TOKENS)
    return ScriptedModel([ModelStep.respond(respond) for _ in range(40)], default_usage=usage)


def pydantic_model(script):
    def respond(messages, info):
        call_id, args = script.next_call(messages)
        part = TextPart("Done") if args is None else ToolCallPart("search", args, call_id)
        return ModelResponse([part], usage=RequestUsage(input_tokens=TOKENS))

    async def stream(messages, info):
        call_id, args = script.next_call(messages)
        call = DeltaToolCall("search", json.dumps(args), tool_call_id=call_id)
        yield "Done" if args is None else {0: call}

    return FunctionModel(respond, stream_function=stream)


QUESTION = {"messages": [("user", "Find it")]}


def langchain_agent(script, supervisor, exit_behavior="error", **options):
    middleware = LoopwardenMiddleware(supervisor, exit_behavior=exit_behavior)
    options.setdefault("tools", [script.search])
    return create_agent(ChatModel(script=script), middleware=[middleware], **options)


def langgraph_graph(script, supervisor, **options):
    model, graph = ChatModel(script=script), StateGraph(MessagesState)
    graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
    graph.add_node("tools", WatchedToolNode([script.search], supervisor, handle_tool_errors=True))
    graph.add_edge(START, "model").add_edge("tools", "model")
    return graph.add_conditional_edges("model", tools_condition).compile(**options)


def openai_agent(script):
    tools = [agents.function_tool(script.search)]
    return agents.Agent("finder", model=openai_model(script), tools=tools)


def pydantic_agent(script, supervisor):
    options = {"tools": [script.search], "capabilities": [LoopwardenCapability(supervisor)]}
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
