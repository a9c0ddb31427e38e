"""Refine: one file edited three times or more, each edit smaller than the one before.

An edit's size is the length of its arguments. Edits that failed do not count. A run of shrinking
edits is reported once, at its third; a later test, lint or type check decides its success.
"""

from msgspec import Struct

from .steps import Instance, Step, checksum

EDITS = 3
_SHRINK = 0.95  # an edit must be under this share of the last, so a similar rewrite does not count
_FILES = 4  # files tracked at a time


class Refine(Struct, array_like=True, gc=False):
    runs: dict[int, tuple[int, tuple[int, ...]]] = {}  # by file: the last size, and the seqs

    def observe(self, step: Step) -> Instance | None:
        if step.effects.abandons:
            self.runs.clear()
        path = step.effects.path
        if not path or step.effects.mixed or step.text is None or step.ok is False:
            return None
        file, size = checksum(path.removeprefix("./")), len(step.text) - len(path)
        last_size, before = self.runs.pop(file, (0, ()))
        seqs = (*before, step.seq) if size < last_size * _SHRINK else (step.seq,)
        self.runs[file] = (size, seqs[:EDITS])
        if len(self.runs) > _FILES:
            del self.runs[next(iter(self.runs))]
        return Instance("refine", seqs, None, path) if len(seqs) == EDITS else None
