import asyncio
import threading
import time
from contextlib import contextmanager

from loopwarden.client.subscriber import Subscriber
from tests.support.control import announce, decision
from tests.support.kafka import eventually
from tests.support.vectors import each_case

KINDS = ("warn", "stop", "escalate", "continue", "done", "fleet")


@contextmanager
def listening(connection, **options):
    """A subscriber that has caught up, and a list of the callbacks that fire."""
    heard = []
    callbacks = {f"on_{k}": lambda d, k=k: heard.append([k, d.id]) for k in KINDS}
    with Subscriber(connection, **callbacks, **options) as subscriber:
        assert subscriber.wait_ready(60)
        yield subscriber, heard


def hear_out(connection, heard, *decisions):
    """Announce these, and wait until a last one shows that all have been dealt with."""
    announce(connection, *decisions, decision("*", "warn", scope="fleet", id="last"))
    eventually(lambda: ["fleet", "last"] in heard)
    heard.pop()


@each_case("subscriber")
def test_vector(connection, route, own_gateway, case):
    if before := case.get("before"):
        announce(connection, *(decision(**fields) for fields in before))
        own_gateway.catch_up()
    filters = {name: case.get(name) for name in ("agents", "sessions")}
    with listening(route, **filters) as (subscriber, heard):
        hear_out(connection, heard, *(decision(**fields) for fields in case["decisions"]))
        assert heard == case["callbacks"]
        assert [[d.session_id, d.id] for d in subscriber.standing_stops()] == case["stopped"]


def test_a_restart_acts_only_on_stops_that_it_missed_and_that_still_stand(
    connection, route, own_gateway
):
    announce(connection, decision("old"), decision("over"))
    time.sleep(0.01)  # Kafka's times are in milliseconds
    went_down = time.time()
    announce(
        connection,
        decision("missed", id="missed"),
        decision("missed", "escalate", id="ignored"),
        decision("old", "escalate", id="new run"),
        decision("pardoned"),
        decision("pardoned", "continue"),
        decision("warned", "warn"),
        decision("judged late", ts=went_down - 3600),
    )
    own_gateway.catch_up()
    with listening(route, since=went_down) as (subscriber, heard):
        hear_out(connection, heard)
        assert heard == [["stop", "missed"], ["escalate", "ignored"], ["escalate", "new run"]]
        assert subscriber.standing("missed", since=went_down).id == "missed"
        assert subscriber.standing("old", since=went_down).id == "new run"
        assert subscriber.is_stopped("over")
        assert not subscriber.is_stopped("over", since=went_down)
        assert not subscriber.is_stopped("pardoned")
        assert subscriber.standing("warned").action == "warn"


def test_a_watch_fires_once_and_only_for_its_own_run(connection, route, own_gateway):
    began = time.time()
    announce(connection, decision("reused"), decision("attached", id="standing"))
    time.sleep(0.01)
    own_gateway.catch_up()
    killed = []
    with listening(route, sessions=["reused", "attached", "run-*"]) as (subscriber, heard):
        for session_id in ("reused", "run-1", "run-2", "run-3"):
            subscriber.watch(session_id, killed.append)
        subscriber.watch("attached", killed.append, since=began)
        subscriber.watch("run-4", killed.append)()
        hear_out(
            connection,
            heard,
            decision("run-1", id="first"),
            decision("run-1", "escalate"),
            decision("run-2", strategy="contract_met"),
            decision("run-3", ts=began - 3600),
            decision("run-4"),
        )
        assert [d.id for d in killed] == ["standing", "first"]
        assert subscriber.wait_for("run-2", 60).strategy == "contract_met"
        assert subscriber.wait_for("run-5", 0.01) is None


def test_neither_a_bad_record_nor_a_failing_callback_ends_it(connection, route, caplog):
    with listening(route) as (subscriber, heard):
        subscriber.on_decision(lambda d: 1 / 0)
        hear_out(connection, heard, b"not JSON", decision("a", id="1"))
    assert heard == [["stop", "1"]]
    assert "ZeroDivisionError" in caplog.text


async def test_under_async_with_callbacks_run_on_the_callers_loop(connection, route):
    threads = asyncio.Queue()
    async with Subscriber(route) as subscriber:
        subscriber.on_warn(lambda d: threads.put_nowait(threading.current_thread()))

        @subscriber.on_stop
        async def stopped(decision):
            await threads.put(threading.current_thread())

        assert subscriber.wait_ready(60)
        announce(connection, decision("a", "warn"), decision("a"))
        async with asyncio.timeout(60):
            assert [await threads.get(), await threads.get()] == [threading.current_thread()] * 2
