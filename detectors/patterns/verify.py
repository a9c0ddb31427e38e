"""Verify: a change, then a test, a linter or a type checker within three steps.

Writing a script and running that script verifies no change. It is a success if the check passes.
"""

from msgspec import Struct

from .steps import Instance, Step, checksum

WITHIN = 3


class Verify(Struct, array_like=True, gc=False):
    changes: tuple[tuple[int, int, int], ...] = ()  # (number, seq, file) of each unchecked change

    def observe(self, step: Step) -> Instance | None:
        effects = step.effects
        if effects.changes and (step.ok is not False or effects.checks):
            change = (step.number, step.seq, _file(effects.path))
            self.changes = (*self.changes[-WITHIN:], change)
        if not (effects.checks and self.changes):
            return None
        script = _file(effects.script) if effects.script else None
        changes, self.changes = self.changes, ()
        seqs = [seq for n, seq, file in changes if step.number - n <= WITHIN and file != script]
        if not seqs:
            return None
        return Instance("verify", tuple(dict.fromkeys([*seqs, step.seq])), step.ok)


def _file(path: str) -> int:
    """The same for a source file and for the program that is built from it."""
    return checksum(path.rpartition("/")[2].partition(".")[0])
