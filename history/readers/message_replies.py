"""From the messages of a model API to a Transcript."""

from collections.abc import Sequence

from cachetools import FIFOCache

from .api_message import Call, Message, Result
from .transcript import MAX_WAITING, Transcript


def add_reply(
    transcript: Transcript,
    message: Message,
    calls: Sequence[Call],
    model: object = None,
    provider: object = None,
) -> None:
    """`model` is for a message that names none."""
    if message.error:
        transcript.failed_reply(message.time, message.error, message.model or model)
    else:
        transcript.reply(message.time, message.model or model, provider)
        transcript.say(message.text)
    transcript.spend(message.usage)
    for call in calls:
        transcript.call(*call)


class OpenCalls:
    """Finds each result's call in one list of messages, where ids may be missing or recur."""

    def __init__(self) -> None:
        self._latest: list[tuple[Call, object]] = []  # the last reply's, each with its new id
        self._new_ids = FIFOCache[str, object](MAX_WAITING)

    def expect(self, calls: list[Call], reply_key: int) -> list[Call]:
        """The calls, with ids that are the same in every list that repeats this reply."""
        self._latest = [(call, (reply_key, n)) for n, call in enumerate(calls)]
        self._new_ids.update((str(call.id), new) for call, new in self._latest if call.id)
        return [call._replace(id=new) for call, new in self._latest]

    def answer(self, transcript: Transcript, result: Result) -> None:
        """A result that an earlier list has given already is left out."""
        new_id = self._take_latest(result) or self._new_ids.get(str(result.call_id))
        if new_id is None or transcript.lacks_result(new_id):
            transcript.result(result.output, result.status, new_id or object())

    def _take_latest(self, result: Result) -> object:
        def fit(call: Call) -> int:
            if call.id and result.call_id:
                return 3 * (call.id == result.call_id)
            return 1 + (call.tool == result.tool)

        best = max(self._latest, key=lambda each: fit(each[0]), default=None)
        if best is None or not fit(best[0]):
            return None
        self._latest.remove(best)
        return best[1]
