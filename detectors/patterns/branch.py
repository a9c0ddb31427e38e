"""Branch: work is thrown away mid-session, by `git reset` or the like, to start afresh.

A reset that opens a session abandons nothing, and several in a row are one fresh start. A later
test, lint or type check decides whether it succeeded.
"""

from msgspec import Struct

from .steps import Instance, Step


class Branch(Struct, array_like=True, gc=False):
    last: int = 0  # the number of the last step that threw work away

    def observe(self, step: Step) -> Instance | None:
        effects = step.effects
        if not effects.abandons or (step.ok is False and not (effects.checks or effects.changes)):
            return None
        worked = step.number > self.last + 1
        self.last = step.number
        return Instance("branch", (step.seq,), None) if worked else None
