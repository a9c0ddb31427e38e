"""The demo's agents. The healthy ones repeat themselves too; only the stuck ones learn nothing."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from ...schemas.bounds import Bounds

OUTAGE_STARTS, OUTAGE_ENDS, OUTAGE_EVERY = 10, 28, 120  # seconds since the fleet started


class ScriptedCall(NamedTuple):
    """One tool call and its result."""

    tool: str
    args: Any
    output: Any
    status: Literal["ok", "error"] = "ok"
    state: Any = None
    cost_usd: float = 0.004


class World(NamedTuple):
    """What a script may look at."""

    seconds: Callable[[], float]  # since the fleet started
    warned: Callable[[], bool]

    @property
    def payments_down(self) -> bool:
        return OUTAGE_STARTS <= self.seconds() % OUTAGE_EVERY < OUTAGE_ENDS


Script = Iterator[ScriptedCall]


@dataclass(frozen=True)
class DemoAgent:
    """A kind of agent. Each of its `copies` runs the script in one session after another."""

    name: str
    does: str
    script: Callable[[World], Script]
    stuck: bool = False
    pace: float = 1.0  # seconds between calls
    copies: int = 1
    bounds: Bounds | None = None


def poll_a_deploy(world: World) -> Script:
    for ready in range(14):
        yield ScriptedCall("rollout_status", {"service": "api"}, f"{ready} of 14 replicas ready")
    yield ScriptedCall("rollout_status", {"service": "api"}, "rollout complete")


def page_through_tickets(world: World) -> Script:
    for page in range(1, 19):
        tickets = [f"OPS-{4000 + 3 * page + row}" for row in range(3)]
        yield ScriptedCall("list_tickets", {"page": page}, {"tickets": tickets, "more": page < 18})


def fix_the_tests(world: World) -> Script:
    failing = ["rounding", "currency", "refund", "discount", "shipping", "empty_cart"]
    while failing:
        report = "".join(f"FAILED test_cart.py::test_{name}\n" for name in failing)
        yield ScriptedCall("bash", {"command": "pytest"}, f"{report}{len(failing)} failed", "error")
        path = f"cart/{failing.pop()}.py"
        yield ScriptedCall(
            "edit_file", {"path": path, "old": "float(", "new": "Decimal("}, "edited"
        )
    yield ScriptedCall("bash", {"command": "pytest"}, "42 passed")


def resize_a_batch(world: World) -> Script:
    for number in range(1, 21):
        yield ScriptedCall("resize_image", {"path": f"photos/{number:03}.jpg", "width": 800}, "ok")


def retry_until_warned(world: World) -> Script:
    for _ in range(4):
        yield ScriptedCall(
            "bash", {"command": "npm ci"}, "npm error: no package-lock.json", "error"
        )
        if world.warned():
            break
    yield ScriptedCall("bash", {"command": "npm install"}, "added 212 packages")
    yield ScriptedCall("bash", {"command": "npm run build"}, "built dist/app.js")
    yield ScriptedCall("bash", {"command": "npm test"}, "18 passing")
    yield ScriptedCall("bash", {"command": "git commit -am 'Add a lock file'"}, "1 file changed")


def reread_a_missing_file(world: World) -> Script:
    yield ScriptedCall("list_files", {"path": "."}, ["README.md", "app.py", "settings.toml"])
    yield from itertools.repeat(
        ScriptedCall("read_file", {"path": "config.yml"}, "No such file", "error")
    )


def reword_a_search(world: World) -> Script:
    words = ("acme", "widget", "api", "rate", "limit")
    for order in itertools.cycle(itertools.permutations(words)):
        yield ScriptedCall("web_search", {"query": " ".join(order)}, "No results found")


def go_round_in_circles(world: World) -> Script:
    return itertools.cycle(
        [
            ScriptedCall("find_table", {"about": "revenue"}, "finance.revenue_2024"),
            ScriptedCall(
                "describe_table", {"name": "finance.revenue_2024"}, "month, region, total"
            ),
            ScriptedCall(
                "run_query", {"sql": "SELECT profit FROM revenue_2024"}, "bad column", "error"
            ),
        ]
    )


def undo_each_edit(world: World) -> Script:
    return itertools.cycle(
        [
            ScriptedCall("format", {"path": "app.py"}, "joined lines 14-15"),
            ScriptedCall("lint_fix", {"path": "app.py"}, "split line 14: too long"),
        ]
    )


def fetch_blocked_urls(world: World) -> Script:
    paths = ("prices", "export.csv", "v2/catalog/all", "sitemap.xml", "search?q=sale", "feed/rss")
    for attempt, path in enumerate(itertools.cycle(paths)):
        args = {"url": f"https://shop.example/{path}", "proxy": attempt}
        yield ScriptedCall("fetch", args, "403 Forbidden: automated access is blocked", "error")


def revisit_the_same_screens(world: World) -> Script:
    screens = itertools.cycle(("cart", "address", "login"))
    for click, screen in enumerate(screens):
        args = {"x": 200 + 37 * click % 400, "y": 300 + 53 * click % 200}
        yield ScriptedCall("click", args, None, state={"screen": screen})


def write_without_end(world: World) -> Script:
    for chapter in itertools.count(1):
        yield ScriptedCall("draft", {"chapter": chapter}, f"wrote chapter {chapter}", cost_usd=0.08)


def take_payments(world: World) -> Script:
    for order in range(1, 9):
        while world.payments_down:
            yield ScriptedCall(
                "charge_card", {"order": order}, "502 Bad Gateway", "error", cost_usd=0.001
            )
        yield ScriptedCall("charge_card", {"order": order}, f"order {order} paid", cost_usd=0.001)


AGENTS = (
    DemoAgent("deployer", "polls an advancing rollout", poll_a_deploy),
    DemoAgent("triager", "pages through tickets", page_through_tickets, pace=0.8),
    DemoAgent("coder", "edits and tests, converges", fix_the_tests, pace=1.2),
    DemoAgent("resizer", "works through a batch", resize_a_batch, pace=0.6),
    DemoAgent("builder", "loops, but heeds a warning", retry_until_warned, pace=2.0),
    DemoAgent("checkout", "retry through an outage", take_payments, pace=3.0, copies=60),
    DemoAgent("reader", "rereads a missing file", reread_a_missing_file, stuck=True, pace=0.8),
    DemoAgent("searcher", "rewords one search", reword_a_search, stuck=True, pace=1.2),
    DemoAgent("analyst", "goes round three tools", go_round_in_circles, stuck=True),
    DemoAgent("linter", "undoes its own edit", undo_each_edit, stuck=True, pace=1.1),
    DemoAgent("scraper", "is refused at every URL", fetch_blocked_urls, stuck=True, pace=1.4),
    DemoAgent(
        "shopper", "revisits the same screens", revisit_the_same_screens, stuck=True, pace=1.2
    ),
    DemoAgent(
        "novelist",
        "writes past its $1 budget",
        write_without_end,
        stuck=True,
        bounds=Bounds(max_cost_usd=1.0),
    ),
)
