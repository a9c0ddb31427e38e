import json

from tests.support.control import announce, decision
from tests.support.kafka import eventually


def test_it_prints_each_decision_once_and_ends_on_sigterm(spawn, connection):
    announce(connection, decision("old", id="1"))
    announce(connection, decision("would", id="9", shadow=True), shadow=True)
    everything = spawn("watch", "--from-beginning", "--json")
    shadow = spawn("watch", "--from-beginning", "--shadow")
    filtered = spawn("watch", "--agent", "cod*")
    eventually(lambda: "Watching" in filtered.err())
    announce(
        connection,
        decision("old", id="1", agent="writer"),
        decision("other", id="2", agent="writer"),
        decision("new", id="3", reason="[bold]\x1b[2Jtext"),
    )
    eventually(lambda: "new" in everything.out() and "new" in filtered.out() and shadow.out())

    assert [each.stop() for each in (everything, shadow, filtered)] == [0, 0, 0]
    assert [json.loads(line)["id"] for line in everything.out().splitlines()] == ["1", "2", "3"]
    assert filtered.out() == "STOP     new #15  exact_repeat  [bold] [2Jtext\n"
    assert "(shadow) would" in shadow.out()
