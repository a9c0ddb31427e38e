"""No type of event, now or later, takes an agent's text past the scrubber."""

import pytest
from msgspec import inspect

from loopwarden.client import Scrubber
from loopwarden.schemas import Event, encode
from loopwarden.schemas.events import EVENT_TYPES
from tests.support.vectors import vectors

METADATA = {case["name"] for case in vectors("metadata")["cases"]}
REDACTED_ONLY = {"labels", "reason"}  # people write these, to be read on the dashboard
TEXT = "the owl survey, DB_PASSWORD=hunter2"
NO_TEXT = inspect.IntType | inspect.FloatType | inspect.BoolType | inspect.NoneType


def holding(text, kind):
    """A value of this type with the text in it, or None if the type cannot hold free text."""
    match kind:
        case _ if isinstance(kind, NO_TEXT | inspect.LiteralType):
            return None
        case inspect.UnionType():
            return next(filter(None, (holding(text, each) for each in kind.types)), None)
        case inspect.DictType():
            key, value = holding(text, kind.key_type), holding(text, kind.value_type)
            return {"name": value} if value else key and {key: 0}
        case inspect.CollectionType():
            return (item := holding(text, kind.item_type)) and [item]
        case inspect.StructType():
            return {f.name: v for f in kind.fields if (v := holding(text, f.type))} or None
    return text


def leaks(kind):
    """The fields from which text gets through, and under which scrubber."""
    found = []
    fields = inspect.type_info(kind).fields
    least = {f.name: "pause" if f.name == "kind" else "x" for f in fields if f.required}
    for field in fields:
        if field.name in METADATA or not holding(TEXT, field.type):
            continue
        checks = [("redacted", Scrubber(), TEXT, b"hunter2")]
        if field.name not in REDACTED_ONLY:
            checks += [
                ("private", Scrubber(private=True), TEXT, b"owl survey"),
                (
                    "clipped",
                    Scrubber(max_bytes=1024),
                    "ab,\n" * 2**17 + "MID" + "\n" * 2**19,
                    b"MID",
                ),
            ]
        for name, scrubber, text, sign in checks:
            event = kind(**least | {field.name: holding(text, field.type)})
            if sign in encode(scrubber.event(event)):
                found.append(f"`{field.name}` is not {name}")
    return found


@pytest.mark.parametrize("name", EVENT_TYPES)
def test_a_field_for_text_is_scrubbed_or_is_listed_as_metadata(name):
    assert leaks(EVENT_TYPES[name]) == [], "type it `Any`, or list it in vectors/metadata.json"


def test_a_new_field_for_text_is_noticed():
    class Thought(Event, kw_only=True, tag="thought"):
        steps: tuple[str, ...] | None = None
        count: int = 0

    assert leaks(Thought) == [f"`steps` is not {how}" for how in ("redacted", "private", "clipped")]
