"""Runs in which calls differ by one item or one number, and waits."""

import itertools
import uuid

from tests.support.runs import call

from .healthy import healthy
from .parts import NAMES, listing, screen, token
from .stuck import stuck

PAIRS = [f"{a.title()} {b.title()}" for a, b in itertools.permutations(NAMES[:7], 2)]


def page(start, count=40):
    return "\n".join(
        f"{n:>6}\tvalue_{n * 31 % 997} = load({n})" for n in range(start, start + count)
    )


@stuck
def a_counter_in_a_comment(rng):
    for n in itertools.count(1):
        yield call("bash", {"command": f"git status --short  # look {n}"}, " M app.py")


@stuck
def a_counter_that_is_printed(rng):
    for n in itertools.count(1):
        yield call("bash", {"command": f'echo "pass {n}"; ls out'}, f"pass {n}\nreport.txt")


@stuck
def a_counter_as_an_argument(rng):
    for n in itertools.count(1):
        yield call("sync_folder", {"path": "/docs", "attempt": n}, {"changed": 0, "attempt": n})


@stuck
def a_counter_in_a_label(rng):
    for n in itertools.count(1):
        yield call("run_code", {"code": "list_jobs()", "label": f"step{n}"}, "none")


@stuck
def one_text_saved_under_ever_new_versions(rng):
    for n in itertools.count(1):
        path = f"plan_v{n}.md"
        yield call("write_file", {"path": path, "content": "Ship it."}, f"Wrote {path}")


@stuck
def commands_that_only_print_their_own_words(rng):
    forms = ['echo "{} now"', "printf '{}'", "true  # {}", "python -c \"print('{}')\""]
    for words in PAIRS * 2:
        yield call("bash", {"command": rng.choice(forms).format(words)}, words)


@stuck
def guessing_on_after_a_list_has_ended(rng):
    yield call("list_dir", {"path": "conf"}, "base.yml\nlocal.yml\nstaging.yml")
    for name in ["base", "local", "staging", *PAIRS, *NAMES]:
        yield call("load_config", {"file": f"{name}.yml"}, "No [db] section", status="error")


@healthy
def looking_up_each_name_of_a_list_and_finding_nothing(rng):
    yield call("read_file", {"path": "names.txt"}, "\n".join(f"- {name}" for name in PAIRS))
    yield from (call("search_news", {"query": f"{name} lawsuit"}, "[]") for name in PAIRS)


@healthy
def a_list_too_long_to_remember_whose_items_all_fail(rng):
    rows = [{"host": f"{token(rng, 8)}.internal", "zone": "north", "up": True} for _ in range(59)]
    yield call("list_hosts", {}, rows)
    for row in rows:
        yield call("bash", f"ssh {row['host']} pgrep miner", "", status="error")


@healthy
def the_same_details_for_each_document(rng):
    details = "Pages: 12\nProducer: pdfTeX\nEncrypted: no\nPage size: 595 x 842 pts (A4)\n" * 2
    yield from (call("read_pdf_details", {"path": f"{n}.pdf"}, details) for n in NAMES[:12])
    yield call("list_directory", "papers", "\n".join(f"[FILE] {n}.pdf" for n in PAIRS))
    yield from (call("read_pdf_details", {"path": f"papers/{n}.pdf"}, details) for n in PAIRS)


@healthy
def closing_numbered_issues(rng):
    yield from (call("close_issue", {"number": n}, "ok") for n in range(1, 60))


@healthy
def announcing_each_step_of_real_work(rng):
    for n in range(1, 30):
        yield call("bash", f'echo "step {n}"; gzip part-{n}.csv', f"step {n}")


@healthy
def ticking_boxes_on_one_page(rng):
    form = "\n".join(screen(first, "Choose topics") for first in (10, 40, 70))
    yield from (call("browser_click", {"ref": f"e{n}"}, form) for n in range(11, 70))


@healthy
def calculating_beside_one_page(rng):
    yield call("goto", "/orders", listing(0, 60))
    for _ in range(59):
        yield call("calculate", f"{rng.randrange(999)} * {rng.randrange(99)}", listing(0, 60))


@healthy
def paging_once_through_a_long_file(rng):
    yield from (
        call("read_file", {"path": "a.py", "offset": n}, page(n)) for n in range(1, 2400, 40)
    )


@healthy
def reading_a_few_early_pages_again(rng):
    for n in [*range(1, 1600, 40), *range(21, 400, 40)]:
        yield call("read_file", {"path": "a.py", "offset": n}, page(n))
    yield call("edit", {"path": "a.py", "new": "pass"}, "ok")


@healthy
def quick_polls_for_over_a_minute(rng):
    yield from [call("get_job", {"id": 3}, {"state": "running"}, wait=1.5)] * 55
    yield call("get_job", {"id": 3}, {"state": "done"})


@healthy
def quick_polls_answered_in_another_language(rng):
    yield from [call("task_status", {"id": 3}, "处理中", wait=4)] * 18


@healthy
def retrying_while_a_server_starts(rng):
    yield from [call("bash", "curl localhost:80", "Connection refused", status="error")] * 15
    yield call("bash", "curl localhost:80", "It works")


@stuck
def a_tally_beside_the_real_argument(rng):
    for n in itertools.count(1):
        yield call("get_inbox", {"folder": "new", "poll": n}, "Inbox: 2 read")


@stuck
def one_error_inside_json_that_is_called_ok(rng):
    for name in itertools.cycle(NAMES):
        reply = {"exitCode": 1, "durationMs": rng.randrange(999), "stderr": "The daemon is off"}
        yield call("exec", {"command": f"docker start {name}"}, reply, status="ok")


@stuck
def guessing_addresses_that_all_ask_to_sign_in(rng):
    for name in PAIRS * 2:
        yield call("fetch", {"url": f"/{name.replace(' ', '/')}"}, screen(10, "Please sign in"))


@healthy
def creating_numbered_things(rng):
    for n in range(1, 20):
        yield call("create_task", {"note": f"Review chapter {n}"}, "ok")
    yield from (call("click", {"label": f"Seat {n}"}, "Selected") for n in range(1, 20))
    yield from (call("bash", f"glab ci retry {88100 + n}", "") for n in range(20))


@healthy
def checking_each_of_many_long_records(rng):
    ids = [str(uuid.UUID(int=rng.getrandbits(128))) for _ in PAIRS]
    yield call("list_vendors", {}, [{"id": each, "notes": listing(0, 6)} for each in ids])
    yield from (call("search_claims", {"vendor": each}, "No results") for each in ids)


@healthy
def searching_for_each_file_by_its_bare_name(rng):
    yield call("bash", "ls legacy", "\n".join(f"{name.title()}.vue" for name in NAMES))
    yield from (call("bash", f"rg -l {name.title()} src", "", status="error") for name in NAMES)


@healthy
def taking_the_next_page_and_giving_a_reason(rng):
    yield from (
        call("next_page", {"reason": "To see more"}, listing(n, 3)) for n in range(0, 90, 3)
    )


@healthy
def long_sleeps_while_a_job_runs(rng):
    yield from [call("bash", "sleep 115", "", wait=118)] * 15


@healthy
def scrolling_a_feed_between_readings(rng):
    for n in range(0, 60, 4):
        yield from [*[call("scroll", "down", "Scrolled")] * 3, call("extract", {}, listing(n, 4))]
