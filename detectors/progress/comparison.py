"""Compares a call's output with what its session has seen, and adds it to that."""

import re
from collections.abc import Callable
from typing import Literal

from msgspec import Struct
from xxhash import xxh3_64_intdigest as fingerprint
from xxhash import xxh32_digest as digest

from ...schemas.rules import Rules
from ..classify.facts import CallFacts
from ..classify.inert import is_inert
from ..classify.replies import MESSAGE, RECEIPT
from ..state.memory import Memory
from ..state.window import Call, from_last_progress, since_progress
from ..text import noise
from . import counters, handoffs, lists, novelty, speech, sweeps
from .novelty import Novelty

# What the output was compared with.
Basis = Literal[
    "answers",  # the earlier answers to this very call
    "failures",  # earlier failures and empty results
    "results",  # earlier lines, search ranks and scores aside
    "pages",  # the pages that earlier clicks led to
    "lines",  # earlier lines of output
    "receipts",  # earlier short replies
    "sweeps",  # pages of a file that were read long ago
    "lists",  # the items of recent outputs
    "speech",  # what has been said since the last progress
    "command",  # its own command, which only prints words
    "handoffs",  # what the agents have told each other
    "nothing",  # there is no output
]

ELEMENT_REF = re.compile(
    rb'"(?:ref|uid|bid|element|element_id|index)":"?[a-z]{0,2}[\de_]+"?(?=[,}])|@e\d+'
)
# A reply that only mentions a failure is compared like any other, since the rest may be new.
_ERROR_MESSAGES = ("error", "refusal")
_SPEECH_REPLY = 2 * MESSAGE  # a longer one holds more than a receipt or an echo
_LONG_IDLE = 20  # calls
_QUESTION = re.compile(rb'"(?:q|query|question)":"')


class Comparison(Struct, gc=False):
    """`run` fills in the fields that have defaults, and the call's `repeated` and `handoff`."""

    memory: Memory  # its window does not hold the call yet
    settings: Rules
    facts: CallFacts
    call: Call
    agent: int  # seeds the digests, so that each agent of a session has to learn for itself
    basis: Basis = "nothing"
    novelty: Novelty = "none"
    after_other_work: bool = False  # the call is a repeat, and progress was made in between
    second_sighting: bool = False  # the call has had this answer just once before
    speaks: bool = False  # it only thinks aloud, or answers another agent

    def run(self, caller: int) -> None:
        """`caller` seeds the call's key."""
        memory, call, agent = self.memory, self.call, self.facts.event.agent
        args, renumbered = self.facts.args, False
        if args is not None and call.key is not None:
            renumbered = counters.add_outline(memory, args, caller, call.key)
            if renumbered and (plain := counters.without_counters(self.facts, call.seq)):
                self.facts, call.key = plain, fingerprint(plain.args or b"", caller)
                call.result = None if plain.output is None else fingerprint(plain.output)
            answer = digest(b"%d" % (call.result or 0), call.key)
            same_answer = memory.check_and_add(answer)
            call.repeated = memory.check_and_add(digest(b"", call.key)) or same_answer
            if call.repeated:
                self.basis = "answers"
                self.novelty = self._compare_repeat(call.key, answer if same_answer else None)
        output = self.facts.output
        if not call.repeated and output is not None:
            self.basis, self.novelty = self._compare_new_call(output)
            if self.basis == "receipts":
                memory.pages = b""  # it may have changed them
            elif renumbered or self.novelty == "none":
                self._compare_with_series(output, renumbered)
        if args is not None and (output is None or len(output) <= _SPEECH_REPLY):
            self._compare_speech()
        if agent != memory.agent:
            call.handoff = handoffs.is_idle(memory, self.facts, self.novelty)
            memory.agent = agent
            if call.handoff:
                self.basis, self.novelty = "handoffs", "none"

    @property
    def idle_calls(self) -> int:
        """How many calls have come since the last progress, as far as the window reaches."""
        return len(since_progress(self.memory.window))

    @property
    def is_long_idle(self) -> bool:
        return self.idle_calls >= min(_LONG_IDLE, self.settings.window_size)

    def reads_on(self) -> bool:
        """Whether it is a recent call again, for another part of the same file."""
        return self.differs_only_in(sweeps.FILE_POSITION)

    def differs_only_in(self, part: re.Pattern[bytes]) -> bool:
        """Whether a recent call had the same arguments, apart from what `part` matches."""
        if len(self.facts.args or b"") > self.settings.sample_size:
            return False
        rest, found = part.subn(b"", self.call.args)
        return found > 0 and any(part.sub(b"", other.args) == rest for other in self.memory.window)

    def _compare_with_series(self, output: bytes, renumbered: bool) -> None:
        """A new call may be one more page of a second sweep, or one more item of a list."""
        memory, call, args = self.memory, self.call, self.facts.args
        if renumbered and (position := sweeps.FILE_POSITION.search(call.args)):
            was_read = sweeps.check_and_add_page(memory, self.agent, position, output)
            if was_read and self.novelty == "new":
                self.basis, self.novelty = "sweeps", "none"
        elif self.novelty == "none" and args and self.basis != "pages":
            # A single such call amid progress does no harm, and is not worth the search.
            is_stalled = any(other.gain != "progress" for other in memory.window[-3:])
            if is_stalled and lists.takes_next_item(memory, call, self.facts):
                self.basis = "lists"

    def _compare_speech(self) -> None:
        """Of a call that only says something, the reply tells nothing."""
        tool = self.facts.tool
        if tool.runs_code:
            if is_inert(self.facts):
                self.basis, self.novelty = "command", "none"
        elif tool.may_speak:
            found = speech.of_call(self.memory, self.facts, self.settings.ignore_args)
            self.speaks = found is not None
            if found not in (None, "new"):
                self.basis, self.novelty = "speech", found

    def _compare_repeat(self, key: int, known_answer: bytes | None) -> Novelty:
        """`known_answer` is the output's digest, if the call has returned exactly that before."""
        memory, output = self.memory, self.facts.output
        self.after_other_work = key not in [each.key for each in from_last_progress(memory.window)]
        if known_answer is None and output is not None:
            mask = None if self.after_other_work else self._further_noise()
            answer = novelty.without_noise(memory, key, output, mask)
            if answer is not None and memory.check_and_add(answer):
                known_answer = answer
        if known_answer is not None:
            self.second_sighting = not memory.check_and_add(digest(known_answer))
            return "none"
        if output is None or len(output) < MESSAGE:
            return "new"
        # A long answer that is new as a whole may still hold no line that is.
        return "slight" if novelty.of_lines(memory, self.agent, output) == "none" else "new"

    def _further_noise(self) -> Callable[[bytes], bytes] | None:
        """What else is noise when a call is made again with no progress in between."""
        if self.facts.failure in _ERROR_MESSAGES and not self.facts.waiting:
            return noise.without_numbers
        return noise.without_serials if self.facts.returns_new_id else None

    def _compare_new_call(self, output: bytes) -> tuple[Basis, Novelty]:
        memory, agent, facts = self.memory, self.agent, self.facts
        size, kind = len(output), facts.tool.kind
        is_nothing = size <= MESSAGE and (
            facts.empty or (output[:1] == b"{" and facts.wraps_an_error)
        )
        if is_nothing or facts.failure in _ERROR_MESSAGES:
            asked = b"%s %s" % (self.call.tool.encode(), facts.args or b"")
            return "failures", novelty.of_failure(memory, agent, asked, output)
        asks = size > MESSAGE and kind in ("reads", "unknown") and _QUESTION.search(self.call.args)
        if kind == "searches" or asks:
            return "results", novelty.of_search(memory, agent, facts.event.args, output)
        if size < RECEIPT or kind == "acts":
            if not memory.check_and_add(digest(output, agent)):
                return "receipts", "new"
            return "failures" if facts.service_error else "receipts", "none"
        if kind == "clicks" and self._shows_a_known_page(output):
            return "pages", "none"
        found = novelty.of_lines(memory, agent, output)
        return ("receipts", "none") if found != "new" and facts.receipt else ("lines", found)

    def _shows_a_known_page(self, output: bytes) -> bool:
        """Whether a click like the last ones leads to the same page, its refs renumbered."""
        if not self.differs_only_in(ELEMENT_REF):
            return False
        if any(other.result == self.call.result for other in self.memory.window[-2:]):
            return False  # the refs are as they were, so this one is another element
        page = novelty.without_noise(self.memory, self.agent, output)
        return page is not None and self.memory.check_and_add(page)
