"""What a tool does, by its name."""

import re
from functools import lru_cache
from typing import Literal

from ..text.similarity import words

Effect = Literal["acts", "searches", "clicks", "unknown"]

_ACTS = words(
    b"""add append apply approve archive assign book cancel close commit copy create delete deploy
    edit fill import insert invite label mark merge modify move notify patch post publish push put
    register remove rename replace reply save schedule send set store submit tag update upload
    upsert write"""
)
_TAKES = words(b"next oldest approve archive cancel close delete merge remove")
_SEARCHES = words(b"search find grep glob retrieve recall read")
_READS = words(b"get list fetch show view check query")


@lru_cache(maxsize=4096)
def effect_of(tool: str) -> Effect:
    """What the first verb in a tool's name says that it does.

    >>> effect_of("createEvent"), effect_of("docs.search"), effect_of("get_post")
    ('acts', 'searches', 'unknown')
    """
    for word in _words_of_name(tool):
        if word in _ACTS:
            return "acts"
        if word in _SEARCHES:
            return "searches"
        if word in (b"click", b"tap"):
            return "clicks"
        if word in _READS:
            break
    return "unknown"


@lru_cache(maxsize=4096)
def issues_serials(tool: str) -> bool:
    """Whether a number in its receipt is one that it gave out, not that of an item it took up.

    >>> issues_serials("create_ticket"), issues_serials("merge_pr"), issues_serials("send_next")
    (True, False, False)
    """
    return effect_of(tool) == "acts" and _TAKES.isdisjoint(_words_of_name(tool))


def _words_of_name(tool: str) -> list[bytes]:
    return [word.lower() for word in re.findall(rb"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", tool.encode())]
