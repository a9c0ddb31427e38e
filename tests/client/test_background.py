import logging
import threading

import loopwarden.client.kafka  # noqa: F401
from loopwarden.client.background import Background
from tests.support.docs import run_python


def test_the_kafka_library_is_silent_on_our_threads_only(caplog):
    fetcher, logged = logging.getLogger("aiokafka.consumer.fetcher"), threading.Event()

    async def ours():
        fetcher.error("a retry of ours")
        logged.set()

    Background("test", ours).start()
    assert logged.wait(60)
    fetcher.error("a retry of the user's")
    assert caplog.messages == ["a retry of the user's"]


def test_a_fork_waits_for_the_look_up_that_is_under_way():
    code = """if True:
        import asyncio, os, threading
        from loopwarden.client.background import Background

        resolver, begun, forking = threading.Lock(), threading.Event(), threading.Event()
        os.register_at_fork(before=forking.set)

        def look_up():
            with resolver:
                begun.set()
                forking.wait()

        Background("test", lambda: asyncio.to_thread(look_up), outlives_executors=True).start()
        begun.wait()
        if not os.fork():
            os._exit(resolver.locked())
        print(os.wait()[1])
    """
    assert run_python(code) == "0\n"
