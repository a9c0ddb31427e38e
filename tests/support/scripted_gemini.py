"""Gemini's API."""

from tests.support.scripted_api import Api, event, pieces


class Gemini(Api):
    """Its calls have no ids, and come whole. Without `alt=sse`, a stream is one JSON array."""

    def __init__(self, path, request):
        super().__init__(path, request)
        self.model, self.streams = path.split(":")[0].rpartition("/")[2], "alt=sse" in path

    def said(self):
        return [part.get("text") for each in self.request["contents"] for part in each["parts"]]

    def whole(self, parts, usage):
        is_array = ":streamGenerateContent" in self.path
        return self._chunks(parts, usage) if is_array else self._chunk(parts, usage)

    def stream(self, parts, usage):
        return [event(chunk, "\r\n") for chunk in self._chunks(parts, usage)]

    def _chunks(self, parts, usage):
        """Only the last has a reason to finish, and the whole usage."""
        split = [each for p in parts for each in (pieces(p) if isinstance(p, str) else [p])]
        early = [self._chunk([part], usage, is_last=False) for part in split[:-1]]
        return [*early, self._chunk(split[-1:], usage)]

    def _chunk(self, parts, usage, is_last=True):
        candidate = {"content": {"role": "model", "parts": [*map(self._part, parts)]}, "index": 0}
        counts = {"promptTokenCount": usage.input, "totalTokenCount": usage.input}
        if is_last:
            candidate["finishReason"] = "STOP"
            counts |= {"candidatesTokenCount": usage.output, "totalTokenCount": sum(usage)}
        return {
            "candidates": [candidate],
            "usageMetadata": counts,
            "modelVersion": self.model,
            "responseId": self.id,
        }

    def _part(self, part):
        if isinstance(part, str):
            return {"text": part}
        return {"functionCall": {"name": part.tool, "args": part.args}}
