"""The effects of a call that the patterns look for."""

from msgspec import Struct


class CallEffects(Struct, gc=False):
    """What a call sets out to do, whatever its tool is named. One shell command may do several."""

    program: str = ""  # the first that a shell command runs
    changes: bool = False
    path: str = ""  # the file that it changes, if that can be told
    checks: bool = False
    script: str = ""  # the file that the check runs, unless a test runner does
    plans: bool = False
    only_thinks: bool = False  # it only thinks aloud or keeps a list
    abandons: bool = False
    escalates: bool = False
    mixed: bool = False  # it runs many programs, so its length is not the size of its change
    notable: bool = False  # it changes, checks, thinks, abandons or escalates

    def __post_init__(self) -> None:
        self.notable = (
            self.changes or self.checks or self.only_thinks or self.abandons or self.escalates
        )


NO_EFFECTS = CallEffects()
