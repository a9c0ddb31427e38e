"""Finds the link of the last reply that a request repeats, or refers to."""

from collections.abc import Iterator
from itertools import islice

from ...history.readers.api_message import Call, Message, Result
from .conversation import Conversation, Step
from .ids import Ids
from .keys import Keys
from .links import Link, Links

_STEPS_BACK = 4
_FIRST_MESSAGES = 32


class Search:
    """`step` is the request's last, if it has one. After `run`, `link` is that of its reply.

    If that reply is unknown, `earlier` may be the link of one before it.
    """

    def __init__(self, links: Links, conversation: Conversation, ids: Ids) -> None:
        self.keys, self.conversation = Keys(ids.session), conversation
        self._links, self._ids = links, ids
        self.link: Link | None = None
        self.earlier: Link | None = None
        self.is_exact = False
        last = next(conversation.steps(conversation.end), None)
        # A request may end with the first words of the reply that it asks for.
        is_begun = last and not (last.is_answered or self._is_known(last))
        self.reply_start = last.start if last and is_begun else conversation.end
        self.step = next(conversation.steps(self.reply_start), None) if is_begun else last
        if self.step is None and conversation.continues:
            self.step = Step(Message("assistant"), conversation.opening)

    async def run(self) -> None:
        if (step := self.step) is None:
            return
        if self._links.has_peers and not self._is_known(step):
            await self._links.wait_for(self.all_keys(step))
        self.link = self._links.find(self._exact_keys(step))
        self.is_exact = self.link is not None
        self.link = self.link or self._link_under_another_id(step) or self._loose_link(step)
        if self.link and self.conversation.continues and not step.reply.calls:
            step.reply.calls = [*self.link.calls]

    def all_keys(self, step: Step) -> list[int]:
        return [*self._exact_keys(step), *self._loose_keys(step)]

    def key_of_first_calls(self, last: Step) -> int:
        steps = self.conversation.steps(min(self.reply_start, _FIRST_MESSAGES))
        with_calls = [last, *(step for step in steps if step.reply.calls and step.after)]
        return next(self._exact_keys(with_calls[-1]))

    def answered_calls(self, last: Step) -> list[tuple[Call, Result]]:
        """Some clients write a reply's parallel calls as several steps."""
        missing = max(self.link.call_count - len(last.reply.calls), 0) if self.link else 0
        own = set(self.link.keys if self.link and missing else ())
        before = islice(self.conversation.steps(last.start), missing)
        steps = [last, *(step for step in before if own.intersection(self.keys.calls(step.reply)))]
        return [each for step in reversed(steps) for each in step.answered_calls()]

    def _exact_keys(self, step: Step) -> Iterator[int]:
        yield from self.keys.calls(step.reply)
        if continues := self.conversation.continues:
            yield self.keys.response(continues)
        elif step.is_answered:
            yield self.keys.place(step.reply, self.conversation.before(step.start))

    def _loose_keys(self, step: Step) -> list[int]:
        if self.conversation.continues or self.keys.calls(step.reply):
            return []
        keys = self.keys.loose(step.reply, self.conversation.before(step.start))
        return keys if step.is_answered else keys[:1]

    def _is_known(self, step: Step) -> bool:
        links = self._links
        return bool(links.find(self._exact_keys(step)) or links.waiting(self._loose_keys(step)))

    def _link_under_another_id(self, step: Step) -> Link | None:
        """A client's id, such as that of a trace, may change with every request."""
        may_change = not (self._ids.is_chosen or self._ids.parent)
        return self._links.waiting(Keys(None).calls(step.reply)) if may_change else None

    def _loose_link(self, step: Step) -> Link | None:
        """If the history up to an earlier reply is unchanged, this one is new in that session."""
        before = islice(self.conversation.steps(step.start), _STEPS_BACK)
        self.earlier = self._links.find(key for each in before for key in self._exact_keys(each))
        if self.earlier is None:
            return self._links.find(self._loose_keys(step))
        link = self._links.waiting(self._loose_keys(step))
        return link if link and link.session_id == self.earlier.session_id else None
