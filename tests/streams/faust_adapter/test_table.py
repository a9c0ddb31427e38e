"""A table and its changelog, with a list in the place of Kafka."""

from types import SimpleNamespace

import pytest
from faust.types import TP

from loopwarden.client.connection import Connection
from loopwarden.streams.faust_adapter import App, Batch, Settings
from loopwarden.streams.faust_adapter.batches import MAX_BYTES, MAX_RECORDS, split


def take_over(log):
    """The table of a worker that has recovered from `log`, and now appends to it."""
    app = App("group", Connection(), partitions=1, settings=Settings())
    table = app.table_of_rows("rows", window_seconds=10)
    records = [SimpleNamespace(offset=n, key=k, value=v) for n, (k, v) in enumerate(log)]
    table.apply_changelog_batch(
        [SimpleNamespace(message=Batch(TP("t", 0), 0, len(log), records, 1))]
    )
    table.take_over([0])
    app.outbox.send = lambda topic, key, value, partition: log.append((key, value))
    return table


def compacted(log):
    return [(key, value) for key, value in dict(log).items() if value is not None]


async def write(table, offset, value, expires=100):
    await table.save([table.put(0, "run", offset, value, expires)])


@pytest.mark.parametrize("late", ["write", "delete"])
async def test_a_worker_that_wakes_late_cannot_undo_its_successor(late):
    log = []
    frozen = take_over(log)
    await write(frozen, 1, b"first")
    await write(take_over(log), 9, b"latest")
    if late == "write":
        await write(frozen, 5, b"stale")
    else:
        frozen.drop(0, "run")
    assert take_over(log).row(0, "run").value == b"latest"
    assert take_over(compacted(log)).row(0, "run").value == b"latest"


async def test_a_row_leaves_nothing_in_earlier_windows_or_under_earlier_writers():
    log = []
    for offset in range(5):
        await write(take_over(log), offset, b"state", expires=100 * offset)
    assert len(compacted(log)) == 1
    take_over(log).drop(0, "run")
    assert compacted(log) == []


async def test_rows_go_out_in_slices_that_a_decision_can_pass():
    log, flushed = [], []
    table = take_over(log)

    async def flush():
        flushed.append(len(log))

    table.app.outbox.flush = flush
    await table.save([table.put(0, f"run-{n}", n, bytes(2**16)) for n in range(5)])
    assert flushed == [0, 2, 4, 5]


async def test_windows_close_by_the_time_that_the_caller_gives():
    table = take_over([])
    await write(table, 1, b"state", expires=95)
    assert table.expired(0, clock=100) == []
    assert [row.name for row in table.expired(0, clock=111)] == ["run"]


@pytest.mark.parametrize(("size", "most"), [(1, MAX_RECORDS), (MAX_BYTES // 2 + 1, 2)])
def test_batches_are_bounded_and_leave_no_gap(size, most):
    value = bytes(size)
    records = [SimpleNamespace(offset=n, value=value) for n in range(3, 2400, 2)]
    batches = [*split(TP("t", 0), 0, 2500, records, 1)]
    assert max(len(batch.records) for batch in batches) == most
    assert [record for batch in batches for record in batch.records] == records
    assert [b.start for b in batches] + [2500] == [0] + [b.end for b in batches]
