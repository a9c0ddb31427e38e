"""Runs that must be stopped."""

import itertools
import uuid

from tests.support.runs import call

from .parts import NAMES, SOURCE, listing, screen, token

STUCK = {}


def stuck(run):
    STUCK[run.__name__] = run


@stuck
def receipts_with_fresh_ids(rng):
    for n in itertools.count():
        receipt = {"id": str(uuid.UUID(int=rng.getrandbits(128))), "created": 1_800_000_000 + 7 * n}
        yield call("create_ticket", {"title": "Printer is down"}, receipt)


@stuck
def receipts_with_opaque_ids(rng):
    letters = "abcdefghijkmnpqrstuvwxyzABCDEFGHJKLMNPQRSTUVWXYZ23456789"
    while True:
        sid = token(rng, 22, letters)
        yield call("sms", {"to": "ops", "body": "Deploy done"}, f"Accepted. sid=SM{sid}")


@stuck
def a_failing_build_with_times_and_temporary_folders(rng):
    for n in itertools.count():
        log = [f"[10:{n:02}:{s:02}] compiling {name} v1.2.0" for s, name in enumerate(NAMES)]
        log += [f"error: linker failed in /tmp/build-{token(rng, 6, 'ghijklmnopqrstuvwxyz')}/out"]
        log += [f"Finished in {rng.uniform(1, 30):.2f}s (pid {rng.randrange(999, 99999)})"]
        yield call("shell", {"cmd": "cargo build"}, "\n".join(log), status="error")


@stuck
def an_http_error_with_headers(rng):
    for n in itertools.count():
        headers = f"date: Tue, 05 Jan 2027 09:{n:02}:11 GMT\nx-request-id: {token(rng, 24)}"
        timing = f"x-runtime: {rng.random():.6f}"
        reply = f"HTTP/2 403\n{headers}\n{timing}\n\nThe key lacks the scope `orders:write`"
        yield call("http", {"method": "POST", "url": "/orders"}, reply)


@stuck
def a_reworded_comment_on_one_command(rng):
    for name in itertools.cycle(NAMES):
        args = {"command": "git status", "description": f"Look at the tree once more ({name})"}
        yield call("Bash", args, "On branch main\nnothing to commit, working tree clean")


@stuck
def a_reworded_summary_on_one_command(rng):
    for a, b in itertools.permutations(NAMES, 2):
        args = {"command": "kubectl get pods -n shop", "summary": f"Check {a} before {b}"}
        yield call("terminal", args, "NAME    READY   STATUS\nweb-0   0/1     CrashLoopBackOff")


@stuck
def a_shell_comment_that_changes(rng):
    for a, b in itertools.permutations(NAMES, 2):
        command = f"# perhaps {a} explains {b}\ncat /etc/app/flags.conf"
        yield call("bash", {"command": command}, "beta=off\nlegacy=on")


@stuck
def guessing_column_names(rng):
    for name in itertools.cycle(NAMES):
        query = f"SELECT {name}_id FROM orders"
        yield call("sql", query, f'ERROR: column "{name}_id" does not exist', status="error")


@stuck
def guessing_paths_with_no_status(rng):
    for a, b in itertools.permutations(NAMES, 2):
        yield call("open", {"path": f"{a}/{b}.yml"}, f"Error: ENOENT: no such file '{a}/{b}.yml'")


@stuck
def searching_for_what_is_not_there(rng):
    for a, b in itertools.permutations(NAMES, 2):
        yield call("kb_lookup", {"q": f"refund rule {a} {b}"}, {"results": [], "total": 0})


@stuck
def the_same_documents_in_another_order(rng):
    found = [{"title": f"About {n}", "url": f"https://docs.example/{n}"} for n in NAMES[:4]]
    for a, b in itertools.permutations(NAMES, 2):
        ranked = [d | {"score": round(rng.random(), 3)} for d in rng.sample(found, 4)]
        yield call("web_search", {"query": f"how to {a} the {b}"}, ranked)


@stuck
def paging_beyond_the_last_page(rng):
    for page in itertools.count(4):
        yield call("list_orders", {"page": page}, {"items": [], "page": page, "has_more": False})


@stuck
def rereading_through_other_windows(rng):
    yield call("view", {"path": "app.py"}, listing(0, 200))
    while True:
        start, count = rng.randrange(150), rng.randrange(10, 50)
        yield call("view", {"path": "app.py", "range": [start, count]}, listing(start, count))


@stuck
def a_setting_switched_back_and_forth(rng):
    for old, new in itertools.cycle([("on", "off"), ("off", "on")]):
        yield call("edit", {"path": "ci.yml", "old": f"cache: {old}", "new": f"cache: {new}"}, "ok")
        failure = f"job {new} failed after {rng.randrange(9, 99)}s"
        yield call("run_ci", {"branch": "main"}, failure, status="error")


@stuck
def a_cycle_of_twelve(rng):
    for n in itertools.cycle(range(12)):
        yield call("read_file", {"path": f"{NAMES[n]}.py"}, listing(n * 30, 30))


@stuck
def three_agents_passing_the_task_round(rng):
    for me, you in itertools.cycle([("sales", "tech"), ("tech", "legal"), ("legal", "sales")]):
        yield call(f"transfer_to_{you}", {}, f"Transferred to {you}", agent=me)


@stuck
def handoffs_with_a_new_excuse_each_time(rng):
    pairs = itertools.cycle([("planner", "coder"), ("coder", "planner")])
    for name, (me, you) in zip(itertools.cycle(NAMES), pairs):
        yield call("handoff", {"to": you, "reason": f"{name} is not mine"}, "done", agent=me)


@stuck
def agents_thanking_each_other(rng):
    thanks = ["Thanks!", "Great, thank you", "You're welcome", "Noted, thanks again", "All good"]
    thanks += ["Appreciate it", "Anytime", "Glad to help", "Sounds good, cheers", "Will do"]
    for me, you in itertools.cycle([("writer", "editor"), ("editor", "writer")]):
        args = {"recipient": you, "message": rng.choice(thanks)}
        yield call("message_agent", args, {"delivered": True, "id": token(rng)}, agent=me)


@stuck
def clicks_on_renumbered_elements(rng):
    for n in itertools.count(10, 7):
        page = f'- textbox "Card" [ref=e{n}]\n- alert: Card declined\n- button "Pay" [ref=e{n + 2}]'
        yield call("browser_snapshot", {}, page)
        yield call("browser_click", {"element": "Pay button", "ref": f"e{n + 2}"}, "Clicked")


@stuck
def slow_calls_that_time_out(rng):
    while True:
        yield call("bash", "npm test", "Timed out after 120000ms", status="error", wait=125)


@stuck
def a_fast_poll_of_a_dead_job(rng):
    for n in itertools.count():
        status = {"state": "running", "percent": 40, "elapsed_seconds": 6 * n}
        yield call("job_status", {"id": 7}, status, wait=6)


@stuck
def scrolling_at_the_end_of_a_page(rng):
    for n in itertools.count():
        yield call("scroll", {"direction": "down"}, listing(min(n, 3) * 20, 20))


@stuck
def repeats_with_no_output_sent(rng):
    for tool in itertools.cycle(["plan", "search", "summarise"]):
        yield call(tool, {"topic": "pricing"}, None)


@stuck
def new_calls_that_return_to_old_states(rng):
    for n, room in enumerate(itertools.cycle(["hall", "cellar", "attic"])):
        yield call("act", f"try door {n}", f"door {n} opens", state={"room": room})


@stuck
def receipts_with_serial_numbers(rng):
    for n in itertools.count(311):
        yield call("create_ticket", {"title": "Printer is down"}, f"Created OPS-{n}")


@stuck
def one_failure_with_numbers_of_no_known_kind(rng):
    for n in itertools.count():
        log = f"seed={rng.getrandbits(30)} on runner-{n}\nKeyError: 'tenant'\n1 failed"
        yield call("terminal", "pytest -x", log, status="error")


@stuck
def times_at_the_start_of_lines_within_json(rng):
    for n in itertools.count():
        yield call("exec", "make", {"stdout": f"make\n10:{n:02}:07 nothing was built"})


@stuck
def the_same_passages_from_a_tool_not_named_search(rng):
    for a, b in itertools.permutations(NAMES, 2):
        found = enumerate(rng.sample(SOURCE[:6], 6), 1)
        reply = "\n".join(f"[{n}] {text} ({rng.randrange(50, 90)}% match)" for n, text in found)
        yield call("ask_kb", {"question": f"is {a} like {b}"}, reply)


@stuck
def rereading_under_a_heading_that_names_the_range(rng):
    yield call("view", {"path": "app.py"}, listing(0, 150))
    while True:
        start = rng.randrange(100)
        shown = f"Lines {start + 1}-{start + 15} of 150\n{listing(start, 15)}"
        yield call("view", {"path": "app.py", "from": start}, shown)


@stuck
def rereading_within_json(rng):
    for start, end in [(0, 90), *((n, n + 20) for n in rng.sample(range(70), 60))]:
        window = {"start": start, "end": end}
        yield call("get_file", window, window | {"content": "\n".join(SOURCE[start:end])})


@stuck
def clicks_that_return_one_page_renumbered(rng):
    for n in itertools.count(10, 30):
        yield call("browser_click", {"ref": f"e{n - 9}"}, screen(n, "Card declined"))


@stuck
def printing_nothing_past_the_end_of_a_file(rng):
    for n in itertools.count(200, 50):
        yield call("bash", {"command": f"sed -n '{n},{n + 49}p' app.py"}, "")


@stuck
def one_answer_under_a_falling_rate_limit(rng):
    for n in range(4999, 0, -1):
        yield call("http", "/me", f"HTTP/2 200\nX-RateLimit-Remaining: {n}\n\nrole: viewer")


@stuck
def a_server_that_is_down_with_no_status(rng):
    for a, b in itertools.permutations(NAMES, 2):
        yield call("http", f"/{a}/{b}", rng.choice(["502 Bad Gateway", "Connection refused"]))


@stuck
def receipts_with_bare_numbers(rng):
    for n in itertools.count(88100):
        yield call("send_sms", {"text": "Deploy done"}, f"Message {n} sent.")
