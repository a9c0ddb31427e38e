"""Makes Faust lose nothing and keep up. Every use of its or aiokafka's internals is in here.

Unmodified Faust commits an offset whether or not what the event caused has reached Kafka, replays
events onto state that already holds them, and spends longer on a message than we do judging it.
An app built on this package differs from an ordinary one in three ways: its agent gets batches, it
sends through an outbox, and it writes its tables when a checkpoint asks it to.

    async def main():
        await wait_for_broker(connection)             # waits, visibly, until Kafka answers
        app = App("my-group", connection, partitions=8, settings=Settings())
        numbers = app.topic("numbers")                # one input; the caller has created it
        sums = app.table_of_rows("sums", window_seconds=60)
        app.local_state = counter = Counter(sums)     # implements `State`

        @app.agent(numbers)
        async def add(stream):
            async for batch in app.batches(stream):   # consecutive records of one partition
                counter.add(batch)                    # never await here: a batch is all or nothing
                app.outbox.send("totals", key, value) # acked before the batch is committed

        await app.run()                               # until cancelled, or raises LoopwardenError

    serve(main())                                     # cancels it on SIGTERM and SIGINT

A checkpoint runs every few seconds, before a rebalance, on stopping, and on `app.checkpoint()`:

1. The offsets handled so far are noted, and at that same instant `State.save` begins. It stages
   rows with `table.put` and makes them durable with `await table.save(rows)`, in the order that it
   needs. `save` first waits for the outbox, so no row is ever ahead of what its events caused.
2. The offsets are committed, and `State.committed` may drop what has expired.

After a crash, input is read again from the committed offsets, so rows can be ahead of it. Each row
carries the offset of the last record folded into it: skip records up to that one. A row may also be
put and saved between checkpoints. Any error ends the process with nothing further committed.
"""

from .app import App, State
from .batches import Batch, InputProgress, Record
from .input_topic import Loss
from .outbox import Outbox
from .pacing import CpuLimit, Pacer
from .service import retry_on_outage, serve, wait_for_broker
from .settings import Settings
from .table import Row, RowTable, read_rows

__all__ = [
    "App",
    "Batch",
    "CpuLimit",
    "InputProgress",
    "Loss",
    "Outbox",
    "Pacer",
    "Record",
    "Row",
    "RowTable",
    "Settings",
    "State",
    "read_rows",
    "retry_on_outage",
    "serve",
    "wait_for_broker",
]
