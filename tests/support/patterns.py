"""Calls written briefly, for tests of the patterns."""

from loopwarden.detectors.patterns import PatternTracker
from loopwarden.schemas import ToolCall


def call(tool, args=None, output="", status=None):
    return {"tool": tool, "args": args, "output": output, "status": status}


def sh(command, output="", status=None):
    return call("bash", {"command": command}, output, status)


def edit(path="app.py", size=40, **result):
    return call("edit", {"path": path, "new": "x" * size}, **{"output": "Edited"} | result)


def look(count=1):
    return [sh("ls") for _ in range(count)]


def events(calls, session_id="s", **fields):
    return [ToolCall(session_id=session_id, seq=n, **each | fields) for n, each in enumerate(calls)]


def instances(calls, tracker=None):
    tracker = tracker or PatternTracker()
    return [found for event in events(calls) for found in tracker.observe(event, event.seq)]


def found(pattern, *calls):
    """The seqs and the success of each instance of one pattern."""
    return [(each.seqs, each.success) for each in instances(calls) if each.pattern == pattern]
