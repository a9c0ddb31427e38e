"""What can be told from the words that tools and their replies have in common."""

import re
from functools import lru_cache
from typing import Literal

from .similarity import words

Effect = Literal["acts", "searches", "clicks", "unknown"]

RECEIPT = 100  # bytes: a shorter output may only confirm that something was done
MESSAGE = 240  # a shorter one may be read for what it says

_remembered = lru_cache(maxsize=4096)  # names and short replies recur

_ACTS = words(
    b"""add append apply approve archive assign book cancel close commit copy create delete deploy
    edit fill import insert invite label mark merge modify move notify patch post publish push put
    register remove rename replace reply save schedule send set store submit tag update upload
    upsert write"""
)
_TAKES = words(b"next oldest approve archive cancel close delete merge remove")
_SEARCHES = words(b"search find grep glob retrieve recall read")
_READS = words(b"get list fetch show view check query")

_OPENS_AS_FAILURE = re.compile(
    rb"""\W{0,3}(?:[a-z]{0,24}(?:error|exception)\b(?!\W{1,3}(?:null|none|false|0))
       | traceback|fatal|failed|invalid|unknown|cannot|can't|could\ not|couldn't|unable)""",
    re.VERBOSE,
)
_SAYS_FAILURE = re.compile(
    rb"no(?:t (?:found|exist|permitted|appear|match)| such )|permission denied"
)
_SAYS_UNSERVED = re.compile(
    rb"""\A\W{0,3}(?:http\S{0,4}\ )?[45]\d\d:?
         \ (?:bad|unauthorized|forbidden|too\ many|internal|gateway)\b
       | connection\ (?:refused|reset)|econn(?:refused|reset)|service\ unavailable""",
    re.VERBOSE,
)
_OPENS_AS_NOTHING = re.compile(
    rb"""\W{0,3}(?:nothing\ (?:at|here|found|to\ (?:read|show))|0\ (?:results|matches|rows|hits))
       | \s*\[\]\s*\Z
       | \{[^\[]*"(?:results?|items|hits|matches|rows|records|data|documents|entries)":\ ?\[\]""",
    re.VERBOSE,
)
_SAYS_NOTHING = re.compile(
    rb"""\ (?:(?<!204\ )no\ (?:more\ )?
         (?:results?|match(?:es|ing)?|hits|rows|lines|records|content|data)\b
       | (?:past|beyond|exceeds)\ (?:the\ )?(?:end|last|file)|out\ of\ range|shorter\ than)""",
    re.VERBOSE,
)
_SUCCESS = re.compile(
    rb"""\b(?:success|accepted|created|saved|sent|updated|deleted|added|queued|submitted|recorded)
       | "ok":\ ?true | \A\W{0,3}(?:warn|deprecat)""",
    re.VERBOSE,
)
_PATIENCE = re.compile(
    rb"""
    \b(?:pending|queued|in[\ _]progress|processing|provisioning|starting|waiting|running(?!\ \w)
       | not\ (?:yet\ )?ready|try\ again\ (?:later|in)|rate.?limit|too\ many\ requests
       | temporar|unavailable|(?:state|status|phase)\W{1,4}(?!fail|miss|pass|warn|noth)[a-z]+ing\b)
    """,
    re.VERBOSE,
)
_COURTESIES = words(
    b"""ok okay thanks thank you noted understood got it ack acknowledged received confirmed agreed
    roger copy that standing by sounds good great perfect will do nothing no more further else from
    me all set done cheers welcome appreciated likewise same here the to and i am m my your on
    let know if need anything talk soon glad happy help anytime too"""
)


@_remembered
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


@_remembered
def issues_serials(tool: str) -> bool:
    """Whether a number in its receipt is one that it gave out, not that of an item it took up.

    >>> issues_serials("create_ticket"), issues_serials("merge_pr"), issues_serials("send_next")
    (True, False, False)
    """
    return effect_of(tool) == "acts" and _TAKES.isdisjoint(_words_of_name(tool))


def _words_of_name(tool: str) -> list[bytes]:
    return [word.lower() for word in re.findall(rb"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", tool.encode())]


@_remembered
def reads_as_failure(reply: bytes) -> bool:
    """For runtimes that send no `status`. Takes a short reply in lower case."""
    return bool(_OPENS_AS_FAILURE.match(reply) or _SAYS_FAILURE.search(reply))


@_remembered
def reads_as_unserved(reply: bytes) -> bool:
    """Whether a server refused or could not be reached. Takes a short reply in lower case."""
    return _SAYS_UNSERVED.search(reply) is not None


@_remembered
def reads_as_nothing(reply: bytes) -> bool:
    """Whether a call that succeeded came back empty-handed. Takes a short reply in lower case."""
    return bool(_OPENS_AS_NOTHING.match(reply) or _SAYS_NOTHING.search(b" " + reply.lstrip(b"([")))


def reads_as_receipt(reply: bytes) -> bool:
    """Whether it says that something was done, or only warns. Takes a short reply in lower case."""
    return _SUCCESS.search(reply) is not None


@_remembered
def asks_for_patience(reply: bytes) -> bool:
    """Whether trying again is what the reply calls for. Takes a short reply in lower case."""
    return _PATIENCE.search(reply) is not None


def substance(message: bytes) -> set[bytes]:
    """The words of a message that are more than an acknowledgement."""
    return words(message) - _COURTESIES
