"""What a model turn gained.

A turn is judged as a repetition only if the same agent has had another with no tool call in
between. What comes before a call is commentary, and the call is the one to judge.
"""

from xxhash import xxh3_64_intdigest as fingerprint
from xxhash import xxh32_digest as digest

from ...schemas.rules import Rules
from ..classify.turns import TurnFacts
from ..state.memory import Memory
from ..state.talk import Talk
from ..state.window import TOOL_CHARS, Call
from ..text.values import sample
from . import pace
from .rules import ProgressRule
from .speech import LONG_TALK, of_speech

DEGENERATE = ProgressRule("degenerate", "nothing")
UNKNOWN_TEXT = ProgressRule("unknown_text", "excused")
NEW_ERROR = ProgressRule("new_error", "excused")
PROVIDER_WAIT = ProgressRule("provider_wait", "excused")
SAME_ERROR = ProgressRule("same_error", "nothing")
FIRST_TURN = ProgressRule("first_turn", "excused")
EMPTY = ProgressRule("empty", "nothing")
NEW_TEXT = ProgressRule("new_text", "progress")
PARTLY_NEW = ProgressRule("partly_new", "excused")
IDLE_EXCHANGE = ProgressRule("idle_exchange", "nothing")
RESTATED = ProgressRule("restated", "nothing")
PARDONED_TURN = ProgressRule("pardoned_turn", "excused")
TURN_RULES = (
    *(DEGENERATE, UNKNOWN_TEXT, NEW_ERROR, PROVIDER_WAIT, SAME_ERROR, FIRST_TURN, EMPTY),
    *(NEW_TEXT, PARTLY_NEW, IDLE_EXCHANGE, RESTATED, PARDONED_TURN),
)

_RETRIES = 10  # of an outage, as many as a provider's SDK may make
_SLOW_RETRY_SECONDS = 10.0
_FEW_TURNS = 2


def assess_turn(memory: Memory, facts: TurnFacts, seq: int, settings: Rules) -> ProgressRule:
    """Make the turn the last of `memory.talk`, and return the rule that says what it gained."""
    event, talk = facts.event, memory.talk or Talk()
    if _follows_a_long_gap(talk, facts, settings):
        talk = Talk()
    memory.talk = talk
    text = sample(facts.text, settings.sample_size)
    turn = Call(seq, event.ts, (event.agent or "")[:TOOL_CHARS], None, text, facts.failed)
    talk.turns += 1
    if talk.turns > _FEW_TURNS:
        memory.outputs = []  # so that the state does not hold both at their largest
    talk.errors = talk.errors + 1 if facts.failed else 0
    rule = _of_error(talk, facts, settings) if facts.failed else _of_reply(talk, facts, turn)
    if rule.gain == "nothing":
        turn.key = fingerprint(rule.name.encode())  # a pardon allows this kind of turn
        rule = PARDONED_TURN if memory.is_pardoned(turn) else rule
    if rule.gain == "nothing":
        talk.add_evidence(seq)
        turn.weight = "double" if talk.turns > LONG_TALK else "single"
    turn.gain, talk.last, talk.verdict = rule.gain, turn, rule.name
    return rule


def _follows_a_long_gap(talk: Talk, facts: TurnFacts, settings: Rules) -> bool:
    """As between scheduled checks. A degenerate reply may have taken that long to write."""
    ts, last = facts.event.ts, talk.last
    if ts is None or last is None or last.ts is None or facts.kind == "degenerate":
        return False
    return ts - last.ts >= settings.progress.pace_seconds


def _of_reply(talk: Talk, facts: TurnFacts, turn: Call) -> ProgressRule:
    if facts.kind in ("degenerate", "unknown"):
        return DEGENERATE if facts.kind == "degenerate" else UNKNOWN_TEXT
    (has_spoken,) = talk.check_and_add([digest(turn.tool.encode(), 1)[:2]])
    if talk.turns == 1 or not has_spoken:
        return FIRST_TURN
    if facts.kind == "empty":
        return EMPTY
    novelty = of_speech(talk, facts.text, talk.turns)
    if novelty == "new":
        return NEW_TEXT
    if novelty == "slight":
        return PARTLY_NEW
    return IDLE_EXCHANGE if talk.last and talk.last.tool != turn.tool else RESTATED


def _of_error(talk: Talk, facts: TurnFacts, settings: Rules) -> ProgressRule:
    _add_wait(talk, facts.event.ts)
    if facts.kind == "unknown":
        return UNKNOWN_TEXT
    if not talk.check_and_add([digest(facts.gist, 2)[:2]])[0]:
        return NEW_ERROR
    return PROVIDER_WAIT if _waits_for_the_provider(talk, facts, settings) else SAME_ERROR


def _add_wait(talk: Talk, ts: float | None) -> None:
    if talk.errors == 1 or ts is None or talk.last is None or talk.last.ts is None:
        talk.first_error_ts, talk.waits = ts, []
    else:
        first, *later = [*talk.waits, ts - talk.last.ts]
        talk.waits = [first, max(later[:-1]), later[-1]] if len(later) > 2 else [first, *later]


def _waits_for_the_provider(talk: Talk, facts: TurnFacts, settings: Rules) -> bool:
    """Whether it retries as one should while a provider may be down."""
    if facts.kind == "refusal":
        return False
    if pace.is_back_off(talk.waits):
        return True
    if facts.kind != "outage":
        return False
    if talk.errors <= _RETRIES or (talk.waits and talk.waits[-1] >= _SLOW_RETRY_SECONDS):
        return True
    ts, since = facts.event.ts, talk.first_error_ts
    if ts is None or since is None:
        return False
    return pace.is_a_short_wait(ts - since, talk.errors - 1, True, settings)
