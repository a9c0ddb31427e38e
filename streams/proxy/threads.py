"""Which session a request belongs to, and what is new in it.

A request continues the thread of the last reply that it repeats. Only what follows that reply is
new, and only the first time.
"""

from secrets import randbits, token_hex

from msgspec.structs import replace

from ...history.readers.api_message import Call, Message
from ...history.readers.content import digest
from .conversation import Conversation, Step
from .ids import Ids
from .keys import Keys, unique_id
from .links import Link, Links, Traits
from .openings import Openings
from .prompts import is_a_request_for_a_summary, only_says_to_go_on
from .search import Search
from .thread import News, Thread


class Threads:
    def __init__(self, links: Links) -> None:
        self.links, self._openings = links, Openings(links)

    async def follow(self, conversation: Conversation, ids: Ids) -> tuple[Thread, News]:
        search = Search(self.links, conversation, ids)
        await search.run()
        step, end, known = search.step, search.reply_start, search.link or search.earlier
        traits = known.traits if known else _first_traits(conversation)
        thread = Thread(search.keys, conversation.before(end), traits, ids.session, ids.parent)
        thread.begins_the_reply = end < conversation.end
        thread.asks_for_a_summary = is_a_request_for_a_summary(conversation.last_before(end))
        if known:
            thread.session_id, thread.parent = known.session_id, ids.parent or known.parent
            has_lost_its_tools = traits.has_tools and not conversation.has_tools
            thread.is_side_request = thread.asks_for_a_summary or has_lost_its_tools
            thread.traits = replace(traits, has_tools=conversation.has_tools)
        else:
            news = self._openings.place(thread, conversation, ids)
            if step is None or not self._has_own_results(thread, step):
                return thread, news
            if thread.session_id is None:
                thread.name_after(search.key_of_first_calls(step))
        assert step
        return thread, self._answer(thread, search, step)

    def add_reply(
        self, thread: Thread, reply: Message, stored_as: list[object], calls: list[Call]
    ) -> Link:
        """By an id in `stored_as`, the next request may refer to it and leave out its `calls`."""
        keys, call_keys = thread.keys, thread.keys.calls(reply)
        if thread.may_be_a_subagent and reply.calls:
            thread.become_a_child_of(thread.session_id)
        if thread.session_id is None:  # from a call's id, any proxy works out the same name
            is_unique = call_keys and not self.links.find(call_keys)
            thread.name_after(call_keys[0] if is_unique else randbits(64))
        is_summary = thread.asks_for_a_summary and not reply.calls
        own = {
            *(call_keys or keys.loose(reply, thread.before)),
            *(keys.place(reply, thread.before), *map(keys.response, stored_as)),
            *(keys.summary(reply) if is_summary else keys.tasks(reply)),
            *Keys(None).calls(reply),
        }
        link = thread.link(token_hex(8), reply, [*own])
        self.links.add(link := replace(link, calls=tuple(calls), is_summary=is_summary))
        return link

    def expect_a_retry(self, thread: Thread) -> None:
        """Or it could be taken for the request of another agent with the same history."""
        if thread.continues:
            self.links.add(replace(thread.continues, id=token_hex(8), waits=True))

    def _has_own_results(self, thread: Thread, step: Step) -> bool:
        """Of an unknown step. It may be an example before the prompt, or a parent's history."""
        is_copied = thread.parent and self.links.find(Keys(thread.parent).calls(step.reply))
        return not (step.prompts or is_copied) and bool(step.answered_calls())

    def _answer(self, thread: Thread, search: Search, step: Step) -> News:
        """Note that the step's reply has been answered."""
        if (link := search.link) is None:
            keys = search.all_keys(step)
            link = thread.link(f"{digest(keys):016x}", step.reply, keys)
        prompt = 0 if thread.is_side_request else search.conversation.digest_of(step.prompts)
        news = News()
        if prompt not in (0, link.answer) and not _is_a_nudge(prompt, step, link):
            is_compacted = link.is_summary and not search.is_exact
            news.person_spoke = not (step.has_results or is_compacted)
            news.prompt_was_added = step.has_results and link.answer is not None
        calls = search.answered_calls(step)
        for number, (call, result) in enumerate(calls if link.answer is None else ()):
            news.calls.append((call._replace(id=unique_id(call) or f"{link.id}-{number}"), result))
        if calls or step.has_results:
            thread.traits = replace(thread.traits, has_worked=True)
        elif prompt:
            thread.traits = replace(thread.traits, last_prompt=prompt, has_worked=False)
        keys = (*{*link.keys, *thread.keys.calls(step.reply)},)  # a client may have added ids
        thread.continues = replace(link, keys=keys, waits=False, answer=prompt, calls=())
        if link.waits or link.answer != prompt:
            self.links.add(thread.continues)
        return news


def _first_traits(conversation: Conversation) -> Traits:
    digests = digest(conversation.system_prompt), digest(conversation.first_prompts[-1:])
    return Traits(*digests, conversation.has_tools)


def _is_a_nudge(prompt: int, step: Step, link: Link) -> bool:
    """A program repeats its last prompt whatever the reply. A person asks again for new work."""
    is_a_new_request = link.traits.has_worked and not all(map(only_says_to_go_on, step.prompts))
    return prompt == link.traits.last_prompt and not is_a_new_request
