"""Short ways to write a session's events and to judge them."""

import itertools

from loopwarden.detectors import Warden
from loopwarden.schemas import Policy, event_from

START = 1_800_000_000


def call(tool="bash", args="ls", output="main.py", **fields):
    return {"tool": tool, "args": args, "output": output, **fields}


def turn(text, **fields):
    return {"type": "model_turn", "text": text, **fields}


def repeat(count, **fields):
    return [call(**fields)] * count


def fresh(count, start=0, **fields):
    """Calls that each learn something."""
    numbers = range(start, start + count)
    return [call("read", f"file{n}.py", f"contents of {n}", **fields) for n in numbers]


def session(steps, gap=None, session_id="run"):
    """Numbered events. With `gap`, they are that many seconds apart, or as a step's `wait` says."""
    waits = (step.get("wait", gap or 0) for step in steps)
    times = itertools.accumulate(waits, initial=START)
    next(times)
    return [
        event_from({"session_id": session_id, "seq": seq} | ({"ts": ts} if gap else {}) | step)
        for seq, (step, ts) in enumerate(zip(steps, times, strict=True))
    ]


def judged(steps, gap=None, policy=None, **defaults):
    warden = Warden(policy or Policy({"defaults": defaults}))
    return [decision for event in session(steps, gap) for decision in warden.judge(event)]


def actions(decisions):
    return [(decision.seq, decision.action) for decision in decisions]


def stopped_at(decisions):
    return next((decision.seq for decision in decisions if decision.halts), None)
