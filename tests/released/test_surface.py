"""Programs and scripts that work with a release keep working: names may be added, but not changed.

python.txt and commands.txt list what has been released.
"""

import ast
import json
import re
import sys
from importlib import import_module
from pathlib import PurePath

import pytest
from confluent_kafka.admin import AdminClient

from loopwarden.client import Connection, Emitter
from loopwarden.schemas import Policy, load_policy
from tests.released import surface
from tests.released.services import Service, Topics, wait_for
from tests.support.data import ROOT

PYTHON = surface.read_listing("python.txt")
COMMANDS = surface.read_listing("commands.txt")

# Each route, with the status that it gives to a request with no query and a body that is not JSON.
ROUTES = {
    "worker": {"GET /healthz": 200, "GET /readyz": 200, "GET /metrics": 200},
    "gateway": {
        "GET /healthz": 200,
        "GET /v1/decisions": 200,
        "POST /v1/events": 400,
        "POST /v1/traces": 400,
        "POST /v1/hooks/claude-code": 400,
        "POST /v1/hooks/codex": 400,
        "POST /v1/hooks/gemini": 400,
    },
    "fleet": {
        "GET /": 200,
        "GET /healthz": 200,
        "GET /readyz": 200,
        "GET /api/overview": 200,
        "GET /api/minutes": 200,
        "GET /api/search": 200,
        "GET /api/session?id=run-7": 200,
        "POST /api/stop": 400,
        "POST /api/pardon": 400,
        "POST /api/enforcement": 400,
    },
}
TOPICS = {
    *("events", "control", "shadow", "dead-letter", "totals"),
    *("worker-sessions-changelog", "fleet-minutes-changelog"),
}
GROUPS = {"worker", "fleet"}
# Each follows `loopwarden_`, and has these labels.
METRICS = {
    "checkpoint_seconds": [],
    "checkpoints_total": [],
    "dead_letters_total": [],
    "decisions_total": ["action", "shadow", "strategy"],
    "events_total": [],
    "lag": ["partition"],
    "latency_seconds_bucket": ["le"],
    "latency_seconds_count": [],
    "latency_seconds_sum": [],
    "longest_pause_seconds": [],
    "policy": ["hash"],
    "policy_damaged": [],
    "ready": [],
    "rebalances_total": [],
    "recovery_seconds": [],
    "republished_total": [],
    "sessions": [],
    "ticks_total": [],
}
TYPESCRIPT = {
    ".": {
        *("Emitter", "EmitterOptions", "Session", "Stats", "ScrubOptions"),
        *("Subscriber", "SubscriberOptions", "Decision", "halts", "isKill"),
        *("Bounds", "Checkpoint", "Event", "Labels", "Outcome", "Start", "ToolCall"),
    },
    "./ai": {"Supervisor", "WatchOptions"},
}


def parameters(text):
    """The positional parameters, the keyword-only ones, and whether it has *args and **kwargs."""
    args = ast.parse(f"def f{text}: ...").body[0].args
    names = [f"{each.arg}/" for each in args.posonlyargs] + [each.arg for each in args.args]
    defaults = [None] * (len(names) - len(args.defaults)) + [*map(ast.unparse, args.defaults)]
    keywords = {
        each.arg: default and ast.unparse(default)
        for each, default in zip(args.kwonlyargs, args.kw_defaults, strict=True)
    }
    return dict(zip(names, defaults, strict=True)), keywords, bool(args.vararg), bool(args.kwarg)


def accepts_the_same_calls(released, present):
    positional, keywords, varargs, kwargs = parameters(released)
    positional_now, keywords_now, varargs_now, kwargs_now = parameters(present)
    before, now = positional | keywords, positional_now | keywords_now
    return (
        [*positional_now][: len(positional)] == [*positional]
        and all(name in now and default in (None, now[name]) for name, default in before.items())
        and all(default for name, default in now.items() if name not in before)
        and (not varargs or (varargs_now and len(positional_now) == len(positional)))
        and (not kwargs or kwargs_now)
    )


def is_kept(released, present):
    """Whether one of the `present` lines offers all that the `released` line did."""
    if not released.endswith(")"):
        return released in present
    name = released[: released.index("(")]
    candidates = (line.removeprefix(name) for line in present if line.startswith(f"{name}("))
    return any(accepts_the_same_calls(released.removeprefix(name), each) for each in candidates)


@pytest.mark.parametrize(
    ("present", "kept"),
    [
        (".f(a, b=1, *, c=None)", True),
        (".f(a, b=1, d=2, *, e=3, c=None)", True),
        (".f(a=0, b=1, *, c=None)", True),
        (".g(a, b=1, *, c=None)", False),
        ("async .f(a, b=1, *, c=None)", False),
        (".f(a, b=1)", False),
        (".f(z, b=1, *, c=None)", False),
        (".f(a, d=2, b=1, *, c=None)", False),
        (".f(a, *, b=1, c=None)", False),
        (".f(a, /, b=1, *, c=None)", False),
        (".f(a, b=2, *, c=None)", False),
        (".f(a, b, *, c=None)", False),
        (".f(a, b=1, *, c=None, d)", False),
    ],
)
def test_the_comparison_allows_only_additions(present, kept):
    assert is_kept(".f(a, b=1, *, c=None)", [present]) == kept


@pytest.mark.parametrize("path", PYTHON)
def test_a_python_name_is_kept(path):
    thing, name = surface.find(path), path.rpartition(".")[2]
    present = surface.describe(thing)
    for package in surface.PACKAGES:
        module = import_module(package)
        if name in module.__all__ and getattr(module, name) is thing:
            present.append(f"exported by {package}")
    assert [line for line in PYTHON[path] if not is_kept(line, present)] == []


def test_an_emitters_stats_keep_their_fields(connection):
    with Emitter(connection) as emitter:
        assert emitter.stats._fields[:4] == ("sent", "dropped", "invalid", "pending")


def traits(lines):
    return {name: set(rest) for name, *rest in map(str.split, lines)}


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_keeps_its_flags_arguments_and_variables(command):
    released, present = traits(COMMANDS[command]), traits(surface.commands()[command])
    for name, was in released.items():
        assert name in present
        assert was - {"required"} <= present[name], name
    for name, now in present.items():
        assert "required" not in now or "required" in released.get(name, ()), name


def test_the_client_reads_its_variables(monkeypatch):
    values = {
        "broker": "127.0.0.1:1",
        "prefix": "team",
        "tls": True,
        "tls_ca": "ca.pem",
        "tls_cert": "cert.pem",
        "tls_key": "key.pem",
        "sasl_mechanism": "SCRAM-SHA-256",
        "sasl_username": "warden",
        "sasl_password": "example",
    }
    for name, value in values.items():
        monkeypatch.setenv(f"LOOPWARDEN_{name.upper()}", str(value))
    assert Connection.from_env() == Connection(**values)


def test_a_looped_command_is_given_its_variables(cli, tmp_path):
    seen, state = tmp_path / "seen.json", tmp_path / "state"
    names = ["LOOPWARDEN_ITERATION", "LOOPWARDEN_SESSION_ID", "LOOPWARDEN_STATE_DIR"]
    code = f"import json, os; json.dump([*map(os.getenv, {names})], open({str(seen)!r}, 'w'))"
    options = ("--state-dir", state, "--max-iterations", 1, "--session-id", "run-7")
    cli("run", *options, "--", sys.executable, "-c", code)
    assert json.loads(seen.read_text()) == ["1", "run-7", str(state)]


def test_the_presets_keep_their_hashes():
    """Every decision carries one, and users compare them."""
    hashes = {name: load_policy(name).hash for name in ("default", "eager", "cautious")}
    assert hashes == {
        "default": "aaf3f0d8a6d3",
        "eager": "995a60c75a6b",
        "cautious": "1aa4f9067102",
    }
    assert Policy().hash == load_policy().hash == hashes["default"]


@pytest.mark.parametrize("entry", TYPESCRIPT)
def test_the_typescript_package_keeps_its_exports(entry):
    package = ROOT / "client" / "js"
    built = json.loads((package / "package.json").read_text())["exports"][entry]["default"]
    source = (package / "src" / PurePath(built).with_suffix(".ts").name).read_text()
    names = set(re.findall(r"^export (?:class|interface|function|const|type) (\w+)", source, re.M))
    for listed in re.findall(r"^export (?:type )?\{(.*?)\}", source, re.M | re.S):
        names |= set(re.findall(r"(\w+)\s*(?:,|$)", listed))
    assert TYPESCRIPT[entry] - names == set()


def test_the_services_keep_their_routes_topics_groups_and_metrics(spawn, connection):
    services = {command: Service(spawn, command) for command in ROUTES}
    for service in services.values():
        service.wait_until_ready()
    stop = json.dumps({"type": "stop", "session_id": "run-7"})
    assert services["gateway"].request("POST", "/v1/events", stop)[0] < 300
    assert wait_for(lambda: services["fleet"].get("/api/search?q=run-7")["count"])

    def status(command, route):
        method, path = route.split()
        return services[command].request(method, path, "{" if method == "POST" else None)[0]

    assert {c: {route: status(c, route) for route in ROUTES[c]} for c in ROUTES} == ROUTES

    metrics = {sample.name: sorted(sample.labels) for sample in services["worker"].samples()}
    assert {name: metrics.get(f"loopwarden_{name}") for name in METRICS} == METRICS

    with Topics(connection) as topics:
        assert TOPICS - set(topics.names()) == set()
        admin = AdminClient(topics.settings)
        groups = {each.group_id for each in admin.list_consumer_groups().result(30).valid}
        assert {topics.prefix + name for name in GROUPS} - groups == set()
