"""Keeps a request's keys and prompts out of the events that are made of its reply."""

import re
from collections.abc import Mapping
from typing import Any

import orjson

from ...history.readers.content import Record, fields

_NAMES_A_KEY = re.compile(r"(?:auth\w*|key|token|secret)$", re.IGNORECASE)
_SHORTEST_KEY = 12  # a shorter one is a stand-in, and may be an ordinary word
_WORD = re.compile(r"[\w*-]+")
_LONGEST_MESSAGE = 300


class Secrets:
    def __init__(self, headers: Mapping[str, str], query: Mapping[str, str]) -> None:
        given = (
            value for name, value in (*headers.items(), *query.items()) if _NAMES_A_KEY.search(name)
        )
        self._keys = [key.rpartition(" ")[2].encode(errors="replace") for key in given if key]

    def removed_from(self, value: Any) -> Any:
        """A tool may print its agent's key, in a form that redaction does not know."""
        clean = text = orjson.dumps(value)
        for key in self._keys:
            if len(key) >= _SHORTEST_KEY:
                clean = clean.replace(key, b"[key]")
        return value if clean == text else orjson.loads(clean)

    def error_text(self, response: Record, request: bytes | None) -> str:
        """An error may quote the request, so its message is kept without any word of that.

        >>> error = {"error": {"type": "invalid", "message": "Bad key-1234 near 'my plan'"}}
        >>> Secrets({"Api-Key": "key-1234"}, {}).error_text(error, b'{"input": "my plan"}')
        "invalid Bad … near '… …'"
        """
        error = fields(response.get("error")) or response
        kinds = (error.get(name) for name in ("type", "code", "status"))
        words = [kind for kind in kinds if type(kind) is str and _WORD.fullmatch(kind)]
        if request is not None and (message := error.get("message") or response.get("error")):
            private = (request, *self._keys)

            def unless_private(word: re.Match[str]) -> str:
                is_plain = word[0].isascii() and "*" not in word[0]  # as in half of a key
                is_quoted = any(word[0].encode() in each for each in private)
                return word[0] if is_plain and not is_quoted else "…"

            words.append(_WORD.sub(unless_private, str(message)[:_LONGEST_MESSAGE]))
        return self.removed_from(" ".join(dict.fromkeys(words)))
