"""`run`, `resume` and `checkpoints` with real commands, real signals and no broker."""

import json
import signal
import subprocess

import psutil
import pytest

from loopwarden.client.runner import Bounds, Loop, Until
from tests.support.kafka import eventually
from tests.support.processes import COMMAND, environment

COUNT = ("sh", "-c", "read n; echo $((n + 1))")
# The third iteration hangs, with a child, until the file `go` exists.
HANGS_AT_THREE = (
    "sh",
    "-c",
    "read n; n=$((n + 1)); if [ $n = 3 ] && [ ! -e go ]; then sleep 600 & echo $$ $! > part; "
    "mv part pids; wait; fi; echo $n >> finished; echo $n",
)


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def start():
    started = []

    def run(*arguments):
        command = [*COMMAND, "run", "--state-dir", "state", *map(str, arguments)]
        started.append(subprocess.Popen(command, env=environment(), stdout=subprocess.DEVNULL))
        return started[-1]

    yield run
    for process in started:
        process.kill()
        process.wait()


def hung_processes(tmp_path):
    eventually((tmp_path / "pids").exists)
    return [psutil.Process(int(pid)) for pid in (tmp_path / "pids").read_text().split()]


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--", "true"], "no bound, no start"),
        (["--max-seconds", "nan", "--", "true"], "NaN"),
        (["--max-iterations", "1", "--", "no-such-agent"], "cannot run 'no-such-agent'"),
        (["--max-iterations", "1", "--until-metric", "good", "--", "true"], "score>=0.9"),
    ],
)
def test_wrong_usage_starts_nothing(cli, tmp_path, arguments, cause):
    done = cli("run", "--state-dir", "state", *arguments)
    assert (done.returncode, cause in done.stderr) == (2, True)
    assert not (tmp_path / "state").exists()


def test_every_part_of_the_contract_must_hold(cli, tmp_path):
    schema = {"properties": {"n": {"minimum": 2}}}
    (tmp_path / "schema.json").write_text(json.dumps(schema), "utf-8-sig")
    agent = 'n=$LOOPWARDEN_ITERATION; [ $n = 4 ] && touch made; echo "{\\"n\\": $n}"'
    done = cli(
        *("run", "--state-dir", "state", "--max-iterations", 9, "--json"),
        *("--until-schema", "schema.json", "--until-metric", "n>=3", "--until-file", "made"),
        *("--until-command", "grep 5", "--", "sh", "-c", agent),
    )
    *checkpoints, result = map(json.loads, done.stdout.splitlines())
    assert (done.returncode, result["status"], len(checkpoints)) == (0, "contract_met", 5)
    assert "made does not exist" in done.stderr and "`grep 5`: exit code 1" in done.stderr
    assert cli("resume", "state").returncode == 2


def test_stages_chain_and_resume_from_anywhere(cli, tmp_path):
    (tmp_path / "ten").write_text("10\n")
    first = cli("run", "--state-dir", "a", "--max-iterations", 2, "--input", "ten", "--", *COUNT)
    assert (first.returncode, first.stdout) == (3, "12\n")
    assert cli("resume", tmp_path / "a", "--max-iterations", 1, cwd="/").stdout == "13\n"
    second = cli("run", "--state-dir", "b", "--max-iterations", 1, "--input", "a", "--", *COUNT)
    assert second.stdout == "14\n"
    listed = map(json.loads, cli("checkpoints", "a", "--json").stdout.splitlines())
    assert [(c["input"], c["output"]) for c in listed][-1] == ("12\n", "13\n")


def test_any_bytes_are_handed_on_exactly_and_shown_as_text(cli):
    data = b"\x1b[31m[bold]\xff\x00\r\n" * 20_000
    arguments = ("run", "--state-dir", "state", "--max-iterations", 9, "--input", "-", "--", "cat")
    done = cli(*arguments, input=data, text=False)
    assert (done.returncode, done.stdout) == (4, data)
    table = cli("checkpoints", "state").stdout
    assert "[bold]" in table and "\x1b" not in table


def test_a_failed_iteration_is_recorded_and_its_word_is_not_taken():
    agent = ["sh", "-c", "echo '{\"score\": 1}'; [ $LOOPWARDEN_ITERATION = 2 ]"]
    assert Loop("state").run(agent, Bounds(max_iterations=3), Until(metrics="score>=1")).met
    assert [c.error for c in Loop("state").checkpoints()] == ["exit code 1", None]


def test_endless_output_fails_the_iteration():
    Loop("state").run(["yes"], Bounds(max_iterations=1))
    assert "over the limit" in Loop("state").checkpoints()[0].error


def test_a_background_process_neither_holds_up_nor_outlives_its_iteration():
    result = Loop("state").run(["sh", "-c", "sleep 600 & echo $!"], Bounds(max_iterations=1))
    pid = int(result.handoff)
    assert not psutil.pid_exists(pid) or is_gone(psutil.Process(pid))


def test_the_time_bound_ends_a_process_group_that_ignores_sigterm(start, tmp_path):
    deaf = "trap '' TERM; sleep 600 & echo $$ $! > part; mv part pids; wait"
    runner = start("--max-seconds", 2, "--", "sh", "-c", deaf)
    hung = hung_processes(tmp_path)
    assert runner.wait(60) == 3
    eventually(lambda: all(map(is_gone, hung)))


def test_the_time_bound_ends_a_hung_check_and_resume_repeats_only_the_check(tmp_path):
    until = Until(commands="[ -e go ] || sleep 600")
    assert Loop("state").run(COUNT, Bounds(max_seconds=2), until).strategy == "bound_time"
    (tmp_path / "go").touch()
    result = Loop("state").resume(bounds=Bounds(max_seconds=60))
    assert (result.met, result.iterations) == (True, 1)


@pytest.mark.parametrize(
    ("how", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9)]
)
def test_resume_after_a_signal_loses_and_repeats_nothing(start, tmp_path, how, code):
    runner = start("--max-iterations", 5, "--", *HANGS_AT_THREE)
    hung = hung_processes(tmp_path)
    runner.send_signal(how)
    assert runner.wait(60) == code
    eventually(lambda: all(map(is_gone, hung)))
    (tmp_path / "go").touch()
    assert Loop("state").resume().handoff == "5\n"
    assert (tmp_path / "finished").read_text().split() == list("12345")


def test_resume_ends_an_orphan_whose_wrapper_was_killed_too(start, cli, tmp_path):
    runner = start("--max-iterations", 4, "--", *HANGS_AT_THREE)
    hung = hung_processes(tmp_path)
    second = cli("resume", "state")
    assert (second.returncode, "another runner" in second.stderr) == (2, True)
    runner.send_signal(signal.SIGSTOP)
    hung[0].parent().kill()
    runner.kill()
    runner.wait()
    (tmp_path / "go").touch()
    assert Loop("state").resume().handoff == "4\n"
    assert all(map(is_gone, hung))


def test_an_iteration_that_finished_as_the_runner_died_is_not_repeated(start, tmp_path):
    agent = "touch began; until [ -e go ]; do sleep 0.05; done; echo once | tee -a finished"
    runner = start("--max-iterations", 1, "--", "sh", "-c", agent)
    eventually((tmp_path / "began").exists)
    [wrapper] = psutil.Process(runner.pid).children()
    runner.send_signal(signal.SIGSTOP)
    (tmp_path / "go").touch()
    eventually(lambda: is_gone(wrapper))
    runner.kill()
    runner.wait()
    assert Loop("state").checkpoints() == []
    assert Loop("state").resume().handoff == (tmp_path / "finished").read_text() == "once\n"
