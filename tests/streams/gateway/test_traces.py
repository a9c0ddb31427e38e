import json

import pytest
from google.rpc.status_pb2 import Status
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from tests.support.gateway import Gateway, next_decision
from tests.support.spans import export, server_span, tool_span, under

PROTOBUF = {"Content-Type": "application/x-protobuf"}


@pytest.mark.parametrize("compression", [Compression.NoCompression, Compression.Gzip])
def test_the_real_exporter_gets_a_loop_stopped(gateway, session, compression):
    exporter = OTLPSpanExporter(f"{gateway.url}/v1/traces", compression=compression, timeout=60)
    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(exporter))
    tracer = provider.get_tracer("agent")
    model = {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 100}
    tool = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.conversation.id": session,
        "gen_ai.tool.name": "search",
        "gen_ai.tool.call.arguments": '{"q": "x"}',
        "gen_ai.tool.call.result": "one page",
    }
    with gateway.stream(f"session_id={session}") as stream:
        with tracer.start_as_current_span("invoke_agent"):
            for _ in range(5):
                tracer.start_span("chat", attributes=model).end()
                tracer.start_span("execute_tool search", attributes=tool).end()
        provider.shutdown()
        assert [next_decision(stream)["action"] for _ in range(2)] == ["warn", "stop"]
    events = gateway.events(session)
    assert [turn.input_tokens for turn in events[::2]] == [100] * 5
    assert [(call.args, call.tokens) for call in events[1::2]] == [({"q": "x"}, None)] * 5


def test_a_json_export_that_is_sent_again_counts_once(gateway, session):
    request = export(tool_span(1, session=session, trace=session[-8:] * 4))
    for _ in range(2):
        reply = gateway.post("/v1/traces", request)
        assert (reply.status, reply.json) == (200, {})
    assert len(gateway.events(session)) == 1


def test_an_empty_request_succeeds_in_its_own_encoding(gateway):
    assert gateway.post("/v1/traces", {}).json == {}
    reply = gateway.post("/v1/traces", b"", PROTOBUF)
    assert (reply.status, reply.body) == (200, b"")
    assert reply.headers["Content-Type"] == PROTOBUF["Content-Type"]


def test_spans_without_arguments_are_taken_with_a_warning(gateway, session):
    reply = gateway.post("/v1/traces", export(tool_span(2, session=session, args=None)))
    assert list(reply.json["partialSuccess"]) == ["errorMessage"]
    assert "no arguments" in reply.json["partialSuccess"]["errorMessage"]
    assert len(gateway.events(session)) == 1


def test_an_unusable_span_is_rejected_and_the_rest_taken(gateway, session):
    reply = gateway.post(
        "/v1/traces", export(tool_span(3, session="x" * 600), tool_span(4, session))
    )
    assert (reply.status, reply.json["partialSuccess"]["rejectedSpans"]) == (200, "1")
    assert len(gateway.events(session)) == 1


def test_bad_data_gets_400_and_an_rpc_status(gateway):
    reply = gateway.post("/v1/traces", b"\x0a\xff\xff", PROTOBUF)
    assert reply.status == 400
    assert "not an OTLP trace export" in Status.FromString(reply.body).message
    for body in (b"{", b"[]", json.dumps({"resourceSpans": [{"scopeSpans": 7}]}).encode()):
        reply = gateway.post("/v1/traces", body)
        assert (reply.status, reply.json["code"]) == (400, 3)


def test_another_content_type_gets_415(gateway):
    assert gateway.post("/v1/traces", b"spans", {"Content-Type": "text/plain"}).status == 415


def test_an_mcp_servers_span_counts_only_if_no_client_span_comes(gateway, session):
    trace, alone = session[-8:] * 4, f"{session}-alone"
    exports = [
        server_span(2, session, trace=trace, **under(1)),
        server_span(4, alone, trace=trace, **under(3)),
        tool_span(1, session, trace=trace, **under(0)),
    ]
    assert [gateway.post("/v1/traces", export(each)).json for each in exports] == [{}] * 3
    gateway.wait_for_events(alone, 1)
    assert [call.args for call in gateway.events(session)] == [{"q": "x"}]


def test_a_gateway_that_is_ended_sends_the_spans_that_wait(gateway, session, spawn):
    second = Gateway(gateway.connection)
    process = spawn("gateway", "--port", second.port, "--prefix", gateway.connection.prefix)
    request = export(server_span(2, session, **under(1)))
    assert second.wait_until(200).post("/v1/traces", request).status == 200
    assert process.stop() == 0
    assert len(gateway.events(session)) == 1
