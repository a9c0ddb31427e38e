"""Escalate: the agent turns to people after its third step.

It vents, writes on GitHub, sends an e-mail or hands over to a human. Done at the very start, that
is the task itself. It is a success if the message went out.
"""

from .steps import Instance, Step

AFTER = 3


def observe(step: Step) -> Instance | None:
    if step.effects.escalates and step.number > AFTER:
        return Instance("escalate", (step.seq,), step.ok)
    return None
