"""Places a request of which no reply is known: a new task, a sub-agent's, or a compacted one."""

from cachetools import LRUCache
from msgspec.structs import replace

from ...history.readers.api_speakers import is_from_a_person
from .conversation import Conversation
from .ids import Ids
from .links import MOST_SESSIONS, Link, Links
from .prompts import asks_for_a_summary, may_hold_a_summary
from .thread import News, Thread

_LAST_PROMPTS = 8  # programs put notices of their own around a task


class Openings:
    def __init__(self, links: Links) -> None:
        self._links = links
        self._last = LRUCache[str, int](MOST_SESSIONS)  # a digest of each session's last opening

    def place(self, thread: Thread, conversation: Conversation, ids: Ids) -> News:
        prompts, keys = conversation.first_prompts, thread.keys
        is_a_summariser = asks_for_a_summary(conversation.system_prompt)
        thread.asks_for_a_summary |= is_a_summariser
        thread.asks_for_a_summary &= not conversation.has_tools
        summary = self._links.waiting(keys.summary_lines(prompts))
        caller = self._links.waiting(map(keys.task, prompts[-_LAST_PROMPTS:]))
        if summary and summary.traits.system_prompt == thread.traits.system_prompt:
            thread.session_id, thread.parent = summary.session_id, ids.parent or summary.parent
            thread.continues = replace(summary, waits=False)
            self._links.add(thread.continues)
        elif caller and not _began_alike(caller, thread):
            thread.become_a_child_of(ids.parent or caller.session_id)
        elif ids.session:
            return self._place_in(ids.session, thread, conversation, ids.is_chosen)
        return News()

    def _place_in(
        self, session_id: str, thread: Thread, conversation: Conversation, is_chosen: bool
    ) -> News:
        """A further opening is a side request, unless a person gives the agent its next task."""
        history, lead = thread.before.history, self._links.lead_of(session_id)
        is_further = self._last.get(session_id, history) != history
        self._last[session_id] = history
        is_the_lead = lead is not None and lead.traits.system_prompt == thread.traits.system_prompt
        thread.may_be_a_subagent = lead is not None and not (is_the_lead or is_chosen)
        is_next_task = bool(lead and is_the_lead and _is_next_task(lead, thread, conversation))
        thread.is_side_request = is_further and not is_next_task
        return News(person_spoke=is_next_task and is_further)


def _began_alike(caller: Link, thread: Thread) -> bool:
    """If so, the caller has only passed its own prompt to a tool."""
    theirs, ours = caller.traits, thread.traits
    return (theirs.system_prompt, theirs.first_prompt) == (ours.system_prompt, ours.first_prompt)


def _is_next_task(lead: Link, thread: Thread, conversation: Conversation) -> bool:
    last = conversation.last_before(conversation.end)
    has_finished = not (lead.call_count or lead.is_summary)
    is_a_task = is_from_a_person(last) and not any(
        map(may_hold_a_summary, conversation.first_prompts)
    )
    is_another = lead.traits.first_prompt != thread.traits.first_prompt
    return has_finished and is_a_task and is_another and conversation.has_tools
