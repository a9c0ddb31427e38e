"""Escalate: the agent turns to people after its third step.

It reports frustration with a `vent` tool, writes on GitHub, sends an e-mail or hands over to a
human. In the first three steps, such a call is taken to be the task itself. It is a success if the
message went out.
"""

from .steps import Instance, Step

AFTER = 3


def observe(step: Step) -> Instance | None:
    if step.effects.escalates and step.number > AFTER:
        return Instance("escalate", (step.seq,), step.ok)
    return None
