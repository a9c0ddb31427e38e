"""The examples of docs/client.md, against a real worker."""

import subprocess
import sys

from loopwarden.schemas import SessionEnd, decode_event
from tests.support.docs import code_blocks, env_for, run_python
from tests.support.kafka import records


def test_every_example(connection, spawn, cli):
    spawn("worker")
    env = env_for(connection)
    sending, scrubbing, hearing, cancelling, killing = code_blocks("docs/client.md", "python")

    assert run_python(sending, env) == "Stats(sent=4, dropped=0, invalid=0, pending=0)\n"
    assert run_python(scrubbing, env).startswith("DB_PASSWORD=[redacted sha256:")
    advice, last = run_python(hearing, env).splitlines()
    assert advice.startswith("Tell the model: ") and last == "Stopped"
    assert run_python(cancelling, env) == "Cancelled: exact_repeat\n"
    command = [sys.executable, "-c", killing]
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as orchestrator:
        suggestion = orchestrator.stdout.readline().split("loopwarden ")[1]
        assert cli(*suggestion.split()).returncode == 0
        assert orchestrator.stdout.read() == "Ended with -15\n"

    events = [decode_event(r.value) for r in records(connection, connection.topics.events)]
    outcomes = sorted(event.outcome for event in events if type(event) is SessionEnd)
    assert outcomes == ["failure", "stopped", "stopped", "stopped"]
