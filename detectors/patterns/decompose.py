"""Decompose: a plan, then calls that carry it out one after another.

A plan is written with a to-do or planning tool, or thought aloud as a numbered list. Ticking items
off is not planning again. It is a success if the first steps of the work all succeed.
"""

import re

from msgspec import Struct

from .steps import Instance, Step, checksum

STEPS = 2

_UPKEEP = re.compile(
    r"^\W*(?:read|list|view|update|clear|remove)(?:\t|$| \d)|\t(?:completed|done)\b"
)
_STATUS = re.compile(r"pending|in_progress|todo")
_NUMBERED = re.compile(
    r"(?:plan|steps|I will|I'll|need to|should)[^\n.]*:\s+1[.)] .*?\s2[.)] ", re.I | re.S
)


class Decompose(Struct, array_like=True, gc=False):
    plan: int | None = None  # checksum of the last plan, to recognise it if it is sent again
    seqs: tuple[int, ...] = ()  # the plan and the work so far, until it is reported
    success: bool | None = True

    def observe(self, step: Step) -> Instance | None:
        if step.effects.only_thinks:
            plan = _plan(step)
            if plan is not None and plan != self.plan:
                self.plan, self.seqs, self.success = plan, (step.seq,), True
            return None
        if not self.seqs:
            return None
        self.seqs = seqs = (*self.seqs, step.seq)
        self.success = False if step.ok is False else self.success and step.ok
        if len(seqs) <= STEPS:
            return None
        self.seqs = ()
        return Instance("decompose", seqs, self.success)


def _plan(step: Step) -> int | None:
    text = (step.text or "")[:2000]
    is_plan = (
        not _UPKEEP.search(text) if step.effects.plans else "2" in text and _NUMBERED.search(text)
    )
    return checksum(_STATUS.sub("", text)[:200]) if is_plan and step.ok is not False else None
