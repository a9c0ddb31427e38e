"""A real model proxy, and an agent that talks to each API as the SDKs do."""

import json
from itertools import cycle

from loopwarden.client.background import Background
from loopwarden.streams.proxy.service import ProxySettings, run_proxy
from tests.support.gateway import Gateway
from tests.support.kafka import eventually


class Proxy(Gateway):
    """One that runs in this process."""

    def start(self, upstream, guarding=True, **settings):
        settings = ProxySettings(upstream=upstream, port=self.port, drain_seconds=1, **settings)
        self._thread = Background("proxy", lambda: run_proxy(self.connection, settings))
        self._thread.start()
        return self.wait_until_guarding(guarding)

    def wait_until_guarding(self, guarding=True):
        self.wait_until(200)
        eventually(lambda: self.request("GET", "/healthz").json["guarding"] == guarding, 120)
        return self

    def stop(self):
        self._thread.stop(60)


class Agent:
    """Its requests go to each of `proxies` in turn. `fields` are added to every body."""

    path: str
    list_name = "messages"
    TOOLS = [{"name": "bash"}]

    def __init__(self, proxies, prompt="Mend the build", headers=None, **fields):
        self._proxies, self.headers = cycle(proxies), headers
        self.fields = {"model": "gpt-4o", "tools": self.TOOLS} | fields
        self.history, self.calls, self.text = [self.user(prompt)], [], None

    def user(self, text):
        return {"role": "user", "content": text}

    def body(self):
        return self.fields | {self.list_name: self.history}

    def post(self, **changes):
        """A request that leaves the history as it is."""
        return next(self._proxies).post(self.path, self.body() | changes, self.headers)

    def ask(self):
        reply = self.post()
        assert reply.status == 200, reply
        self.text, self.calls = self.take(reply.json)
        return self

    def answer(self, output=lambda args: f"Output of {args['command']}"):
        """Add the results of the last reply's calls."""
        self.history += self.results([(name, output(args)) for name, args in self.calls])
        return self

    def say(self, text):
        self.history.append(self.user(text))
        return self

    def run(self):
        """Until a reply has no calls, whose text is returned."""
        while self.ask().calls:
            self.answer()
        return self.text


class Chat(Agent):
    path = "/v1/chat/completions"

    def take(self, reply):
        self.history.append(message := reply["choices"][0]["message"])
        calls = message.get("tool_calls", [])
        return message["content"], [
            (c["id"], json.loads(c["function"]["arguments"])) for c in calls
        ]

    def results(self, outputs):
        return [{"role": "tool", "tool_call_id": name, "content": text} for name, text in outputs]


class Anthropic(Agent):
    path = "/v1/messages"

    def take(self, reply):
        self.history.append({"role": "assistant", "content": (blocks := reply["content"])})
        return _text(blocks), [(block["id"], block["input"]) for block in blocks if "id" in block]

    def results(self, outputs):
        blocks = [{"type": "tool_result", "tool_use_id": n, "content": text} for n, text in outputs]
        return [self.user(blocks)]


class Responses(Agent):
    path = "/v1/responses"
    list_name = "input"

    def take(self, reply):
        self.history += (items := reply["output"])
        calls = [(i["call_id"], json.loads(i["arguments"])) for i in items if "call_id" in i]
        return _text(part for item in items for part in item.get("content", [])), calls

    def results(self, outputs):
        return [{"type": "function_call_output", "call_id": n, "output": o} for n, o in outputs]


class StoredResponses(Responses):
    def take(self, reply):
        taken = super().take(reply)
        self.history, self.fields["previous_response_id"] = [], reply["id"]
        return taken


class Gemini(Agent):
    path = "/v1beta/models/gpt-4o:generateContent"
    list_name = "contents"

    def user(self, text):
        return {"role": "user", "parts": [{"text": text}]}

    def take(self, reply):
        self.history.append(content := reply["candidates"][0]["content"])
        calls = [part["functionCall"] for part in content["parts"] if "functionCall" in part]
        return _text(content["parts"]), [(call["name"], call["args"]) for call in calls]

    def results(self, outputs):
        answers = [{"name": name, "response": {"output": text}} for name, text in outputs]
        return [{"role": "user", "parts": [{"functionResponse": each} for each in answers]}]


def _text(parts):
    return "".join(part.get("text", "") for part in parts)


WITH_HISTORY = (Chat, Anthropic, Responses, Gemini)
AGENTS = (*WITH_HISTORY, StoredResponses)
