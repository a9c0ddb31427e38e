"""`send` through two workers gives exactly the decisions of `replay`."""

import json

import pytest

from benchmarks import worker_traffic
from tests.support.data import DATA, needs
from tests.support.kafka import eventually
from tests.support.workers import Worker, dead_letters, drain, published, replayed


@pytest.fixture
def two_workers(spawn):
    workers = [Worker(spawn), Worker(spawn)]

    def share_the_partitions():
        shares = [worker.ready().logged("Ready")[-1]["partitions"] for worker in workers]
        return all(shares) and sorted(shares[0] + shares[1]) == [*range(8)]

    eventually(share_the_partitions)
    return workers


def check(cli, connection, workers, files):
    assert cli("send", *files).returncode == 0
    expected = replayed(cli, *files)
    drain(connection)
    assert len(expected) > 50
    assert published(connection) == expected
    assert replayed(cli, "--from-topic") == expected
    assert all(worker.metric("decisions_total") for worker in workers)
    assert dead_letters(connection) == []


def test_on_invented_runs(cli, connection, two_workers, tmp_path):
    path = tmp_path / "runs.jsonl"
    path.write_text("".join(json.dumps(e) + "\n" for r in worker_traffic.invented(150) for e in r))
    check(cli, connection, two_workers, [path])


@needs("corpus")
def test_on_the_whole_corpus(cli, connection, two_workers):
    check(cli, connection, two_workers, sorted((DATA / "corpus").glob("*.events.jsonl.gz")))
