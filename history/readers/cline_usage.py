"""What Cline's replies used: from each message, or from the `ui_messages.json` beside them."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .content import amount, arguments, fields, seconds
from .replies import Usage
from .source import Record, Source, Unreadable

HISTORY = "api_conversation_history.json"
_SHOWN = "ui_messages.json"


@dataclass
class Request:
    """One request to the model, as the user was shown it. Often only this has the cost."""

    time: float | None
    after: object  # the place in the history of a message before its reply
    usage: Usage


class Requests:
    def __init__(self, history: Source) -> None:
        started = (each for each in _shown_beside(history) if each.get("say") == "api_req_started")
        self._left = deque(each for each in map(_request, started) if each.usage != Usage())

    def up_to(self, place: int, time: float | None) -> list[Request]:
        """Those that led to the reply at this place in the history: its own, and any cut short."""
        found: list[Request] = []
        while self._left:
            request = self._left[0]
            if type(request.after) is int:
                is_due = request.after < place
            else:
                is_due = request.time <= time if time and request.time else not found
            if not is_due:
                break
            found.append(self._left.popleft())
        return found

    def rest(self) -> Usage:
        return sum((request.usage for request in self._left), Usage())


def _shown_beside(history: Source) -> Iterator[Record]:
    path = Path(history.path)
    if path.name == HISTORY and path.with_name(_SHOWN).is_file():
        try:
            yield from history.beside(_SHOWN) or ()
        except (Unreadable, OSError) as error:
            history.warn(f"costs may be missing, since {_SHOWN} cannot be read: {error}")


def _request(shown: Record) -> Request:
    about = fields(arguments(shown.get("text")))
    given, cached, written, output, cost = (
        amount(about.get(name))
        for name in ("tokensIn", "cacheReads", "cacheWrites", "tokensOut", "cost")
    )
    includes_cache = "apiProtocol" in about or _counts_cache_as_input(shown)  # the first is Roo's
    if not includes_cache or given < cached + written:
        given += cached + written
    usage = Usage(given, cached, output, cost_usd=cost)
    return Request(seconds(shown.get("ts")), shown.get("conversationHistoryIndex"), usage)


def usage_of(message: Record) -> Usage:
    metrics = fields(message.get("metrics"))
    if tokens := fields(metrics.get("tokens")):
        given, cached, output = (amount(tokens.get(n)) for n in ("prompt", "cached", "completion"))
        given += 0 if _counts_cache_as_input(message) and given >= cached else cached
    else:
        names = ("inputTokens", "cacheReadTokens", "outputTokens")
        given, cached, output = (amount(metrics.get(name)) for name in names)
    return Usage(given, cached, output, cost_usd=amount(metrics.get("cost")))


def _counts_cache_as_input(message: Record) -> bool:
    return fields(message.get("modelInfo")).get("providerId") == "openai"
