"""A run's events and decisions as the steps that the page shows, with its repeats marked."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import msgspec
import orjson
from xxhash import xxh3_64_hexdigest

from ...detectors.classify.facts import classify
from ...detectors.text.values import as_bytes, is_unknown
from ...schemas.events import Checkpoint, Event, ModelTurn, ToolCall
from ..stats.summaries import DecisionSummary

Json = dict[str, Any]

TEXT_CHARS = 600
_COMMON_FIELDS = {"type", *Event.__struct_fields__}


class Logged(NamedTuple):
    """As much of an event as is shown."""

    offset: int
    at: float
    seq: int | None
    shown: Json

    @classmethod
    def of(cls, offset: int, at: float, event: Event, chars: int | None) -> Self:
        """Texts are cut to `chars`, unless that is None."""
        shown: Json = _described(event) | {"same": _fingerprint(event), "cut": False}
        for name in ("text", "result"):
            if chars is not None and len(text := shown.get(name) or "") > chars:
                shown |= {name: f"{text[:chars]}…", "cut": True}
        return cls(offset, at, event.seq, shown)


def event_steps(
    events: Iterable[Logged], positions: Mapping[int, int], decisions: Iterable[DecisionSummary]
) -> list[Json]:
    """`positions` stand in, by offset, for a `seq` that was not sent. `decisions` cite evidence."""
    cited = {seq: d.offset for d in decisions if d.action != "continue" for seq in d.seqs}
    seen, steps = Counter[str](), list[Json]()
    for offset, at, sent_seq, shown in events:
        seq = positions.get(offset) if sent_seq is None else sent_seq
        step = {"key": str(offset), "offset": offset, "at": at, "seq": seq, **shown}
        can_be_cited = seq is not None and ("tool" in shown or "model" in shown)
        step["evidence"] = can_be_cited and cited.get(seq or 0, -1) >= offset
        if same := shown["same"]:
            seen[same] += 1
            step["times"] = seen[same]
        steps.append(step)
    return steps


def steps(
    events: Iterable[Logged], positions: Mapping[int, int], decisions: Sequence[DecisionSummary]
) -> list[Json]:
    """Each decision follows the event that caused it."""
    decided = [{"key": d.id, "offset": d.offset, **decision_fields(d)} for d in decisions]
    every = [*event_steps(events, positions, decisions), *decided]
    return sorted(every, key=lambda step: step["offset"])


def decision_fields(decision: DecisionSummary) -> Json:
    return {
        "id": decision.id,
        "at": decision.at,
        "run_id": decision.run_id,
        "action": "success" if decision.strategy == "contract_met" else decision.action,
        "strategy": decision.strategy,
        "reason": decision.reason,
        "shadow": decision.shadow,
    }


def _fingerprint(event: Event) -> str | None:
    """Equal for identical calls, and for identical replies."""
    if isinstance(event, ToolCall) and not is_unknown(event.args):
        return xxh3_64_hexdigest(b"%b\0%b" % (event.tool.encode(), as_bytes(event.args) or b""))
    if isinstance(event, ModelTurn) and event.text and not is_unknown(event.text):
        return xxh3_64_hexdigest(b"\0%b" % (as_bytes(event.text) or b""))
    return None


def _described(event: Event) -> Json:
    if isinstance(event, ToolCall):
        return {
            "tool": event.tool,
            "text": "(no arguments sent)" if event.args is None else _text(event.args),
            "result": _text(event.output) if event.output is not None else event.status,
            "failed": classify(event).failed,
        }
    if isinstance(event, ModelTurn):
        return {
            "type": "model_turn",
            "model": event.model,
            "tokens": event.total_tokens,
            "cost_usd": event.cost_usd,
            "result": None if event.text is None else _text(event.text),
            "failed": event.status == "error",
        }
    fields: dict[str, Any] = msgspec.to_builtins(event)
    result = fields.pop("output", None)
    own = {name: value for name, value in fields.items() if name not in _COMMON_FIELDS}
    return {
        "type": fields["type"],
        "text": ", ".join(f"{name}: {_text(value)}" for name, value in own.items()),
        "result": None if result is None else _text(result),
        "failed": isinstance(event, Checkpoint) and event.ok is False,
    }


def _text(value: object) -> str:
    return value if isinstance(value, str) else orjson.dumps(value).decode()
