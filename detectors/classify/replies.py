"""What a reply says, by its words."""

import re
from functools import lru_cache

from ..text.similarity import words

RECEIPT = 100  # bytes: a shorter output may only confirm that something was done
MESSAGE = 240  # a shorter one may be read for what it says

_remembered = lru_cache(maxsize=4096)  # names and short replies recur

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
