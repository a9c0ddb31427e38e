"""Follows the patterns of one session, a call at a time."""

from collections.abc import Sequence
from typing import Literal, Self

import msgspec
from msgspec import Struct, field

from ...schemas.events import ToolCall
from ..classify.actions import describe
from ..classify.call_effects import CallEffects
from ..classify.facts import CallFacts, classify
from ..classify.replies import reports_failed_checks
from ..state.stored import unpack
from . import escalate
from .branch import Branch
from .chain import Chain
from .decompose import Decompose
from .refine import Refine
from .retry import Retry
from .steps import Instance, Step
from .verify import Verify

REACH = 480  # bytes of the last output that are searched for text that the next call reuses


class PatternTracker(Struct, array_like=True, gc=False):
    """A stored format of about 1 KB: add fields at the end only, with defaults.

    >>> tracker = PatternTracker()
    >>> tracker.observe(ToolCall(session_id="s", tool="save", args={"path": "app.py"}), 0)
    ()
    >>> tracker.observe(ToolCall(session_id="s", tool="bash", args="pytest", output="1 failed"), 1)
    [Instance(pattern='verify', seqs=(0, 1), success=False, subject='')]
    """

    version: Literal[1] = 1
    reach: int = REACH
    calls: int = 0
    retry: Retry = field(default_factory=Retry)
    verify: Verify = field(default_factory=Verify)
    refine: Refine = field(default_factory=Refine)
    chain: Chain = field(default_factory=Chain)
    decompose: Decompose = field(default_factory=Decompose)
    branch: Branch = field(default_factory=Branch)

    def observe(self, call: ToolCall, seq: int) -> Sequence[Instance]:
        """The instances that this call completes. The caller leaves out calls sent twice."""
        return self.observe_step(self.step_for(classify(call), seq))

    def step_for(self, call: CallFacts, seq: int) -> Step:
        """Count a call, and reduce it to what the patterns need."""
        self.calls += 1
        effects, text = describe(call)
        output, ok = _ends(call, self.reach), _worked(call, effects)
        return Step(seq, self.calls, call.event.tool, effects, text, output, ok)

    def observe_step(self, step: Step) -> Sequence[Instance]:
        chained = self.chain.observe(step, self.reach // 2)
        retried = self.retry.observe(step) if step.ok is False or self.retry.failure else None
        if step.effects.notable or self.decompose.seqs:
            found = (
                retried,
                self.verify.observe(step),
                self.refine.observe(step),
                chained,
                self.decompose.observe(step),
                self.branch.observe(step),
                escalate.observe(step),
            )
        elif retried or chained:
            found = (retried, chained)
        else:
            return ()  # most calls only look at something, and end here
        return [*filter(None, found)] or ()

    def dump(self) -> bytes:
        return msgspec.msgpack.encode(self)

    @classmethod
    def load(cls, data: bytes) -> Self:
        return unpack(data, cls)


def verdict(call: ToolCall) -> bool | None:
    """Whether a test, linter or type checker passed. None for any other call."""
    return check_result(classify(call))


def check_result(call: CallFacts) -> bool | None:
    effects, _ = describe(call)
    return _worked(call, effects) if effects.checks else None


def _worked(call: CallFacts, effects: CallEffects) -> bool | None:
    """None where there is neither a status nor an output to go by."""
    if call.output is None:
        return None if call.event.status is None else not call.failed
    return not (call.failure or (effects.checks and reports_failed_checks(call.output)))


def _ends(call: CallFacts, size: int) -> bytes:
    """The start and the end of the output, about `size` bytes in all."""
    output = call.output or b""
    if len(output) > size:
        output = output[: size // 2] + b"\0" + output[-size // 2 :]
    return output if type(call.event.output) is str else output.replace(b"\\n", b"\n")
