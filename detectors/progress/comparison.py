"""Compares a call's output with what its session has seen, and adds it to that."""

import re
from collections.abc import Callable
from typing import Literal

from msgspec import Struct
from xxhash import xxh32_digest as digest

from ...schemas.rules import Rules
from ..classify.facts import CallFacts
from ..classify.replies import MESSAGE, RECEIPT
from ..state.memory import Memory
from ..state.window import Call, from_last_progress
from ..text import noise
from . import handoffs, novelty
from .novelty import Novelty

# What the output was compared with.
Basis = Literal[
    "answers",  # the earlier answers to this very call
    "failures",  # earlier failures and empty results
    "results",  # earlier lines, search ranks and scores aside
    "pages",  # the pages that earlier clicks led to
    "lines",  # earlier lines of output
    "receipts",  # earlier short replies
    "nothing",  # there is no output
]

ELEMENT_REF = re.compile(
    rb'"(?:ref|uid|bid|element|element_id|index)":"?[a-z]{0,2}[\de_]+"?(?=[,}])|@e\d+'
)
# A reply that only mentions a failure is compared like any other, since the rest may be new.
_ERROR_MESSAGES = ("error", "refusal")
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

    def run(self) -> None:
        memory, call, agent = self.memory, self.call, self.facts.event.agent
        if call.key is not None:
            answer = digest(b"%d" % (call.result or 0), call.key)
            same_answer = memory.check_and_add(answer)
            call.repeated = memory.check_and_add(digest(b"", call.key)) or same_answer
            if call.repeated:
                self.basis = "answers"
                self.novelty = self._compare_repeat(call.key, answer if same_answer else None)
        if not call.repeated and self.facts.output is not None:
            self.basis, self.novelty = self._compare_new_call(self.facts.output)
        if agent != memory.agent:
            call.handoff = handoffs.is_idle(memory, self.facts, self.novelty)
            memory.agent = agent

    def differs_only_in(self, part: re.Pattern[bytes]) -> bool:
        """Whether a recent call had the same arguments, apart from what `part` matches."""
        if len(self.facts.args or b"") > self.settings.sample_size:
            return False
        rest, found = part.subn(b"", self.call.args)
        return found > 0 and any(part.sub(b"", other.args) == rest for other in self.memory.window)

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
        if facts.failure in _ERROR_MESSAGES or (size <= MESSAGE and facts.empty):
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
        page = novelty.without_noise(self.memory, self.agent, output)
        return page is not None and self.memory.check_and_add(page)
