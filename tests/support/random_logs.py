"""Seeded logs that mix every type of event, and policies that switch on every rule."""

import random

from loopwarden.schemas import Policy, event_from

POLICIES = {
    "default": Policy(),
    "limits": Policy(
        {
            "idle_seconds": 600,
            "defaults": {
                "bounds": {"max_iterations": 40, "max_seconds": 900, "max_cost_usd": 6},
                "circuit_breaker": {"max_calls": 25},
                "silence": {"warn_seconds": 60},
                "spawning": {"max_descendants": 5, "max_depth": 2},
            },
            "agents": {"b": {"bounds": {"required": True}}},
            "tools": {"sleep": {"exempt": True}},
        }
    ),
    "shadow": Policy(
        {
            "preset": "eager",
            "defaults": {
                "exact_repeat": {"shadow": True},
                "bounds": {"shadow": True, "max_tokens": 900},
                "silence": {"shadow": True, "warn_seconds": 30, "escalate_seconds": 200},
            },
            "agents": {"a": {"shadow": True}},
            "tools": {"search": {"progress": {"enabled": False}}},
        }
    ),
}

_PAGE = "\n".join(f"line {n} of the page says something of its own" for n in range(12))
_TOOLS = ["bash", "search", "send_mail", "click", "sleep", "transfer_to_a", "transfer_to_b"]
_ARGS = [None, {}, "ls", "sleep 45", {"ref": "e1"}, {"ref": "e2"}, {"offset": 1}, {"offset": 2}]
_ARGS += ["list all of my open billing tickets", "list all my open billing tickets"]
_ARGS += [{"query": "red bus"}, {"query": "blue bus"}, {"wait": True}]
_OUTPUTS = [None, "", "ok", "pending", "still running", "no results", "sent as #{n}", "step {n}"]
_OUTPUTS += [_PAGE, _PAGE + "\n{n} more", _PAGE + "\ntook {n} ms", "saved. " * 20]


def random_log(seed, length=150):
    """Pairs of an event and the log's time for it."""
    rng, now = random.Random(seed), 1000.0
    timed, numbered = rng.random() < 0.7, rng.random() < 0.5
    count = 0
    while count < length:
        steps = [_call(rng) for _ in range(rng.choice([1, 1, 2, 3]))]
        steps = steps * rng.randint(1, 6) if rng.random() < 0.6 else [_other(rng)]
        session_id, gap = rng.choice("xy"), rng.choice([0.1, 1, 1, 1, 8, 60, 200, 700])
        for step in steps:
            count, now = count + 1, now + gap
            fields = {"session_id": session_id} | step
            fields |= {"ts": now} if timed else {}
            fields |= {"seq": count % 90} if numbered else {}
            if fields.get("output"):
                fields["output"] = fields["output"].replace("{n}", str(count))
            yield from [(event_from(fields), now)] * rng.choice([1] * 9 + [2])


def _call(rng):
    return {
        "tool": rng.choice(_TOOLS),
        "args": rng.choice(_ARGS),
        "output": rng.choice(_OUTPUTS),
        "status": rng.choice(["ok", "ok", "error"]),
        "state": rng.choice([None] * 6 + [1, 2]),
        "agent": rng.choice([None, None, "a", "b"]),
        "cost_usd": 0.1,
        "tokens": 20,
    }


def _other(rng):
    bounds = rng.choice([None, {"max_iterations": 8}, {"max_seconds": 100}])
    contract = rng.choice([None, {"metrics": ["score>=1"]}])
    hold = {"type": "hold", "session_id": "*", "seconds": 100, "active": rng.random() < 0.8}
    return rng.choice(
        [
            *[{"type": "tick"}] * 4,
            *[{"type": "user_turn"}] * 3,
            *[{"type": "session_end", "outcome": rng.choice([None, "stopped"])}] * 3,
            {"type": "session_start", "bounds": bounds, "contract": contract},
            {"type": "checkpoint", "metrics": {"score": rng.choice([0, 0, 1])}, "cost_usd": 0.5},
            {"type": "resume", "bounds": bounds},
            {"type": "pardon", "reason": "intended"},
            {"type": "stop", "by": rng.choice(["operator", "parent"])},
            {"type": "family", "descendants": rng.randint(1, 7), "depth": rng.randint(1, 3)},
            hold | {"kind": "pause"},
            hold | {"kind": "cap", "permits": ["x"]},
            hold | {"kind": "outage", "tool": "bash"},
        ]
    )
