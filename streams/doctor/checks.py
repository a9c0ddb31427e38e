"""The result of one check."""

from typing import Literal

from msgspec import Struct

Subject = Literal[
    "kafka", "workers", "gateway", "tokens", "rejected", "sources", "cost", "stops", "policy"
]


class Check(Struct, frozen=True, omit_defaults=True):
    """A `note` may well be intended. A `problem` leaves something unguarded that looks guarded."""

    subject: Subject
    result: Literal["ok", "note", "problem"]
    text: str
    advice: str = ""
    last_at: float | None = None  # when it was last seen
