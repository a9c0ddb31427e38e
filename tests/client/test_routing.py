from aiokafka.partitioner import DefaultPartitioner

from loopwarden.client.routing import belongs, partition_of
from loopwarden.schemas import ToolCall
from loopwarden.schemas.events import Hold


def test_it_agrees_with_the_producers():
    every = [*range(12)]
    for key in (f"sesión-{number}".encode() for number in range(500)):
        assert partition_of(key, 12) == DefaultPartitioner()(key, every, every)


def test_an_event_belongs_in_one_place_under_one_key_and_a_hold_anywhere():
    call, home = ToolCall(session_id="run-7", tool="ls"), partition_of(b"run-7", 8)
    places = [(key, number) for key in (b"run-7", b'"run-7"', None) for number in range(8)]
    assert [place for place in places if belongs(call, *place, 8)] == [(b"run-7", home)]
    assert all(belongs(Hold(session_id="*", kind="pause"), *place, 8) for place in places)
