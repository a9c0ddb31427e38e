"""Real frameworks with a scripted model: `python -m ….programs PROGRAM SESSION`.

Each holds two conversations. In SESSION-chat, seven questions get one lookup each. In
SESSION-loop, one question gets the same lookup eight times.
"""

import asyncio
import os
import sys

from tests.integrations.traced.exporting import start_exporting
from tests.support.frameworks import LARGE, ChatModel, Script, pydantic_model

LOOKUP = {"query": "owls"}
CONVERSATIONS = {"chat": (7, [LOOKUP, "Nothing yet"] * 7), "loop": (1, [LOOKUP] * 8)}


async def langchain(script, session, questions, tool=None):
    from langchain.agents import create_agent
    from langgraph.checkpoint.memory import InMemorySaver

    options = {"name": os.environ.get("AGENT_NAME"), "checkpointer": InMemorySaver()}
    agent = create_agent(ChatModel(script=script), [tool or script.search], **options)
    thread = {"configurable": {"thread_id": session}}
    for question in questions:
        await agent.ainvoke({"messages": [("user", question)]}, thread)


async def langchain_with_subagents(script, session, questions):
    """Each question goes to a subagent of its own, and all of them work at once."""
    from langchain.agents import create_agent
    from langchain_core.messages import AIMessage

    class Lead(ChatModel):
        def _generate(self, messages, *args, **options):
            calls = [{"name": "ask", "args": {"part": n}, "id": f"ask-{n}"} for n in parts]
            result = super()._generate(messages, *args, **options)
            if len(messages) == 1:
                result.generations[0].message = AIMessage("", tool_calls=calls)
            return result

    async def ask(part: int) -> str:
        """Ask a subagent."""
        own = Script([LOOKUP]) if len(questions) > 1 else script
        agent = create_agent(ChatModel(script=own), [own.search])
        await agent.ainvoke({"messages": [("user", questions[part])]})
        return f"Part {part} is done"

    parts, thread = range(len(questions)), {"configurable": {"thread_id": session}}
    lead = create_agent(Lead(script=Script([])), [ask])
    await lead.ainvoke({"messages": [("user", "Share these out")]}, thread)


def mcp_server():
    """The command, arguments and environment of a service of its own."""
    env = os.environ | {"OTEL_SERVICE_NAME": "archive"}
    env["SPAN_PROCESSOR"] = env.get("SERVER_SPAN_PROCESSOR", env["SPAN_PROCESSOR"])
    return {"command": sys.executable, "args": ["-m", f"{__package__}.mcp_server"], "env": env}


async def langchain_with_mcp(script, session, questions):
    from mcp import Client, StdioServerParameters

    async with Client(StdioServerParameters(**mcp_server())) as client:

        async def search(query: str) -> str:
            """Search the archive."""
            return (await client.call_tool("search", {"query": query})).content[0].text

        await langchain(script, session, questions, search)


async def mcp_alone(script, session, questions):
    """A client with no framework, and so with no tool span."""
    from mcp import Client, StdioServerParameters

    async with Client(StdioServerParameters(**mcp_server())) as client:
        for _ in questions:
            await client.call_tool("search", LOOKUP)


async def langgraph(script, session, questions):
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode, tools_condition

    model, graph = ChatModel(script=script), StateGraph(MessagesState)
    graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
    graph.add_node("tools", ToolNode([script.search]))
    graph.add_edge(START, "model").add_edge("tools", "model")
    graph.add_conditional_edges("model", tools_condition)
    agent = graph.compile(InMemorySaver(), name=os.environ.get("AGENT_NAME"))
    for question in questions:
        agent.invoke({"messages": [("user", question)]}, {"configurable": {"thread_id": session}})


async def pydantic(script, session, questions, **options):
    from pydantic_ai import Agent

    Agent.instrument_all()
    options = options or {"tools": [script.search]}
    history = None
    async with Agent(pydantic_model(script), name="finder", **options) as agent:
        for question in questions:
            result = await agent.run(question, conversation_id=session, message_history=history)
            history = result.all_messages()


async def pydantic_with_mcp(script, session, questions):
    from fastmcp.client.transports import StdioTransport
    from pydantic_ai.mcp import MCPToolset

    server = StdioTransport(**mcp_server(), keep_alive=False)
    await pydantic(script, session, questions, toolsets=[MCPToolset(server)])


async def adk(script, session, questions):
    from google.adk import Agent
    from google.adk.models import BaseLlm, LlmResponse
    from google.adk.runners import InMemoryRunner
    from google.genai import types

    class Model(BaseLlm):
        async def generate_content_async(self, llm_request, stream=False):
            _, args = script.next_call(llm_request.contents)
            call = None if type(args) is str else types.FunctionCall(name="search", args=args)
            part = types.Part(function_call=call) if call else types.Part(text=args)
            given, cached, made = script.usage
            usage = types.GenerateContentResponseUsageMetadata(
                prompt_token_count=given,
                cached_content_token_count=cached,
                candidates_token_count=made,
            )
            yield LlmResponse(content=types.ModelContent([part]), usage_metadata=usage)

    runner = InMemoryRunner(
        Agent(name="finder", model=Model(model="gpt-4o"), tools=[script.search])
    )
    names = {"user_id": "someone", "session_id": session}
    await runner.session_service.create_session(app_name=runner.app_name, **names)
    for question in questions:
        async for _ in runner.run_async(new_message=types.UserContent(question), **names):
            pass


def instrument_langchain(instrumentation):
    if instrumentation == "openinference":
        from openinference.instrumentation.langchain import LangChainInstrumentor as Instrumentor
    else:
        from opentelemetry.instrumentation.langchain import LangchainInstrumentor as Instrumentor
    Instrumentor().instrument()


async def main(program, session):
    start_exporting()
    if instrumentation := os.environ.get("INSTRUMENTATION"):
        instrument_langchain(instrumentation)
    for name, (questions, steps) in CONVERSATIONS.items():
        script = Script(steps, usage=LARGE)
        await globals()[program](script, f"{session}-{name}", ["Any owls?"] * questions)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
