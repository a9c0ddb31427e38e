import pickle
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest

from loopwarden.client import AgentStopped, Supervisor
from loopwarden.client.adapters import runs
from loopwarden.schemas import InvalidPolicy, Policy


def calls_until_stopped(supervisor, args="owls", output="No results"):
    with supervisor.start() as run:
        for made in range(40):
            try:
                run.check()
            except AgentStopped:
                return made
            run.record("search", args, output)
    return None


def test_a_policy_may_be_a_file_or_a_preset(tmp_path):
    path = tmp_path / "policy.toml"
    path.write_text("[agents.poller.tools.search]\nexempt = true\n")
    assert calls_until_stopped(Supervisor(path, agent="poller")) is None
    assert calls_until_stopped(Supervisor(path)) == 5
    assert calls_until_stopped(Supervisor("cautious")) > 5
    with pytest.raises(InvalidPolicy, match=r"missing\.toml"):
        Supervisor("missing.toml")


@dataclass
class Query:
    words: set


@pytest.mark.parametrize(
    "value",
    [Query({"a", "b"}), b"\xff", "\ud800", 2**80, ValueError("no"), "word " * 2**15],
    ids=lambda value: type(value).__name__,
)
def test_any_value_can_be_compared(value):
    assert calls_until_stopped(Supervisor(), value, value) == 5


def test_it_says_once_that_it_applies_no_budget(caplog):
    supervisor = Supervisor(Policy({"budgets": {"all": {"max_cost_usd": 1, "per": "day"}}}))
    for _ in range(2):
        with supervisor.start() as run:
            run.model_turn("Done", cost_usd=5)
            assert run.check() is None
    assert caplog.text.count("applies no budget across sessions") == 1


def test_a_secret_is_not_quoted():
    heard = []
    calls_until_stopped(Supervisor(on_decision=heard.append), "postgres://app:hunter2@db/shop")
    assert "postgres" in heard[0].reason and "hunter2" not in str(heard)


def test_a_listener_that_fails_neither_breaks_the_agent_nor_saves_it(caplog):
    assert calls_until_stopped(Supervisor(on_decision=lambda decision: 1 / 0)) == 5
    assert "ZeroDivisionError" in caplog.text


def test_a_stop_outlasts_its_escalation_and_survives_pickling():
    run = Supervisor().start("job-1")
    for _ in range(9):
        run.record("search", "owls", "No results")
    for _ in range(2):
        with pytest.raises(AgentStopped, match="Exact repeat") as stop:
            run.check()
    assert pickle.loads(pickle.dumps(stop.value)).decision.session_id == "job-1"


def test_threads_share_a_supervisor():
    supervisor = Supervisor()
    with ThreadPoolExecutor(8) as threads:
        assert set(threads.map(calls_until_stopped, [supervisor] * 64)) == {5}


def test_nothing_is_kept_of_runs_that_ended():
    def work(count):
        for _ in range(count):
            with supervisor.start() as run:
                run.record("search", "owls", "No results")

    supervisor = Supervisor()
    work(10)
    tracemalloc.start()
    work(500)
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept < 500 * 100


def test_a_run_that_never_ended_is_forgotten_when_idle(monkeypatch):
    supervisor = Supervisor()
    abandoned = supervisor.start("job-1")
    assert supervisor.run("job-1") is abandoned
    monkeypatch.setattr(runs.time, "time", lambda: abandoned.started_at + 7 * 3600)
    assert supervisor.run("job-1") is not abandoned


def test_a_supervisor_imports_no_framework_and_no_kafka_client():
    code = "import sys, loopwarden.client.adapters; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"faust", "aiokafka", "langchain", "agents", "pydantic_ai"}.isdisjoint(loaded)
