import gzip
import json
import zlib

import pytest

from tests.support.gateway import next_decision


def calls(session, count=2):
    return [{"session_id": session, "seq": n, "tool": "ls", "args": "."} for n in range(count)]


def lines(events, end="\n"):
    return "".join(json.dumps(event) + end for event in events).encode()


@pytest.mark.parametrize(
    ("write", "count"),
    [
        (lambda events: json.dumps(events[0], indent=2).encode(), 1),
        (lambda events: json.dumps(events, indent=2).encode(), 2),
        (lines, 2),
        (lambda events: b"\xef\xbb\xbf" + lines(events, "\r\n\r\n"), 2),
    ],
    ids=["object", "array", "lines", "lines from Windows"],
)
def test_kafka_has_what_was_acknowledged(gateway, session, write, count):
    reply = gateway.post("/v1/events", write(calls(session)))
    assert (reply.status, reply.json) == (200, {"accepted": count})
    assert [event.seq for event in gateway.events(session)] == list(range(count))


def test_a_decimal_point_and_milliseconds_reach_kafka_in_the_usual_form(gateway, session):
    call = {"session_id": session, "tool": "ls", "seq": 3.0, "ts": 1_800_000_000_500}
    assert gateway.post("/v1/events", lines([call])).status == 200
    assert [(event.seq, event.ts) for event in gateway.events(session)] == [(3, 1_800_000_000.5)]


def test_a_large_gzipped_batch_keeps_its_order(gateway, session):
    events = [{"session_id": session, "seq": n, "tool": "get", "args": n} for n in range(6000)]
    reply = gateway.post("/v1/events", gzip.compress(lines(events)), {"Content-Encoding": "gzip"})
    assert reply.json == {"accepted": 6000}
    assert [event.seq for event in gateway.events(session)] == list(range(6000))


def test_one_invalid_event_refuses_the_batch_and_is_named(gateway, session):
    reply = gateway.post("/v1/events", lines([*calls(session), {"session_id": session}]))
    assert reply.status == 400
    assert "line 3" in reply.json["error"] and "`tool`" in reply.json["error"]
    assert [each["index"] for each in reply.json["invalid"]] == [2]
    assert gateway.events(session) == []


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "the body is empty"),
        (b'[\n{"session_id": "s",\n"tool": }]', "line 3, column 9"),
        (b'{"session_id": "s", "tool": "t"}\n{"session_id"', "line 2: not valid JSON"),
        (b"7", "expected a JSON object"),
        (b"\xff\xfe\x00", "not valid JSON"),
        (b"[" * 100_000, "not valid JSON"),
        (b'{"session_id": "s", "tool": "t", "args": %s}' % (b"[" * 300 + b"]" * 300), "250 levels"),
        (b'{"session_id": "s", "tool": "t", "v": 2}', "$.v"),
        (b'{"session_id": "*", "type": "hold", "kind": "pause"}', "only Loopwarden itself"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_gets_400_with_its_cause(gateway, body, cause):
    reply = gateway.post("/v1/events", body)
    assert reply.status == 400
    assert cause in reply.json["error"]


@pytest.mark.parametrize("path", ["/v1/events", "/v1/traces", "/v1/hooks/codex"])
@pytest.mark.parametrize(
    ("encoding", "compress"),
    [("identity", bytes), ("gzip", gzip.compress), ("deflate", zlib.compress)],
)
def test_the_cap_counts_after_decompression(gateway, path, encoding, compress):
    reply = gateway.post(path, compress(b" " * 3 * 2**20), {"Content-Encoding": encoding})
    assert reply.status == 413
    assert b"2 MiB" in reply.body


def test_a_body_that_is_not_the_gzip_it_claims_gets_400(gateway, session):
    assert gateway.post("/v1/events", calls(session), {"Content-Encoding": "gzip"}).status == 400


@pytest.mark.parametrize("encoding", [gzip, zlib])
def test_a_compressed_body_that_is_cut_short_is_not_acknowledged(gateway, session, encoding):
    headers = {"Content-Encoding": "gzip" if encoding is gzip else "deflate"}
    reply = gateway.post("/v1/events", encoding.compress(lines(calls(session)))[:-4], headers)
    assert reply.status == 400 and "damaged" in reply.json["error"]


def test_an_unknown_encoding_gets_415(gateway):
    assert gateway.post("/v1/events", b"?", {"Content-Encoding": "lzma"}).status == 415


def test_secrets_and_oversize_outputs_do_not_reach_kafka(gateway, session):
    call = {"tool": "db", "args": {"password": "hunter2"}, "output": "a line\n" * 100_000}
    gateway.post("/v1/events", {"session_id": session} | call)
    (event,) = gateway.events(session)
    assert event.args["password"].startswith("[redacted")
    assert len(event.output) < 33_000


def test_half_an_emoji_does_not_lose_the_event(gateway, session):
    reply = gateway.post("/v1/events", {"session_id": session, "tool": "t", "output": "cut \ud83d"})
    assert reply.json == {"accepted": 1}


def test_another_sites_page_cannot_post(gateway, session):
    assert gateway.post("/v1/events", calls(session), {"Origin": "http://a.test"}).status == 403


def test_decisions_stream_live_and_only_those_asked_for(gateway, session):
    with gateway.stream(f"session_id={session}") as stream:
        assert next(stream) == {"event": "ready"}
        gateway.post("/v1/events", calls(f"not-{session}", 5) + calls(session, 5))
        warning, stop = next(stream), next(stream)
    assert [m["data"]["action"] for m in (warning, stop)] == ["warn", "stop"]
    assert (stop["id"], stop["data"]["session_id"]) == (stop["data"]["id"], session)

    with gateway.stream(f"session_id={session}") as late:
        assert [next(late), next(late)] == [
            {"event": "standing", "data": stop["data"]},
            {"event": "ready"},
        ]
    with gateway.stream(f"session_id={session}", {"Last-Event-ID": warning["id"]}) as resumed:
        assert [next(resumed), next(resumed)] == [stop, {"event": "ready"}]


def test_only_an_operators_stop_stands_after_its_kill_is_confirmed(gateway, session):
    pardoned, looping, stopped = (f"{session}-{letter}" for letter in "abc")
    with gateway.stream(f"agent={session}") as stream:
        next(stream)
        stops = [{"type": "stop", "session_id": s} for s in (pardoned, stopped)]
        events = [*stops, *calls(looping, 5), {"type": "pardon", "session_id": pardoned}]
        gateway.post("/v1/events", [event | {"agent": session} for event in events])
        assert sorted(next_decision(stream)["action"] for _ in range(5)) == [
            *("continue", "stop", "stop", "stop", "warn")
        ]
    gateway.post(
        "/v1/events", [{"type": "session_end", "session_id": s} for s in (looping, stopped)]
    )
    with gateway.stream(f"agent={session}") as late:
        assert [next(late)["data"]["session_id"], next(late)] == [stopped, {"event": "ready"}]
