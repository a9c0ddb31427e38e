"""What the worker is measured against: the same core, run in two ordinary ways.

python -m benchmarks.worker_peers {bare,faust} BROKER PREFIX
"""

import asyncio
import sys
import tempfile
from collections import defaultdict

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer

from loopwarden.detectors import Session, judge
from loopwarden.schemas import Policy, decode_event, encode
from loopwarden.schemas.topics import Topics

POLICY = Policy()


async def bare(broker: str, topics: Topics) -> None:
    """The baseline: a plain consumer with its state in a dictionary, and nothing durable."""
    sessions = defaultdict(Session)
    async with (
        AIOKafkaProducer(bootstrap_servers=broker, enable_idempotence=True) as producer,
        AIOKafkaConsumer(
            topics.events,
            bootstrap_servers=broker,
            group_id=topics.worker_group,
            auto_offset_reset="earliest",
            fetch_max_wait_ms=100,
            session_timeout_ms=60_000,
        ) as consumer,
    ):
        while True:
            for records in (await consumer.getmany(timeout_ms=100)).values():
                for record in records:
                    event, at = decode_event(record.value), record.timestamp / 1000
                    for decision in judge(POLICY, sessions[event.session_id], event, at):
                        await producer.send(topics.control, encode(decision), record.key)


def unmodified_faust(broker: str, topics: Topics, folder: str) -> None:
    """As Faust's guide recommends: one agent, and one table write for each event."""
    import faust

    class SessionCodec(faust.Codec):
        def _dumps(self, session: Session) -> bytes:
            return session.dump()

        def _loads(self, data: bytes) -> Session:
            return Session.load(data)

    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    app = faust.App(
        topics.worker_group,
        broker=f"kafka://{broker}",
        datadir=folder,
        web_enabled=False,
        key_serializer="raw",
        value_serializer="raw",
    )
    control, sessions = app.topic(topics.control), app.Table("sessions")
    sessions.value_serializer = SessionCodec()

    @app.agent(app.topic(topics.events))
    async def judge_events(stream):
        async for record in stream.events():
            event = decode_event(record.value)
            session = sessions.get(event.session_id) or Session()
            for decision in judge(POLICY, session, event, record.message.timestamp):
                await control.send(key=record.key, value=encode(decision))
            sessions[event.session_id] = session

    faust.Worker(app, loop=loop, loglevel="error", quiet=True).execute_from_commandline()


if __name__ == "__main__":
    kind, address, prefix = sys.argv[1:]
    if kind == "bare":
        asyncio.run(bare(address, Topics(prefix)))
    else:
        unmodified_faust(address, Topics(prefix), tempfile.gettempdir())
