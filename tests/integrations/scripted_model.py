"""A model that gives the replies of a script, over OpenAI's Responses API and Gemini's API."""

import json
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from typing import Any, NamedTuple

INPUT_TOKENS, OUTPUT_TOKENS = 1000, 20  # of every reply


class Call(NamedTuple):
    tool: str
    args: Any  # a text is the input of one of OpenAI's custom tools
    namespace: str | None = None


class ScriptedModel(ThreadingHTTPServer):
    """Each script is a list of replies, and a reply is a text, a `Call` or a list of them.

    A script goes by the words of its task, so that a subagent can have its own. A request takes
    the next reply of the task that it was given last. After the last reply comes "Done."
    """

    def __init__(self, scripts, pause=0.0):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.port, self.pause = self.server_port, pause
        self.url = f"http://127.0.0.1:{self.port}"
        self.requests = {task: [] for task in scripts}
        self._replies = {task: iter(script) for task, script in scripts.items()}

    def __enter__(self):
        Thread(target=self.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def heard(self, task):
        """Every text in the requests for that task."""
        return "\n".join(_texts(self.requests[task]))

    def reply_to(self, request, prompts):
        task = max(self._replies, key=prompts.rfind)
        self.requests[task].append(request)
        time.sleep(self.pause)
        reply = next(self._replies[task], "Done.")
        return reply if isinstance(reply, list) else [reply]


def _texts(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts(each)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path.endswith("/responses"):
            said = [item for item in request["input"] if "call_id" not in item]
            self._stream(_responses_events(self.server.reply_to(request, json.dumps(said))))
        elif ":streamGenerateContent" in self.path:
            said = [part.get("text") for each in request["contents"] for part in each["parts"]]
            self._stream(_gemini_chunks(self.server.reply_to(request, json.dumps(said))))
        else:
            self.send_error(404)

    def _stream(self, events):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in events:
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())

    def log_message(self, *_):
        pass


def _responses_events(reply):
    response = {"id": f"resp_{uuid.uuid4().hex}"}
    yield {"type": "response.created", "response": response}
    for part in reply:
        yield {"type": "response.output_item.done", "item": _responses_item(part)}
    usage = {
        "input_tokens": INPUT_TOKENS,
        "output_tokens": OUTPUT_TOKENS,
        "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
    }
    yield {"type": "response.completed", "response": response | {"usage": usage}}


def _responses_item(part):
    if isinstance(part, str):
        content = [{"type": "output_text", "text": part}]
        return {"type": "message", "role": "assistant", "content": content}
    call = {"call_id": f"call_{uuid.uuid4().hex}", "name": part.tool, "namespace": part.namespace}
    if isinstance(part.args, str):
        return call | {"type": "custom_tool_call", "input": part.args}
    return call | {"type": "function_call", "arguments": json.dumps(part.args)}


def _gemini_chunks(reply):
    """One chunk for each part. Only the last has a reason to finish, and the whole usage."""
    for number, part in enumerate(reply, 1):
        candidate = {"content": {"role": "model", "parts": [_gemini_part(part)]}}
        usage = {"promptTokenCount": INPUT_TOKENS, "totalTokenCount": INPUT_TOKENS}
        if number == len(reply):
            candidate["finishReason"] = "STOP"
            usage["candidatesTokenCount"] = OUTPUT_TOKENS
            usage["totalTokenCount"] += OUTPUT_TOKENS
        yield {"candidates": [candidate], "usageMetadata": usage}


def _gemini_part(part):
    if isinstance(part, str):
        return {"text": part}
    return {"functionCall": {"name": part.tool, "args": part.args}}
