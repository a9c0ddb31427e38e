"""Events that are sent again, however many, and restarts that only look like that."""

import random

import pytest

from loopwarden.detectors import Warden
from loopwarden.schemas import event_from
from tests.support.runs import START, call, fresh, repeat

KEYS = [("seq", "ts"), ("id", "seq", "ts"), ("seq",), ("id",), ("id", "ts")]
END = {"type": "session_end", "outcome": "success"}


def sent(steps, keys=("seq", "ts"), began=START):
    def place(n):
        known = {"seq": n, "ts": began + n, "id": f"{began}-{n}"}
        return {"session_id": "run"} | {key: known[key] for key in keys}

    return [event_from(place(n) | step) for n, step in enumerate(steps)]


def work(count):
    """Ten long reads, whose lines are remembered for long, and then short steps."""
    pages = (
        "\n".join(f"line {n} of page {page} says this" for n in range(9)) for page in range(10)
    )
    return [call("read", f"page{n}", page) for n, page in enumerate(pages)] + fresh(count - 10)


def judged(*batches):
    warden = Warden()
    actions = [d.action for batch in batches for event in batch for d in warden.judge(event)]
    return actions, warden.sessions["run"].usage.calls


@pytest.mark.parametrize("keys", KEYS, ids="+".join)
@pytest.mark.parametrize("count", [72, 127, 128, 129, 140, 300, 1500])
def test_a_run_that_is_sent_three_times_is_not_stopped(count, keys):
    events = sent(work(count), keys)
    actions, calls = judged(events, events, events)
    assert actions == []
    assert calls == count or not {"seq", "ts"} <= {*keys}


@pytest.mark.parametrize("keys", KEYS, ids="+".join)
@pytest.mark.parametrize("seed", range(10))
def test_nor_is_one_of_which_any_parts_are_sent_again(seed, keys):
    rng, events, batches, done = random.Random(seed), sent(work(600), keys), [], 0
    while done < len(events):
        until = done + rng.randrange(1, 300)
        batches += [events[rng.randrange(done + 1) : until]]
        done = until
    actions, calls = judged(*batches)
    assert "stop" not in actions
    assert calls == 600 or not {"seq", "ts"} <= {*keys}


@pytest.mark.parametrize("began", [START + 1000, START - 1000])
@pytest.mark.parametrize("resent_from", [0, 50, 250])
def test_a_resent_run_neither_joins_nor_ends_the_next_one(began, resent_from):
    first, second = sent([*work(300), END]), sent(fresh(9), began=began)
    assert judged(first, second[:5], first[resent_from:], second[5:]) == ([], 9)


@pytest.mark.parametrize("keys", KEYS, ids="+".join)
@pytest.mark.parametrize("began", [START + 1000, START + 100, START - 1000])
@pytest.mark.parametrize("ending", [[], [END]])
def test_a_restart_is_watched_whatever_its_clock_says(ending, began, keys):
    start = {"type": "session_start"}
    before, after = sent([start, *work(300), *ending], keys), sent([start, *repeat(5)], keys, began)
    assert judged(before, after)[0] == ["warn", "stop"]


def test_events_that_come_out_of_order_all_count():
    events = sent(fresh(900))
    assert judged(*(events[n : n + 30][::-1] for n in range(0, 900, 30))) == ([], 900)


def test_two_senders_that_share_a_session_both_count():
    first, second = sent(fresh(600)), sent(fresh(300, start=600), began=START + 299.5)
    assert judged(first[:300], *zip(first[300:], second, strict=True)) == ([], 900)


@pytest.mark.parametrize("keys", KEYS, ids="+".join)
@pytest.mark.parametrize("count", range(120, 135))
def test_a_loop_is_caught_after_a_long_run(count, keys):
    assert "stop" in judged(sent([*fresh(count), *repeat(10)], keys))[0]


@pytest.mark.parametrize("held_back", [range(100, 200), range(100, 101), range(280, 290)], ids=str)
def test_events_that_come_late_count_once(held_back):
    events = sent(fresh(600))
    late = [events[n] for n in held_back]
    others = [event for event in events if event.seq not in held_back]
    assert judged(others[:-300], late, others[-300:], events) == ([], 600)
