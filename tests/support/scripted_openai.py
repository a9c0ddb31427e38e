"""OpenAI's Chat Completions and Responses APIs."""

import time

from tests.support.scripted_api import Api, Call, event, new_id, pieces


class Chat(Api):
    ID_PREFIX = "chatcmpl-"

    def said(self):
        return [each.get("content") for each in self.request["messages"] if each["role"] != "tool"]

    def whole(self, parts, usage):
        text = "".join(part for part in parts if isinstance(part, str))
        message = {"role": "assistant", "content": text or None, "refusal": None}
        if calls := [self._call(part) for part in parts if isinstance(part, Call)]:
            message["tool_calls"] = calls
        choice = {"index": 0, "message": message, "finish_reason": "stop"}
        return {
            "id": self.id,
            "object": "chat.completion",
            "created": int(time.time()),
            "model": self.model,
            "choices": [choice | {"finish_reason": "tool_calls"} if calls else choice],
            "usage": {
                "prompt_tokens": usage.input,
                "completion_tokens": usage.output,
                "total_tokens": sum(usage),
            },
        }

    def stream(self, parts, usage):
        whole = self.whole(parts, usage)
        (choice,), counts = whole.pop("choices"), whole.pop("usage")
        with_usage = (self.request.get("stream_options") or {}).get("include_usage")
        head = whole | {"object": "chat.completion.chunk"} | ({"usage": None} if with_usage else {})
        for delta in self._deltas(choice["message"]):
            reason = None if delta else choice["finish_reason"]
            yield event(head | {"choices": [{"index": 0, "delta": delta, "finish_reason": reason}]})
        if with_usage:
            yield event(head | {"choices": [], "usage": counts})
        yield "data: [DONE]\n\n"

    def _call(self, call):
        function = {"name": call.tool, "arguments": call.arguments}
        return {"id": new_id("call_"), "type": "function", "function": function}

    def _deltas(self, message):
        yield {"role": "assistant", "content": message["content"] and ""}
        for piece in pieces(message["content"] or ""):
            yield {"content": piece}
        for index, call in enumerate(message.get("tool_calls", [])):
            opening = {"index": index, "function": call["function"] | {"arguments": ""}}
            yield {"tool_calls": [call | opening]}
            for piece in pieces(call["function"]["arguments"]):
                yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}
        yield {}


class Responses(Api):
    ID_PREFIX = "resp_"

    def said(self):
        items = self.request.get("input", [])
        return items if isinstance(items, str) else [i for i in items if "call_id" not in i]

    def whole(self, parts, usage):
        return {
            "id": self.id,
            "object": "response",
            "created_at": int(time.time()),
            "status": "completed",
            "error": None,
            "model": self.model,
            "previous_response_id": self.request.get("previous_response_id"),
            "output": [self._item(part) for part in parts],
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "usage": {
                "input_tokens": usage.input,
                "input_tokens_details": {"cached_tokens": 0},
                "output_tokens": usage.output,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": sum(usage),
            },
        }

    def stream(self, parts, usage):
        for number, (kind, fields) in enumerate(self._events(self.whole(parts, usage))):
            yield event({"type": f"response.{kind}", "sequence_number": number} | fields)

    def _item(self, part):
        if isinstance(part, str):
            content = [{"type": "output_text", "text": part, "annotations": []}]
            item = {
                "id": new_id("msg_"),
                "type": "message",
                "role": "assistant",
                "content": content,
            }
            return item | {"status": "completed"}
        call = {"call_id": new_id("call_"), "name": part.tool, "status": "completed"}
        call |= {"namespace": part.namespace} if part.namespace else {}
        if isinstance(part.args, str):
            return {"id": new_id("ctc_"), "type": "custom_tool_call", "input": part.args} | call
        return {"id": new_id("fc_"), "type": "function_call", "arguments": part.arguments} | call

    def _events(self, whole):
        begun = whole | {"status": "in_progress", "output": [], "usage": None}
        yield "created", {"response": begun}
        yield "in_progress", {"response": begun}
        for index, item in enumerate(whole["output"]):
            field = next(name for name in ("content", "arguments", "input") if name in item)
            empty = item | {"status": "in_progress", field: item[field][:0]}
            yield "output_item.added", {"output_index": index, "item": empty}
            for kind, fields in self._filling(item, field):
                yield kind, {"item_id": item["id"], "output_index": index} | fields
            yield "output_item.done", {"output_index": index, "item": item}
        yield "completed", {"response": whole}

    def _filling(self, item, field):
        if field != "content":
            for piece in pieces(item[field]):
                yield f"{item['type']}_{field}.delta", {"delta": piece}
            yield f"{item['type']}_{field}.done", {"name": item["name"], field: item[field]}
            return
        (part,), place = item["content"], {"content_index": 0}
        yield "content_part.added", place | {"part": part | {"text": ""}}
        for piece in pieces(part["text"]):
            yield "output_text.delta", place | {"delta": piece, "logprobs": []}
        yield "output_text.done", place | {"text": part["text"], "logprobs": []}
        yield "content_part.done", place | {"part": part}
