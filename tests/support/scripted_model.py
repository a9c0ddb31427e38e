"""A model that gives the replies of a script, over the APIs of OpenAI, Anthropic and Gemini."""

import json
import time
from contextlib import suppress
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

from tests.support.scripted_anthropic import Messages
from tests.support.scripted_api import Call, Usage
from tests.support.scripted_gemini import Gemini
from tests.support.scripted_openai import Chat, Responses

__all__ = ["INPUT_TOKENS", "OUTPUT_TOKENS", "Call", "ScriptedModel", "Usage", "if_no_tools"]

INPUT_TOKENS, OUTPUT_TOKENS = 1000, 20  # of every reply that has no `Usage`
_APIS = {  # by the end of the path
    "/chat/completions": Chat,
    "/responses": Responses,
    "/messages": Messages,
    ":generateContent": Gemini,
    ":streamGenerateContent": Gemini,
}


@dataclass
class Exchange:
    """The bodies are as they were sent, less HTTP's chunking."""

    path: str
    headers: Message
    request: bytes
    response: bytes = b""
    task: str | None = None  # none for a side request, or a path that is not served


def if_no_tools(request):
    """An `aside` that takes a request with no tools for a side request."""
    return None if request.get("tools") else "A short answer"


class ScriptedModel(ThreadingHTTPServer):
    """Each script is a list of replies. A reply is a text, a `Call`, or a list of them that may
    also hold a `Usage`.

    A script goes by the words of its task, so that a subagent can have its own. A request takes
    the next reply of the task that it was given last. After the last reply comes "Done."

    `aside` sees each request first. If it returns a reply, that is given at once, and the request
    belongs to no task.
    """

    request_queue_size = 1024

    def __init__(self, scripts, pause=0.0, aside=None, port=0):
        super().__init__(("127.0.0.1", port), _Handler)
        self.port, self.pause, self.aside = self.server_port, pause, aside
        self.url = f"http://127.0.0.1:{self.port}"
        self.requests = {task: [] for task in scripts}
        self.exchanges = []
        self._replies = {task: iter(script) for task, script in scripts.items()}
        self._tasks = {}  # by the id of a reply

    def __enter__(self):
        Thread(target=self.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def heard(self, task):
        """Every text in the requests for that task."""
        return "\n".join(_texts(self.requests[task]))

    def reply_to(self, api, exchange):
        """The reply's texts and calls, and its usage."""
        reply = self.aside(api.request) if self.aside else None
        if reply is None:
            exchange.task = task = self._tasks[api.id] = self._task_of(api)
            self.requests[task].append(api.request)
            time.sleep(self.pause)
            reply = next(self._replies[task], "Done.")
        parts = reply if isinstance(reply, list) else [reply]
        usages = (part for part in parts if isinstance(part, Usage))
        usage = next(usages, Usage(INPUT_TOKENS, OUTPUT_TOKENS))
        return [part for part in parts if part is not usage], usage

    def _task_of(self, api):
        earlier = self._tasks.get(api.request.get("previous_response_id"))
        return max(self._replies, key="\n".join(_texts([earlier, api.said()])).rfind)


def _api_at(path):
    return next((api for end, api in _APIS.items() if path.split("?")[0].endswith(end)), None)


def _texts(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts(each)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_POST(self):
        exchange = Exchange(self.path, self.headers, self._body())
        self.server.exchanges.append(exchange)
        if self.command != "POST" or not (kind := _api_at(self.path)):
            self._send(exchange, {"error": {"message": "No such path"}}, 404)
            return
        api = kind(self.path, json.loads(exchange.request))
        reply = self.server.reply_to(api, exchange)
        if api.streams:
            self._stream(exchange, api.stream(*reply))
        else:
            self._send(exchange, api.whole(*reply))

    do_GET = do_POST

    def _body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        chunks = []
        while not chunks or chunks[-1]:
            chunks.append(self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2])
        return b"".join(chunks)

    def _send(self, exchange, body, status=200):
        exchange.response = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(exchange.response)))
        self.end_headers()
        self.wfile.write(exchange.response)

    def _stream(self, exchange, events):
        chunks = [event.encode() for event in events]
        exchange.response = b"".join(chunks)
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for chunk in [*chunks, b""]:
            self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))

    def log_message(self, *_):
        pass
