"""The one notion of progress that every loop detector relies on.

A call makes `progress` if it learns something or does something. It gains `nothing` if it brings
back what the agent already has. One that is evidence of neither is `excused`.
"""

import re
from collections.abc import Callable
from functools import lru_cache

from msgspec import Struct
from xxhash import xxh3_64_intdigest as fingerprint
from xxhash import xxh32_digest as digest

from ..schemas.events import ToolCall
from ..schemas.rules import Rules
from . import handoffs, noise, novelty, pace, wording
from .findings import TOOL_CHARS, Call, Gain, since_progress, stall
from .fingerprints import as_bytes, essential_args, sample
from .memory import Memory
from .similarity import reworded
from .wording import MESSAGE, RECEIPT

_PAGE = 4000  # a longer one may be a whole screen, which need not show what the call did
_QUESTION = re.compile(rb'"(?:q|query|question)":"')
_REF = re.compile(
    rb'"(?:ref|uid|bid|element|element_id|index)":"?[a-z]{0,2}[\de_]+"?(?=[,}])|@e\d+'
)
_POSITION = re.compile(
    rb"""sed -n ['"\\]*\d+,\d+p|tail -n ?\+\d+|"(?:offset|(?:start|end)_line)":\d+"""
)


def observe(memory: Memory, event: ToolCall, seq: int, rules: Rules) -> Call:
    """Judge what a call gained, and add it to the window."""
    agent, caller, tool = _names(event.agent, event.tool)
    args = as_bytes(essential_args(event, rules.ignore_args))
    output = as_bytes(event.output)
    call = Call(
        seq,
        event.ts,
        tool,
        None if args is None else fingerprint(args, caller),
        sample(args or b"", rules.sample_size),
        event.status == "error",
        None if output is None else fingerprint(output),
    )
    if event.state is not None and (state := as_bytes(event.state)) is not None:
        call.state = fingerprint(state, agent)
    if rules.progress.enabled:
        _Assessment(memory, rules, event, agent, args, output, call).make()
        if memory.window:
            memory.window[-1].reply = b""  # only the latest is ever quoted
    else:
        call.gain = "nothing"
    if output and call.gain == "nothing":
        call.reply = sample(output, rules.sample_size)
    memory.window.append(call)
    del memory.window[: -rules.window_size]
    return call


@lru_cache(maxsize=4096)
def _names(agent: str | None, tool: str) -> tuple[int, int, str]:
    """Fingerprints of the agent, who has to learn for itself, and of its tool; and a short name."""
    own = fingerprint((agent or "").encode())
    return own, fingerprint(tool.encode(), own), tool[:TOOL_CHARS]


class _Assessment(Struct, gc=False):
    """A call with its whole arguments and output, which only this sees."""

    memory: Memory
    rules: Rules
    event: ToolCall
    agent: int
    args: bytes | None
    output: bytes | None
    call: Call

    def make(self) -> None:
        memory, event, call, output = self.memory, self.event, self.call, self.output
        if call.ts is not None and pace.rested(memory.window, call, self.rules.progress):
            memory.forget()
        if event.status is None and output and len(output) <= MESSAGE:
            call.failed = wording.reads_as_failure(output.lower())
        if call.key is not None:
            answer = digest(b"%d" % (call.result or 0), call.key)
            same_answer = memory.recall(answer)
            call.repeated = memory.recall(digest(b"", call.key)) or same_answer
            if call.repeated:
                call.gain = self._of_repeat(call.key, answer if same_answer else None)
        if not call.repeated:
            call.gain = self._of_new_call()
        if event.agent != memory.agent:
            call.handoff = handoffs.is_idle(memory, event, call, self.args, output)
            call.gain = "nothing" if call.handoff else call.gain
            memory.agent = event.agent
        if (call.gain == "nothing" or call.state is not None) and self._is_spared():
            call.spared, call.gain = True, "excused"
        elif call.gain == "nothing" and call.weight == "single" and self._is_futile():
            call.weight = "double"

    def _of_repeat(self, key: int, answer: bytes | None) -> Gain:
        """The same call gains something if its answer is one that it has not had before."""
        memory, output = self.memory, self.output
        in_a_stall = key in [other.key for other in stall(memory.window)]
        if answer is None and output is not None:
            mask = self._further_noise(output) if in_a_stall else None
            answer = novelty.without_noise(memory, key, output, mask)
            if answer is not None and not memory.recall(answer):
                return self._of_new_answer()
        if answer is None:
            return self._of_new_answer()
        second_look = not memory.recall(digest(answer))
        if not in_a_stall:
            if self._is_routine():
                return "excused"
            self.call.weight = "check" if second_look else "single"
        return "nothing"

    def _further_noise(self, output: bytes) -> Callable[[bytes], bytes] | None:
        """What else is noise when a call is made again with nothing gained in between."""
        if self.call.failed and not wording.asks_for_patience(sample(output, MESSAGE).lower()):
            return noise.without_numbers
        numbered = len(output) <= MESSAGE and wording.issues_serials(self.event.tool)
        return noise.without_serials if numbered else None

    def _of_new_answer(self) -> Gain:
        """A long answer that is new as a whole may still hold no line that is."""
        output = self.output
        if output is None or len(output) < MESSAGE:
            return "progress"
        learned = novelty.of_lines(self.memory, self.agent, output) != "nothing"
        return "progress" if learned else "excused"

    def _is_routine(self) -> bool:
        """Whether it is a step that goes with each piece of work, such as a click on Save."""
        window, output = self.memory.window, self.output
        brief = output is not None and len(output) < RECEIPT and not self.call.failed
        return brief and bool(window) and window[-1].gain != "nothing"

    def _of_new_call(self) -> Gain:
        memory, agent, output = self.memory, self.agent, self.output
        if output is None:
            return "nothing" if self._rewords_another() else "progress"
        size = len(output)
        effect = wording.effect_of(self.event.tool)
        may_be_empty = 0 < size <= MESSAGE and effect != "acts"
        if self.call.failed or (may_be_empty and wording.reads_as_nothing(output.lower())):
            asked = b"%s %s" % (self.call.tool.encode(), self.args or b"")
            return novelty.of_failure(memory, agent, asked, output)
        asks = size > MESSAGE and effect == "unknown" and _QUESTION.search(self.call.args)
        if effect == "searches" or asks:
            return novelty.of_search(memory, agent, self.event.args, output)
        if size >= RECEIPT and effect != "acts":
            if effect == "clicks" and self._shows_a_known_page(output):
                return "nothing"
            gain = novelty.of_lines(memory, agent, output)
            if gain == "progress" or size > MESSAGE or not wording.reads_as_receipt(output.lower()):
                return gain
        elif not memory.recall(digest(output, agent)):
            return "progress"
        return self._of_known_receipt(output, effect)

    def _of_known_receipt(self, output: bytes, effect: wording.Effect) -> Gain:
        """The same receipt for a different request is batch work."""
        if self.event.status is None and wording.reads_as_unserved(output.lower()):
            self.call.failed = True
            return "nothing"
        past_the_end = not output and effect != "acts" and self._differs_only_in(_POSITION)
        if past_the_end or self._rewords_another():
            return "nothing"
        if self._differs_only_in(_REF):
            # Refs get renumbered, so this may be the same element. The last look tells.
            return "nothing" if self.memory.window[-1].gain == "nothing" else "excused"
        return "progress" if len(output) < RECEIPT else "excused"

    def _shows_a_known_page(self, output: bytes) -> bool:
        """Whether a click like the last ones leads to the same page, its refs renumbered."""
        if not self._differs_only_in(_REF):
            return False
        page = novelty.without_noise(self.memory, self.agent, output)
        return page is not None and self.memory.recall(page)

    def _differs_only_in(self, part: re.Pattern[bytes]) -> bool:
        if len(self.args or b"") > self.rules.sample_size:
            return False
        rest, found = part.subn(b"", self.call.args)
        return found > 0 and any(part.sub(b"", other.args) == rest for other in self.memory.window)

    def _rewords_another(self) -> bool:
        args, call, rules = self.args, self.call, self.rules
        if args is None or len(args) > rules.sample_size:
            return False  # the part that differs might not be in the sample
        return any(
            reworded(other.args, args, rules.similarity_threshold)
            for other in self.memory.window[-4:]
            if other.result == call.result and other.tool == call.tool and other.key is not None
        )

    def _is_spared(self) -> bool:
        call, window = self.call, self.memory.window
        return (
            call.key in self.memory.pardoned
            or call.result in self.memory.pardoned
            or pace.backing_off(window, call)
            or pace.in_parallel(window, call, self.rules.progress)
            or pace.waits_between(window, call)
            or pace.waits_for_process(window, call, self.output)
            or pace.polls_slowly(window, call, self.output, self.rules.progress)
        )

    def _is_futile(self) -> bool:
        """Whether the agent has just seen that this gets it nowhere, and was not told to wait."""
        call, output = self.call, self.output or b""
        idle = since_progress(self.memory.window)
        if len(output) >= _PAGE:
            idle = idle[-1:]
        if call.key is None or call.key not in [other.key for other in idle]:
            alike = [c for c in idle if c.result == call.result is not None and c.tool == call.tool]
            if [other.gain for other in alike].count("nothing") < 2:
                return False
        again = [c.gain for c in self.memory.window if c.key == call.key and c.repeated]
        if again.count("progress") >= 2:
            return False  # a poll that has been advancing
        return not wording.asks_for_patience(sample(output, MESSAGE).lower())
