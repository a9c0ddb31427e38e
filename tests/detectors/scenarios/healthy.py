"""Runs that repeat themselves and must be left alone."""

import itertools
import uuid

from tests.support.runs import call

from .parts import NAMES, listing, screen, token

HEALTHY = {}


def healthy(run):
    HEALTHY[run.__name__] = run


@healthy
def a_download_that_advances(rng):
    for n in range(1, 51):
        yield call("status", {"id": 3}, f"{2 * n}% | {n * 41}MB | elapsed {n * 3}s | {n}.1 MB/s")


@healthy
def a_queue_that_drains(rng):
    for n in range(40, 0, -1):
        yield call("get_job", {"id": 3}, {"status": "queued", "position": n})


@healthy
def a_rollout_with_pauses_between_its_steps(rng):
    for ready in range(12):
        yield from [call("bash", "kubectl rollout status web", f"{ready} of 12 ready", wait=10)] * 3


@healthy
def a_poll_with_sleeps_between(rng):
    for n in range(25):
        yield call("bash", {"command": "sleep 30"}, "", wait=30)
        yield call("bash", {"command": "tail -1 train.log"}, f"epoch {n} loss {1 / (n + 1):.4f}")


@healthy
def a_long_log_that_grows_at_its_end(rng):
    for n in range(40):
        yield call("get_logs", {"job": 3}, listing(0, 200 + n))


@healthy
def a_poll_every_three_minutes(rng):
    yield from [call("get_pipeline", {"id": 3}, "pending", wait=180)] * 30


@healthy
def blocking_waits_for_a_quiet_build(rng):
    for _ in range(20):
        reply = f"Chunk ID: {token(rng, 6)}\nProcess running with session ID 48\nOutput:\n"
        yield call("write_stdin", {"session_id": 48, "yield_time_ms": 30000}, reply, wait=33)


@healthy
def back_off_with_jitter(rng):
    for n in range(8):
        wait = 2**n * rng.uniform(0.8, 1.2)
        yield call("charge", {"order": 1}, "429 Too Many Requests", status="error", wait=wait)
    yield call("charge", {"order": 1}, "charged")


@healthy
def back_off_by_sleeping(rng):
    for n in range(7):
        yield call("fetch", {"url": "/report"}, "502 Bad Gateway", status="error", wait=1)
        yield call("sleep", {"seconds": 2**n}, "ok", wait=2**n)
    yield call("fetch", {"url": "/report"}, listing(0, 5))


@healthy
def pages_by_opaque_cursor(rng):
    for _ in range(30):
        ids = [str(uuid.UUID(int=rng.getrandbits(128))) for _ in range(5)]
        yield call("list_ids", {"cursor": token(rng)}, {"ids": ids})


@healthy
def taking_from_a_queue(rng):
    for n in range(30):
        yield call("next_task", {}, {"task": 4400 + n, "kind": "resize"})
        yield call("complete_task", {"task": 4400 + n}, "ok")


@healthy
def taking_from_a_queue_of_opaque_ids(rng):
    for _ in range(30):
        task = str(uuid.UUID(int=rng.getrandbits(128)))
        yield call("next_task", {}, {"task": task, "kind": "resize", "bucket": "uploads"})
        yield call("complete_task", {"task": task}, "ok")


@healthy
def batch_work_with_one_long_receipt(rng):
    receipt = "Your request was accepted and will be handled shortly. " * 3
    for a, b in itertools.permutations(NAMES, 2):
        yield call("crm_sync", {"contact": f"{a}.{b}"}, receipt)


@healthy
def batch_work_with_no_reply(rng):
    for a, b in itertools.permutations(NAMES, 2):
        yield call("bash", {"command": f"chmod 644 /srv/site/static/{a}/{b}.css"}, "")


@healthy
def checking_each_file_and_finding_it_clean(rng):
    for a, b in itertools.permutations(NAMES, 2):
        yield call("lint", {"path": f"src/{a}/{b}.py"}, "No issues found")


@healthy
def screening_each_customer_and_finding_no_match(rng):
    for name in NAMES:
        yield call("get_customer", {"name": name}, {"name": name, "country": "NO"})
        yield call("sanctions_search", {"name": name}, "No matches found")


@healthy
def a_clean_status_after_each_commit(rng):
    for name in NAMES:
        yield call("edit", {"path": f"{name}.py", "old": "var", "new": "let"}, "ok")
        yield call("bash", "npm test", f"42 passed in {rng.uniform(1, 3):.1f}s")
        yield call("bash", "git status", "nothing to commit, working tree clean")


@healthy
def a_form_filled_again_for_each_row(rng):
    for name in NAMES[:15]:
        yield call("click", {"selector": "#new"}, "Clicked")
        yield call("type", {"selector": "#name", "text": name}, "Typed")
        yield call("click", {"selector": "#save"}, "Clicked")
        yield call("press", {"key": "Escape"}, "Pressed")


@healthy
def failures_that_shrink(rng):
    for left in range(20, -1, -1):
        yield call("edit", {"path": f"{NAMES[left - 1]}.py", "new": token(rng)}, "ok")
        yield call("bash", "pytest -q", f"{left} failed, {40 - left} passed", status="error")


@healthy
def a_parallel_batch_that_fails(rng):
    for name in NAMES:
        yield call("get_price", {"sku": name}, "401 Unauthorized", status="error", wait=0.01)
    yield call("login", {}, "ok")


@healthy
def subagents_of_one_session_that_share_a_set_up(rng):
    for name in NAMES:
        yield call("read", "AGENTS.md", listing(0, 20), agent=name)
        yield call("bash", "ls", "src tests", agent=name)
        yield call("write", {"path": f"{name}.md"}, "ok", agent=name)


@healthy
def a_user_who_asks_again(rng):
    for _ in range(20):
        yield {"type": "user_turn"}
        yield from [call("weather", "Oslo", "4 °C, rain")] * 2


@healthy
def redacted_calls(rng):
    yield from [call("bash", "[REDACTED]", "[REDACTED]"), call("bash", None, None)] * 30


@healthy
def unknown_arguments_with_one_receipt(rng):
    yield from [call("insert_row", None, "ok")] * 40


@healthy
def clicks_that_lead_from_page_to_page(rng):
    for n in range(10, 900, 30):
        yield call("browser_click", {"ref": f"e{n - 9}"}, screen(n, f"Results from {n}"))


@healthy
def batch_work_with_empty_receipts(rng):
    for tool, receipt in [("http", "204 No Content"), ("star", {}), ("set_tags", [])]:
        yield from (call(tool, {"name": name}, receipt) for name in NAMES)


@healthy
def adding_one_more_each_time(rng):
    for n in range(20):
        yield call("add_to_cart", {"id": 5}, {"id": 5, "quantity": n})


@healthy
def a_fixer_that_fails_with_fewer_problems(rng):
    for left in range(40, 0, -3):
        yield call("bash", "eslint --fix .", f"{left} problems", status="error")


@healthy
def a_sweep_whose_last_line_alone_differs(rng):
    for n in range(30):
        yield call("bash", f"train --seed {n}", f"{listing(0, 25)}\naccuracy 0.{60 + n}")


@healthy
def progress_told_as_a_time(rng):
    yield from (call("encoder", {}, f"at 00:{n:02}:10 of 00:30:00") for n in range(30))
    yield from (call("replica", {}, f"lag: {n}s") for n in range(600, 0, -20))


@healthy
def a_poll_that_sleeps_for_a_minute(rng):
    yield from [call("bash", "sleep 60; gh run view 4", "in_progress", wait=63)] * 20


@healthy
def back_off_that_reaches_its_cap(rng):
    for n in range(12):
        yield call("upload", "a.csv", "503", status="error", wait=min(2**n, 30))


@healthy
def progress_that_looks_like_a_duration(rng):
    for reply in ["{}0M\tdump.sql", "{}s / 120s", "3m {}s left", "ready in about {} minutes"]:
        yield from (call("status", {}, reply.format(n)) for n in range(25, 10, -1))


@healthy
def taking_up_one_numbered_item_after_another(rng):
    yield from (call("merge_next", {}, f"Merged #{n}") for n in range(700, 720))
    yield from (call("send_batch", {}, f"Sent {n}0000 of 300000") for n in range(1, 30))


@healthy
def a_failure_whose_labelled_count_falls(rng):
    yield from (call("bash", "./fix", f"errors: {n}", status="error") for n in range(20, 0, -1))


@healthy
def a_slow_poll_of_a_state_under_way(rng):
    yield from [call("describe_db", {}, {"status": "creating"}, wait=90)] * 20


@healthy
def batch_work_that_only_warns(rng):
    warning = "WARNING: this command is deprecated and will go away in the next release. " * 2
    yield from (call("bash", f"convert {name}.png {name}.webp", warning) for name in NAMES)


@healthy
def finding_each_error_log_empty(rng):
    yield from (call("bash", f"sed -n 1,20p worker-{n}.err", "") for n in range(20))
