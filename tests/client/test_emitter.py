import gc
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from loopwarden.client.emitter import AsyncEmitter, Emitter
from loopwarden.client.routing import belongs
from loopwarden.client.scrub import Scrubber
from loopwarden.client.topics import DEFAULT_PARTITIONS
from loopwarden.detectors import Warden
from loopwarden.schemas import Bounds, LoopwardenError, SessionStart, ToolCall, decode_event
from tests.support.docs import env_for, run_python
from tests.support.kafka import eventually, records


def arrived(connection):
    return [decode_event(record.value) for record in records(connection, connection.topics.events)]


@pytest.fixture
def nowhere():
    """The address of a port of our own on which nothing listens."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{reserved.getsockname()[1]}"


def test_a_model_turn_arrives_priced_and_scrubbed(connection, tmp_path):
    (prices := tmp_path / "prices.toml").write_text("ours = { input = 1, output = 2 }")
    with Emitter(connection, prices=prices) as emitter:
        session = emitter.session()
        session.model_turn("Use DB_PASSWORD=hunter2", model="ours", input_tokens=500_000)
        session.model_turn(TimeoutError("no answer"), model="ours")
        assert emitter.flush(60)
    reply, failure = arrived(connection)
    assert reply.cost_usd == 0.5 and reply.text.startswith("Use DB_PASSWORD=[redacted")
    assert (failure.status, failure.text) == ("error", "TimeoutError: no answer")


def test_a_turn_is_priced_though_the_process_exits_at_once(connection):
    turn = "model_turn('Hello', model='gpt-4o', input_tokens=1000, output_tokens=100)"
    code = (
        f"from loopwarden.client import Emitter; e = Emitter(exit_timeout=60); e.session().{turn}"
    )
    run_python(code, env_for(connection))
    assert [turn.cost_usd for turn in arrived(connection)] == [0.0035]


def test_a_session_arrives_as_it_was_when_emitted(connection, route):
    args = {"files": ["a.py"], "password": "hunter2"}
    with Emitter(route, agent="coder", labels={"team": "web"}) as emitter:
        session = emitter.session("run-7", parent_session_id="run-1")
        session.start(Bounds(max_iterations=9))
        session.tool_call("read", args, OSError("no such file"), tokens=7)
        args["files"].append("b.py")
        session.user_turn()
        session.checkpoint(iteration=1, ok=True)
        session.resume({"max_iterations": 1})
        session.end("success")
        assert emitter.flush(60)

    start, call, *_, end = events = arrived(connection)
    assert [event.seq for event in events] == [0, 1, 2, 3, 4, 5]
    assert (start.bounds, end.outcome) == (Bounds(max_iterations=9), "success")
    assert (call.args["files"], call.status, call.tokens) == (["a.py"], "error", 7)
    assert call.args["password"].startswith("[redacted")
    assert (call.agent, call.parent_session_id, call.labels) == ("coder", "run-1", {"team": "web"})
    assert call.ts >= session.started_at
    assert emitter.stats == (6, 0, 0, 0)


def test_threads_share_an_emitter_and_each_session_stays_in_order(connection, route):
    def work(name):
        session = emitter.session(f"run-{name}")
        return all(session.tool_call("step", n) for n in range(300))

    with Emitter(route) as emitter, ThreadPoolExecutor(6) as threads:
        assert all(threads.map(work, range(6)))
        assert emitter.flush(60)

    steps = {}
    for record in records(connection, connection.topics.events):
        event = decode_event(record.value)
        assert belongs(event, record.key, record.partition, DEFAULT_PARTITIONS)
        steps.setdefault(event.session_id, []).append(event.args)
    assert list(steps.values()) == [list(range(300))] * 6


def test_bad_events_are_counted_and_the_rest_go_on(connection, route, caplog):
    with Emitter(route) as emitter:
        emitter.emit({"session_id": "s", "tool": "t", "status": "failed"})
        assert not emitter.emit(None)
        emitter.emit(
            ToolCall(session_id="s", tool="t", args=object(), output="\ud800" + "x" * 20_000_000)
        )
        emitter.emit(SessionStart(session_id="s", bounds=Bounds(max_tokens=5)))
        assert emitter.flush(60)

    call, start = arrived(connection)
    assert (call.args, start.bounds.max_tokens) == (None, 5)
    assert call.id != start.id
    assert len(call.output) < 32_768
    assert emitter.stats == (2, 0, 2, 0)
    assert "an event was not sent" in caplog.text


async def test_async_and_private(connection, route):
    async with AsyncEmitter(route, scrubber=Scrubber(private=True)) as emitter:
        session = emitter.session()
        for _ in range(5):
            session.tool_call("lookup", {"patient": "diabetes"}, "diabetes")
        assert await emitter.flush(60)

    events, warden = arrived(connection), Warden()
    assert "diabetes" not in repr(events)
    assert [d.action for event in events for d in warden.judge(event)] == ["warn", "stop"]


@pytest.mark.parametrize("limit", [{"max_events": 10}, {"max_bytes": 12_000}])
def test_without_kafka_the_buffer_is_bounded_and_drops_are_counted(nowhere, limit, caplog):
    emitter = Emitter(broker=nowhere, exit_timeout=600, **limit)
    session = emitter.session("s")
    assert all(session.tool_call("t", None, "x" * 1000) for _ in range(100))
    assert not emitter.flush(0.05)
    assert emitter.stats == (0, 90, 0, 10)

    emitter.close()  # at once, since Kafka is known to be away
    assert not session.end()
    assert emitter.stats == (0, 101, 0, 0)
    assert "connection refused" in caplog.text


def test_an_emitter_that_is_let_go_still_sends_and_ends_its_thread(connection, route):
    before = set(threading.enumerate())
    Emitter(route).session("s").end()
    (thread,) = (t for t in set(threading.enumerate()) - before if t.name == "loopwarden")
    gc.collect()
    eventually(lambda: not thread.is_alive())
    assert len(arrived(connection)) == 1


def test_exit_flushes_in_a_program_and_its_forks(connection):
    by_name = replace(connection, broker=connection.broker.replace("127.0.0.1", "localhost"))
    code = """if True:
        import multiprocessing, os, sys
        from loopwarden.client.emitter import Emitter

        emitter = Emitter(exit_timeout=60)
        emitter.session("before").end()
        child = multiprocessing.get_context("fork").Process(target=emitter.session("child").end)
        child.start()
        child.join()
        emitter.session("between").end()
        if not os.fork():
            emitter.session("fork").end()
            sys.exit()
        os.wait()
        emitter.session("after").end()
    """
    run_python(code, env_for(by_name))
    names = sorted(event.session_id for event in arrived(connection))
    assert names == ["after", "before", "between", "child", "fork"]


def test_an_address_in_place_of_a_connection_is_explained():
    with pytest.raises(LoopwardenError, match="broker='HOST:PORT'"):
        Emitter("kafka:9092")


def test_importing_the_client_does_not_import_faust():
    code = """if True:
        import sys
        import loopwarden.client.emitter, loopwarden.client.kill, loopwarden.client.subscriber
        print([name for name in sys.modules if name.split(".")[0] in ("faust", "mode")])
    """
    assert run_python(code) == "[]\n"
