"""What is known of a request while its reply is awaited."""

from dataclasses import dataclass, field

from ...history.readers.api_message import Call, Message, Result
from .conversation import Before
from .keys import Keys
from .links import Link, Traits


@dataclass
class Thread:
    """One conversation. A session has several if it is compacted, or has side requests."""

    keys: Keys
    before: Before
    traits: Traits
    session_id: str | None  # None until the first reply, which tells apart two like openings
    parent: str | None
    may_be_a_subagent: bool = False  # of that session, which shows if the reply makes a call
    is_side_request: bool = False
    asks_for_a_summary: bool = False
    begins_the_reply: bool = False  # in its last message, so that none may be added
    continues: Link | None = None

    def name_after(self, key: int) -> None:
        start = f"{self.parent[-400:]}/" if self.parent else "proxy-"
        self.session_id = f"{start}{key:016x}"

    def become_a_child_of(self, parent: str | None) -> None:
        self.session_id, self.parent = None, parent

    def link(self, link_id: str, reply: Message, keys: list[int]) -> Link:
        assert self.session_id
        return Link(
            v=1,
            id=link_id,
            session_id=self.session_id,
            parent=self.parent,
            keys=tuple(keys),
            traits=self.traits,
            call_count=len(reply.calls),
        )


@dataclass
class News:
    """What a request brings for the first time."""

    calls: list[tuple[Call, Result]] = field(default_factory=list[tuple[Call, Result]])
    person_spoke: bool = False
    prompt_was_added: bool = False  # to results that had been sent without it
