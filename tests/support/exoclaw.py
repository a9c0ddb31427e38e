"""The least that exoclaw needs to run: a scripted model, a conversation and a tool."""

from exoclaw.providers.types import LLMResponse, ToolCallRequest


class Provider:
    """Searches for each query in turn, then answers."""

    def __init__(self, queries):
        self.queries, self.requests = iter(queries), []

    async def chat(self, messages, **settings):
        self.requests.append(list(messages))
        if (query := next(self.queries, None)) is None:
            return LLMResponse("Done")
        call = ToolCallRequest(f"call-{len(self.requests)}", "search", {"query": query})
        return LLMResponse(None, [call])

    def get_default_model(self):
        return "scripted"


class Conversation:
    async def build_prompt(self, session_id, message, **context):
        return [{"role": "user", "content": message}]

    async def record(self, session_id, new_messages):
        pass


class Search:
    name = description = "search"
    parameters = {"type": "object", "properties": {"query": {"type": "string"}}}

    def __init__(self):
        self.queries = []

    async def execute(self, query):
        self.queries.append(query)
        return "No results"
