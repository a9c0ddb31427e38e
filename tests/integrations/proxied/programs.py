"""Agents as their users would write them. They know nothing of Loopwarden.

`python programs.py NAME BASE_URL TASK` runs one, and prints its final reply.
Each imports its own library, since no one environment can hold them all.
"""

import asyncio
import json
import sys
from functools import partial

KEY, GPT, CLAUDE, GEMINI = "none", "gpt-4o", "claude-sonnet-4-5", "gemini-2.5-flash"
SCHEMA = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}
WITH_USAGE = {"include_usage": True}


def lookup(name: str) -> str:
    """Find out about a plant."""
    return f"All about {name}"


def openai_chat(url, task, stream=False, **options):
    from openai import OpenAI

    completions = OpenAI(base_url=f"{url}/v1", api_key=KEY).chat.completions
    messages = [{"role": "user", "content": task}]
    tools = [{"type": "function", "function": {"name": "lookup", "parameters": SCHEMA}}]
    request = {"model": GPT, "messages": messages, "tools": tools}
    while True:
        if stream:
            with completions.stream(**request, **options) as events:
                message = events.get_final_completion().choices[0].message
        else:
            message = completions.create(**request).choices[0].message
        if not message.tool_calls:
            return message.content
        messages.append(message)
        for call in message.tool_calls:
            result = lookup(**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})


def openai_responses(url, task, stream=False, chained=False):
    from openai import OpenAI

    responses = OpenAI(base_url=f"{url}/v1", api_key=KEY).responses
    tools = [{"type": "function", "name": "lookup", "parameters": SCHEMA}]
    request = {"model": GPT, "input": [{"role": "user", "content": task}], "tools": tools}
    while True:
        if stream:
            with responses.stream(**request) as events:
                response = events.get_final_response()
        else:
            response = responses.create(**request)
        calls = [item for item in response.output if item.type == "function_call"]
        if not calls:
            return response.output_text
        if chained:
            request |= {"previous_response_id": response.id, "input": []}
        else:
            request["input"] += response.output
        for call in calls:
            result = {"call_id": call.call_id, "output": lookup(**json.loads(call.arguments))}
            request["input"].append({"type": "function_call_output"} | result)


def anthropic(url, task, stream=False):
    from anthropic import Anthropic

    client = Anthropic(base_url=url, api_key=KEY)
    messages = [{"role": "user", "content": task}]
    tools = [{"name": "lookup", "input_schema": SCHEMA}]
    request = {"model": CLAUDE, "max_tokens": 1024, "messages": messages, "tools": tools}
    while True:
        if stream:
            with client.messages.stream(**request) as events:
                message = events.get_final_message()
        else:
            message = client.messages.create(**request)
        if message.stop_reason != "tool_use":
            return message.content[0].text
        results = [
            {"type": "tool_result", "tool_use_id": block.id, "content": lookup(**block.input)}
            for block in message.content
            if block.type == "tool_use"
        ]
        messages.append({"role": "assistant", "content": message.content})
        messages.append({"role": "user", "content": results})


def google_genai(url, task, stream=False):
    from google.genai import Client

    client = Client(api_key=KEY, http_options={"base_url": url})
    config = {"tools": [lookup], "automatic_function_calling": {"maximum_remote_calls": 100}}
    chat = client.chats.create(model=GEMINI, config=config)
    if not stream:
        return chat.send_message(task).text
    text = ""
    for chunk in chat.send_message_stream(task):
        text = "" if chunk.function_calls else text + (chunk.text or "")
    return text


def google_adk(url, task):
    from google.adk import Agent
    from google.adk.models import Gemini
    from google.adk.runners import InMemoryRunner

    agent = Agent(name="botanist", model=Gemini(model=GEMINI, base_url=url), tools=[lookup])
    events = asyncio.run(InMemoryRunner(agent).run_debug(task, quiet=True))
    return events[-1].content.parts[0].text


def crewai(url, task):
    from crewai import LLM, Agent, Crew, Task
    from crewai.tools import tool

    agent = Agent(
        role="Botanist",
        goal="Know the plants",
        backstory="You keep a garden.",
        llm=LLM(model=GPT, base_url=f"{url}/v1", api_key=KEY),
        tools=[tool(lookup)],
    )
    work = Task(description=task, expected_output="A sentence", agent=agent)
    return Crew(agents=[agent], tasks=[work]).kickoff().raw


def strands(url, task, **window):
    from strands import Agent, tool
    from strands.agent.conversation_manager import SlidingWindowConversationManager
    from strands.models.openai import OpenAIModel

    model = OpenAIModel(client_args={"base_url": f"{url}/v1", "api_key": KEY}, model_id=GPT)
    manager = SlidingWindowConversationManager(**window)
    agent = Agent(model, tools=[tool(lookup)], conversation_manager=manager, callback_handler=None)
    return str(agent(task))


AGENTS = {
    "openai-chat": openai_chat,
    "openai-chat-streamed": partial(openai_chat, stream=True, stream_options=WITH_USAGE),
    "openai-chat-streamed-no-usage": partial(openai_chat, stream=True),
    "openai-responses": openai_responses,
    "openai-responses-streamed": partial(openai_responses, stream=True),
    "openai-responses-chained": partial(openai_responses, chained=True),
    "anthropic": anthropic,
    "anthropic-streamed": partial(anthropic, stream=True),
    "google-genai": google_genai,
    "google-genai-streamed": partial(google_genai, stream=True),
    "google-adk": google_adk,
    "crewai": crewai,
    "strands": strands,
    "strands-short-window": partial(strands, window_size=4, per_turn=True),
}

if __name__ == "__main__":
    name, *arguments = sys.argv[1:]
    print(AGENTS[name](*arguments).strip())
