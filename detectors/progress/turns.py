"""What a model turn gained.

A turn is judged as a repetition only if the same agent has had another with no tool call in
between. What comes before a call is commentary, and the call is the one to judge.
"""

import math

from ...schemas.rules import Rules
from ..classify.turns import TurnFacts
from ..state.memory import Memory
from ..state.talk import Talk, Turn
from ..text.values import sample
from . import retries, speech
from .rules import ProgressRule

DEGENERATE = ProgressRule("degenerate", "nothing")
UNKNOWN_TEXT = ProgressRule("unknown_text", "excused")
NEW_ERROR = ProgressRule("new_error", "excused")
PROVIDER_WAIT = ProgressRule("provider_wait", "excused")
SAME_ERROR = ProgressRule("same_error", "nothing")
FIRST_TURN = ProgressRule("first_turn", "excused")
MAY_CALL = ProgressRule("may_call", "excused")
EMPTY = ProgressRule("empty", "nothing")
NEW_CONTENT = ProgressRule("new_content", "progress")
NEW_WORDS = ProgressRule("new_words", "progress")
PARTLY_NEW = ProgressRule("partly_new", "excused")
IDLE_EXCHANGE = ProgressRule("idle_exchange", "nothing")
RESTATED = ProgressRule("restated", "nothing")
PARDONED_TURN = ProgressRule("pardoned_turn", "excused")
TURN_RULES = (
    *(DEGENERATE, UNKNOWN_TEXT, NEW_ERROR, PROVIDER_WAIT, SAME_ERROR, FIRST_TURN, MAY_CALL),
    *(EMPTY, NEW_CONTENT, NEW_WORDS, PARTLY_NEW, IDLE_EXCHANGE, RESTATED, PARDONED_TURN),
)

LONG_TALK = 8  # idle turns; agents that get work done seldom have so many in a row

_AGENT_CHARS = 32
_CALL_TOKENS = 10
_FEW_TURNS = 2
_NEARLY_ALL, _HALF, _LITTLE = 0.75, 0.5, 0.25  # shares of a text's terms
_FEW_WORDS, _MANY_WORDS = 6, 16
# The gap that starts the evidence afresh, as between scheduled checks, in `pace_seconds`. Some
# turns may have taken long to write, and no wait mends a refusal.
_GAPS = {"empty": 4, "degenerate": math.inf, "refusal": math.inf}


def assess_turn(
    memory: Memory, facts: TurnFacts, seq: int, follows_a_turn: bool, settings: Rules
) -> ProgressRule:
    """Make the turn the last of `memory.talk`, and return the rule that says what it gained."""
    event, text = facts.event, sample(facts.text, settings.sample_size)
    turn = Turn(event.ts, (event.agent or "")[:_AGENT_CHARS], text)
    if memory.talk is None or _follows_a_long_gap(memory.talk, facts, settings):
        memory.talk = Talk()
    talk = memory.talk
    talk.idle_turns = talk.idle_turns + 1 if follows_a_turn else 1
    if talk.idle_turns > _FEW_TURNS:
        memory.outputs, memory.pages = [], b""  # to make room in the state for what is said
    if facts.failed:
        rule = _of_error(talk, facts, turn, settings)
    else:
        talk.retries = None
        rule = _of_reply(memory, talk, facts, turn, follows_a_turn)
    if rule.gain == "nothing" and memory.is_pardoned_turn(rule.name):
        rule = PARDONED_TURN
    if rule.gain == "nothing":
        talk.add_evidence(seq)
    talk.last = turn
    return rule


def _follows_a_long_gap(talk: Talk, facts: TurnFacts, settings: Rules) -> bool:
    ts, last = facts.event.ts, talk.last
    if ts is None or last is None or last.ts is None:
        return False
    return ts - last.ts >= settings.progress.pace_seconds * _GAPS.get(facts.kind, 1)


def _of_error(talk: Talk, facts: TurnFacts, turn: Turn, settings: Rules) -> ProgressRule:
    tries = retries.add_retry(talk, turn)
    if facts.kind == "unknown":
        return UNKNOWN_TEXT
    if not talk.check_and_add_name("error", facts.gist):
        return NEW_ERROR
    is_waiting = retries.waits_for_the_provider(tries, facts.kind, turn.ts, settings)
    return PROVIDER_WAIT if is_waiting else SAME_ERROR


def _of_reply(
    memory: Memory, talk: Talk, facts: TurnFacts, turn: Turn, follows_a_turn: bool
) -> ProgressRule:
    if facts.kind in ("degenerate", "unknown"):
        return DEGENERATE if facts.kind == "degenerate" else UNKNOWN_TEXT
    has_spoken = talk.check_and_add_name("speaker", turn.agent.encode())
    if not (follows_a_turn and has_spoken):
        return FIRST_TURN
    if facts.kind == "empty":
        wrote_something = (facts.event.output_tokens or 0) >= _CALL_TOKENS
        return MAY_CALL if wrote_something and talk.idle_turns <= 2 * LONG_TALK else EMPTY
    news = speech.add_turn(memory, talk, facts.text)
    if news.words >= _MANY_WORDS and news.share >= _LITTLE:
        talk.idle_turns = 0
        return NEW_CONTENT
    # In a long talk, a few new words amid known ones are only another way of putting it.
    rewords = talk.idle_turns > LONG_TALK and news.share < _NEARLY_ALL and news.words < _FEW_WORDS
    if news.share >= _HALF and not rewords:
        return NEW_WORDS
    if news.has_figure or (news.share >= _LITTLE and not rewords):
        return PARTLY_NEW
    return IDLE_EXCHANGE if talk.last and talk.last.agent != turn.agent else RESTATED
