"""Retry: the same tool again, soon after it failed, with adjusted input.

The very same input again is a repeat, not a retry. A shell tool runs unrelated commands, so there
the command must also resemble the one that failed. It is a success if the new attempt works.
"""

from functools import lru_cache

from msgspec import Struct
from rapidfuzz.fuzz import ratio

from .steps import Instance, Step, checksum

WITHIN = 3  # steps; an agent often looks around before it tries again
_SAMPLE = 80


@lru_cache(maxsize=1024)
def _checksums(*names: str) -> tuple[int, ...]:
    return tuple(map(checksum, names))


class Attempt(Struct, array_like=True, gc=False):
    seq: int
    number: int
    tool: int
    target: int  # the file that it tried to change
    program: int
    digest: int
    sample: bytes

    @classmethod
    def of(cls, step: Step, text: str) -> "Attempt":
        sample = text[:_SAMPLE].encode(errors="replace")[:_SAMPLE]
        effects = step.effects
        tool, target, program = _checksums(step.tool, effects.path, effects.program)
        return cls(step.seq, step.number, tool, target, program, checksum(text), sample)

    def is_tried_again_by(self, attempt: "Attempt") -> bool:
        if self.tool != attempt.tool or self.target != attempt.target:
            return False
        at_once = attempt.number == self.number + 1
        if self.target or (at_once and not self.program):
            return True
        likeness = ratio(self.sample, attempt.sample)
        if self.program != attempt.program:
            return likeness >= (75 if at_once else 88)
        return likeness >= (45 if at_once else 60) or attempt.sample.startswith(self.sample)


class Retry(Struct, array_like=True, gc=False):
    failure: Attempt | None = None

    def observe(self, step: Step) -> Instance | None:
        failure = self.failure
        if failure and step.number - failure.number > WITHIN:
            failure = self.failure = None
        if step.text is None or (failure is None and step.ok is not False):
            return None
        attempt = Attempt.of(step, step.text)
        again = failure is not None and failure.is_tried_again_by(attempt)
        if again or step.ok is False:
            self.failure = attempt if step.ok is False else None
        if failure and again and attempt.digest != failure.digest:
            return Instance("retry", (failure.seq, step.seq), step.ok)
        return None
