"""Which session a request belongs to, and what is new in it.

A *thread* is one conversation. A session has several if its agent compacts its history, or asks for
a title on the side. A request continues the thread of the last reply that it repeats. Only what
follows that reply is new, and only the first time.
"""

from dataclasses import dataclass, field
from secrets import token_hex

from cachetools import LRUCache
from msgspec.structs import replace

from ...history.readers.api_message import Call, Message, Result
from ...history.readers.content import digest
from .conversation import Conversation, Step
from .ids import Ids
from .keys import Keys, message_digest, unique_id
from .links import Link, Links
from .search import Search

_MOST_SESSIONS = 50_000


@dataclass
class Thread:
    """What is kept of a request while its reply is awaited."""

    keys: Keys
    session_id: str | None  # None until the first reply, which tells apart two like openings
    parent: str | None
    role: int = 0
    task: int = 0
    may_be_a_subagent: bool = False  # of that session, which shows if the reply makes a call
    is_side_request: bool = False
    asks_for_a_summary: bool = False
    begins_the_reply: bool = False  # its last message, so that none may be added
    has_tools: bool = False
    history: int = 0  # a digest, like the next two
    last_message: int = 0
    prompt: int = 0


@dataclass
class News:
    calls: list[tuple[Call, Result]] = field(default_factory=list[tuple[Call, Result]])
    person_spoke: bool = False
    prompt_was_added: bool = False  # to results that had been sent without it


class Threads:
    def __init__(self, links: Links) -> None:
        self.links = links
        self._last_openings = LRUCache[str, int](_MOST_SESSIONS)  # by session

    async def follow(self, conversation: Conversation, ids: Ids) -> tuple[Thread, News]:
        length = len(conversation)
        search = Search(self.links, conversation, Keys(ids.session))
        await search.run()
        step, known = search.step, search.link or search.earlier
        thread = Thread(search.keys, ids.session, ids.parent, has_tools=conversation.has_tools)
        thread.begins_the_reply = len(conversation) < length
        thread.history = conversation.digest_before(len(conversation))
        thread.last_message = message_digest(conversation.last_before(len(conversation)))
        prompt = step and step.prompt
        thread.prompt = 0 if prompt is None else digest(prompt)
        if known:
            self._continue(thread, conversation, known)
        else:
            self._open(thread, conversation, ids)
        if step is None or not (known or self._has_own_results(thread, step)):
            return thread, News()
        thread.session_id = thread.session_id or _name(search.key_of_first_calls(step), thread)
        return thread, self._answer(thread, search, step)

    def add_reply(
        self, thread: Thread, reply: Message, stored_as: list[object], calls: list[Call]
    ) -> Link:
        """By an id in `stored_as`, the next request may refer to it and leave out its `calls`."""
        keys = thread.keys
        own = keys.calls(reply)
        if thread.may_be_a_subagent and reply.calls:
            thread.session_id, thread.parent = None, thread.session_id
        if thread.session_id is None:
            # From a call's id, any proxy works out the same name.
            is_unique = own and not self.links.find(own)
            thread.session_id = _name(own[0] if is_unique else digest(token_hex()), thread)
        own = own or [keys.content(reply, thread.last_message)]
        own += [keys.place(reply, thread.history), *map(keys.response, stored_as)]
        own += keys.quotes([reply.visible_text]) if thread.asks_for_a_summary else keys.tasks(reply)
        link = replace(
            _link(token_hex(8), thread, reply, own),
            calls=tuple(calls),
            is_summary=thread.asks_for_a_summary and not reply.calls,
            asked=thread.prompt,
        )
        self.links.add(link)
        return link

    def _continue(self, thread: Thread, conversation: Conversation, link: Link) -> None:
        thread.session_id, thread.parent = link.session_id, thread.parent or link.parent
        thread.role, thread.task = link.role, link.task
        thread.asks_for_a_summary = conversation.asks_for_a_summary()
        has_lost_its_tools = link.has_tools and not thread.has_tools
        thread.is_side_request = thread.asks_for_a_summary or has_lost_its_tools

    def _open(self, thread: Thread, conversation: Conversation, ids: Ids) -> None:
        """Place a thread of which no reply is known."""
        prompts = conversation.first_prompts()
        thread.role, thread.task = conversation.role(), sum(thread.keys.quotes(prompts[-1:]))
        thread.asks_for_a_summary = not thread.has_tools and conversation.asks_for_a_summary()
        quoted = self.links.find(thread.keys.quoted_in(prompts))
        if quoted and quoted.is_summary:
            thread.session_id, thread.parent = quoted.session_id, ids.parent or quoted.parent
            self.links.add(replace(quoted, answer=0))
        elif quoted and _has_delegated(quoted, thread):
            thread.session_id, thread.parent = None, ids.parent or quoted.session_id
        elif ids.session:
            other_role = self.links.role_in(ids.session) not in (None, thread.role)
            thread.may_be_a_subagent = other_role and not ids.is_chosen
            last = self._last_openings.get(ids.session, thread.history)
            thread.is_side_request = last != thread.history
            self._last_openings[ids.session] = thread.history

    def _has_own_results(self, thread: Thread, step: Step) -> bool:
        """Of an unknown step. It may be an example before the prompt, or a parent's history."""
        is_copied = thread.parent and self.links.find(Keys(thread.parent).calls(step.reply))
        return not (thread.prompt or is_copied) and bool(step.answered_calls())

    def _answer(self, thread: Thread, search: Search, step: Step) -> News:
        """Note that the step's reply has been answered."""
        if (link := search.link) is None:
            found_by = [*search.exact_keys(step), *search.content_keys(step)]
            link = _link(f"{digest(found_by):016x}", thread, step.reply, found_by)
        if link.answer == thread.prompt:
            return News()
        keys = (*{*link.keys, *thread.keys.calls(step.reply)},)  # a client may have added ids
        self.links.add(replace(link, keys=keys, answer=thread.prompt, calls=()))
        # Programs too write in the user's role: after results, and to repeat their last prompt.
        is_prompt = thread.prompt not in (0, link.asked) and not thread.is_side_request
        news = News(person_spoke=is_prompt and not (step.has_results or link.is_summary))
        if not link.waits:
            news.prompt_was_added = is_prompt
            return news
        for number, (call, result) in enumerate(search.answered_calls(step)):
            news.calls.append((call._replace(id=unique_id(call) or f"{link.id}-{number}"), result))
        return news


def _has_delegated(quoted: Link, thread: Thread) -> bool:
    """An agent of the same kind may only have passed its own, identical, prompt to a tool."""
    is_its_task = thread.task in quoted.keys and thread.task != quoted.task
    return quoted.waits and (quoted.role != thread.role or is_its_task)


def _name(key: int, thread: Thread) -> str:
    return f"{(thread.parent or '')[-400:]}/{key:016x}" if thread.parent else f"proxy-{key:016x}"


def _link(link_id: str, thread: Thread, reply: Message, keys: list[int]) -> Link:
    assert thread.session_id
    return Link(
        v=1,
        id=link_id,
        session_id=thread.session_id,
        parent=thread.parent,
        keys=tuple(keys),
        role=thread.role,
        task=thread.task,
        has_tools=thread.has_tools,
        call_count=len(reply.calls),
    )
