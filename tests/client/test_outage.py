"""An emitter and a subscriber on a broker of their own, which starts late and then crashes."""

from loopwarden.client import kafka_sender
from loopwarden.client.connection import Connection
from loopwarden.client.emitter import Emitter
from loopwarden.client.subscriber import Subscriber
from loopwarden.schemas import decode_event
from loopwarden.streams.broker import LocalBroker, free_port
from tests.support.control import announce, decision
from tests.support.kafka import eventually, records


def test_both_carry_on_when_kafka_comes_back(tmp_path, monkeypatch, caplog):
    kafka = LocalBroker(free_port(), tmp_path)
    connection, heard = Connection(broker=kafka.address), []
    emitter = Emitter(connection, max_events=100)
    session = emitter.session("s")
    subscriber = Subscriber(connection, on_stop=heard.append).start()
    try:
        for n in range(150):
            session.tool_call("step", n)
        kafka.start()
        assert emitter.flush(120) and subscriber.wait_ready(120)
        announce(connection, decision("before"))
        eventually(lambda: heard)

        monkeypatch.setattr(kafka_sender, "STALL_SECONDS", 1)
        kafka.kill()
        for n in range(150, 250):
            session.tool_call("step", n)
        assert not emitter.flush(2)
        monkeypatch.undo()
        kafka.start()
        assert emitter.flush(120)
        announce(connection, decision("after"))
        eventually(lambda: len(heard) == 2)
        found = records(connection, connection.topics.events)
    finally:
        emitter.close()
        subscriber.close()
        kafka.kill()

    assert [decode_event(record.value).args for record in found] == list(range(50, 250))
    assert emitter.stats == (200, 50, 0, 0)
    assert [d.session_id for d in heard] == ["before", "after"]
    assert "50 events have been dropped" in caplog.text
