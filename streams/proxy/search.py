"""Finds the link of the last reply that a request repeats, or refers to."""

from collections.abc import Iterator
from itertools import islice

from ...history.readers.api_message import Call, Message, Result
from .conversation import Conversation, Step
from .keys import Keys, message_digest
from .links import Link, Links

_STEPS_BACK = 4


class Search:
    """After `run`, `step` is the request's last, if it has one, and `link` that of its reply.

    If that reply is unknown, `earlier` may be the link of one before it.
    """

    def __init__(self, links: Links, conversation: Conversation, keys: Keys) -> None:
        self.keys = keys
        self.step: Step | None = None
        self.link: Link | None = None
        self.earlier: Link | None = None
        self._links, self._conversation = links, conversation

    async def run(self) -> None:
        if (step := self._last_step()) is None:
            return
        links, self.step = self._links, step
        if links.has_peers and not self._is_known(step):
            await links.wait_for([*self.exact_keys(step), *self.content_keys(step)])
        self.link = links.find(self.exact_keys(step)) or self._link_by_content(step)
        if self.link and self._conversation.continues and not step.reply.calls:
            step.reply.calls = [*self.link.calls]

    def exact_keys(self, step: Step) -> Iterator[int]:
        yield from self.keys.calls(step.reply)
        if continues := self._conversation.continues:
            yield self.keys.response(continues)
        elif step.is_answered:
            yield self.keys.place(step.reply, self._conversation.digest_before(step.start))

    def content_keys(self, step: Step) -> Iterator[int]:
        if not (self._conversation.continues or self.keys.calls(step.reply)):
            before = self._conversation.last_before(step.start)
            yield self.keys.content(step.reply, message_digest(before))

    def key_of_first_calls(self, last: Step) -> int:
        steps = [step for step in self._conversation.steps() if step.reply.calls]
        return next(self.exact_keys(steps[-1] if steps else last))

    def answered_calls(self, last: Step) -> list[tuple[Call, Result]]:
        """Some clients write a reply's parallel calls as several steps."""
        steps, link = [last], self.link
        missing = link.call_count - len(last.reply.calls) if link else 0
        for step in islice(self._conversation.steps(), 1, 1 + missing) if missing > 0 else ():
            if link and not set(link.keys).isdisjoint(self.keys.calls(step.reply)):
                steps.append(step)
        return [each for step in reversed(steps) for each in step.answered_calls()]

    def _last_step(self) -> Step | None:
        conversation = self._conversation
        step = next(conversation.steps(), None)
        if step and not (step.is_answered or self._is_known(step)):  # it begins the reply to come
            conversation.forget_from(step.start)
            step = next(conversation.steps(), None)
        if step is None and conversation.continues:
            return Step(Message("assistant"), conversation.opening())
        return step

    def _is_known(self, step: Step) -> bool:
        links = self._links
        return bool(links.find(self.exact_keys(step)) or links.waiting(self.content_keys(step)))

    def _link_by_content(self, step: Step) -> Link | None:
        """If the history up to an earlier reply is unchanged, this one is new in that session."""
        before = islice(self._conversation.steps(), 1, 1 + _STEPS_BACK)
        self.earlier = self._links.find(key for each in before for key in self.exact_keys(each))
        if self.earlier is None:
            return self._links.find(self.content_keys(step))
        link = self._links.waiting(self.content_keys(step))
        return link if link and link.session_id == self.earlier.session_id else None
