"""Programs that use the client in child processes: `python children.py PROGRAM METHOD`."""

import hashlib
import multiprocessing
import os
import signal
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

from loopwarden.client import AgentStopped, Emitter, FleetSupervisor

shared = Emitter(exit_timeout=60)
supervisor = None


def by_shared(name):
    shared.session(name).end()


def by_own(name):
    Emitter(exit_timeout=60).session(name).end()


def by_given(emitter, name):
    emitter.session(name).end()


def in_a_thread(name):
    with ThreadPoolExecutor(1) as thread:
        thread.submit(by_shared, name).result()


def pools(context):
    """Prints the name of each session that it has ended."""
    by_shared("parent")
    names = ["parent"]
    for work in (by_shared, by_own, in_a_thread):
        with context.Pool(2) as pool:
            pool.map(work, some := [f"{work.__name__}-{n}" for n in range(4)])
        names += some
    with context.Pool(2) as pool:
        pool.starmap(by_given, given := [(shared, f"given-{n}") for n in range(20)])
    with ProcessPoolExecutor(1, context) as executor:
        executor.submit(by_shared, "executor").result()
    for daemon in (False, True):  # one is terminated here, and one at exit
        child = started(context, then_sleep, f"daemon-{daemon}", daemon=daemon)
        if not daemon:
            assert terminated(child) == -signal.SIGTERM
    print(*names, *(name for _, name in given), "executor", "daemon-False", "daemon-True")


def started(context, work, name, **options):
    ready, theirs = context.Pipe()
    child = context.Process(target=work, args=(name, theirs), **options)
    child.start()
    ready.recv()
    return child


def terminated(child):
    child.terminate()
    child.join()
    return child.exitcode


def then_sleep(name, ready):
    by_shared(name)
    ready.send(None)
    time.sleep(3600)


def then_native_code(name, ready):
    by_shared(name)
    ready.send(None)
    hashlib.pbkdf2_hmac("sha512", b"", b"", 2**31 - 1, 2**16)


def handler_before(name, ready):
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(7))
    then_sleep(name, ready)


def handler_after(name, ready):
    def handler(*details):
        previous(*details)
        sys.exit(8)

    by_shared(name)
    previous = signal.signal(signal.SIGTERM, handler)
    ready.send(None)
    time.sleep(3600)


def with_a_child(name, ready):
    by_shared(name)
    if not (pid := os.fork()):
        os.kill(os.getpid(), signal.SIGTERM)
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == -signal.SIGTERM
    ready.send(None)
    time.sleep(3600)


def signals(context):
    """Prints how each child ended."""
    by_shared("parent")
    assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
    works = (handler_before, handler_after, with_a_child, then_native_code)
    print(*[terminated(started(context, work, work.__name__)) for work in works])


def stuck(name):
    try:
        with supervisor.start(name) as run:
            while True:
                run.check()
                run.record("bash", {"command": "ls src"}, "main.py")
                time.sleep(0.1)
    except AgentStopped as stopped:
        return stopped.decision.session_id


def supervised(context):
    """Prints each run that was stopped: those of the children, and then the parent's."""
    global supervisor
    supervisor = FleetSupervisor()
    with context.Pool(2) as pool:  # perhaps while the parent is connecting
        print(*pool.map(stuck, ["early-1", "early-2"]))
    assert supervisor.subscriber.wait_ready(60)
    with context.Pool(2) as pool:
        print(*pool.map(stuck, ["late-1", "late-2"]))
    print(stuck("parent"))


if __name__ == "__main__":
    globals()[sys.argv[1]](multiprocessing.get_context(sys.argv[2]))
