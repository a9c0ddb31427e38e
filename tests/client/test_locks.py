import fcntl
import multiprocessing
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from loopwarden.client.locks import file_lock
from loopwarden.client.runner import Bounds, Loop, LoopRefused


def take(path):
    with file_lock(path, wait=False):
        pass


def test_a_lock_has_one_holder_even_among_threads(tmp_path):
    path = tmp_path / "new" / "x.lock"
    with file_lock(path, wait=False), ThreadPoolExecutor(1) as thread:
        assert isinstance(thread.submit(take, path).exception(), BlockingIOError)
    take(path)


def test_a_forked_child_does_not_keep_a_released_lock(tmp_path):
    child = multiprocessing.get_context("fork").Process(target=time.sleep, args=[60])
    with file_lock(tmp_path / "x.lock", wait=False):
        child.start()
    try:
        take(tmp_path / "x.lock")
    finally:
        child.kill()
        child.join()


def test_a_runner_respects_the_flock_that_every_release_takes(tmp_path):
    with (tmp_path / "lock").open("a") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        with pytest.raises(LoopRefused, match="another runner"):
            Loop(tmp_path).run(str, Bounds(max_iterations=1))
