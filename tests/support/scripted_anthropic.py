"""Anthropic's Messages API."""

import json

from tests.support.scripted_api import Api, Call, event, new_id, pieces


class Messages(Api):
    ID_PREFIX = "msg_"

    def said(self):
        contents = (each["content"] for each in self.request["messages"])
        return [c if isinstance(c, str) else [block.get("text") for block in c] for c in contents]

    def whole(self, parts, usage):
        return {
            "id": self.id,
            "type": "message",
            "role": "assistant",
            "model": self.model,
            "content": [self._block(part) for part in parts],
            "stop_reason": "tool_use" if any(isinstance(p, Call) for p in parts) else "end_turn",
            "stop_sequence": None,
            "usage": {"input_tokens": usage.input, "output_tokens": usage.output},
        }

    def stream(self, parts, usage):
        whole = self.whole(parts, usage)
        begun = {"content": [], "stop_reason": None, "usage": whole["usage"] | {"output_tokens": 1}}
        yield event({"type": "message_start", "message": whole | begun})
        yield event({"type": "ping"})
        for index, block in enumerate(whole["content"]):
            for kind, fields in self._filling(block):
                yield event({"type": f"content_block_{kind}", "index": index} | fields)
        end = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
        counts = {"output_tokens": usage.output}
        yield event({"type": "message_delta", "delta": end, "usage": counts})
        yield event({"type": "message_stop"})

    def _block(self, part):
        if isinstance(part, str):
            return {"type": "text", "text": part}
        return {"type": "tool_use", "id": new_id("toolu_"), "name": part.tool, "input": part.args}

    def _filling(self, block):
        if block["type"] == "text":
            yield "start", {"content_block": block | {"text": ""}}
            for piece in pieces(block["text"]):
                yield "delta", {"delta": {"type": "text_delta", "text": piece}}
        else:
            yield "start", {"content_block": block | {"input": {}}}
            for piece in ["", *pieces(json.dumps(block["input"]))]:
                yield "delta", {"delta": {"type": "input_json_delta", "partial_json": piece}}
        yield "stop", {}
