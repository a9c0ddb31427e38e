"""Real frameworks and instrumentations, exporting to a real gateway. See traced/programs.py."""

import importlib.util
import os
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from loopwarden.schemas import ModelTurn, ToolCall, decode_event
from tests.support.docs import ROOT
from tests.support.gateway import next_decision, unique
from tests.support.kafka import eventually, records
from tests.support.spans import actions, export, server_span, under

HERE = Path(__file__).parent
MODULES = {
    "openinference": "openinference.instrumentation.langchain",
    "openllmetry": "opentelemetry.instrumentation.langchain",
}
either_instrumentation = pytest.mark.parametrize("instrumentation", MODULES)


class Traced:
    """Runs a program, and looks at what came of its two conversations."""

    def __init__(self, gateway, processor):
        self.gateway, self.processor, self.session = gateway, processor, unique("run")
        self._before = {(each.partition, each.offset) for each in self._records()}

    def python(self, program, *modules, **env):
        for module in modules:
            try:
                is_there = importlib.util.find_spec(module)
            except ModuleNotFoundError:
                is_there = False
            if not is_there:
                pytest.skip(f"{module} is not installed; see requirements-spans.txt")
        self.run([sys.executable, "-m", "tests.integrations.traced.programs", program], **env)

    def langchain(self, instrumentation, program="langchain", *modules, **env):
        env = {"INSTRUMENTATION": instrumentation, "AGENT_NAME": "finder"} | env
        self.python(program, MODULES[instrumentation], *modules, **env)

    def run(self, command, **env):
        env |= {"PATH": os.environ["PATH"], "SPAN_PROCESSOR": self.processor}
        env |= {"OTEL_EXPORTER_OTLP_ENDPOINT": self.gateway.url, "OTEL_SERVICE_NAME": "shop"}
        options = {"cwd": ROOT, "env": env, "capture_output": True, "text": True, "timeout": 240}
        done = subprocess.run([*command, self.session], **options)
        assert done.returncode == 0, done.stderr

    def events(self, kind):
        """Of every session, so that a call counted in a wrong one is seen too."""
        new = (
            each for each in self._records() if (each.partition, each.offset) not in self._before
        )
        return [event for each in new if type(event := decode_event(each.value)) is kind]

    def outlast_waiting_spans(self):
        """Once a span that began to wait later is through, so are the program's."""
        name = unique("later")
        later = export(server_span(1, name, trace=name[-8:] * 4, **under(0)))
        self.gateway.post("/v1/traces", later)
        self.gateway.wait_for_events(name, 1)

    def calls(self):
        return [call for call in self.events(ToolCall) if not call.session_id.startswith("later")]

    def check(self, agents=("finder",), turns=14 + 9):
        """The chat is left alone, the loop is stopped, and each call and turn counts once."""
        chat, loop = f"{self.session}-chat", f"{self.session}-loop"
        eventually(lambda: len(self.calls()) >= 15)
        assert sorted(call.session_id for call in self.calls()) == [chat] * 7 + [loop] * 8
        assert actions(self.gateway.events(chat)) == []
        with self.gateway.stream(f"session_id={loop}") as stream:
            while (decision := next_decision(stream))["action"] == "warn":
                pass
        assert decision["strategy"] == "exact_repeat"
        assert {call.agent for call in self.calls()} <= set(agents)
        assert [turn.total_tokens for turn in self.events(ModelTurn)] == [42_000] * turns

    def _records(self):
        return records(self.gateway.connection, self.gateway.connection.topics.events)


@pytest.fixture(params=["simple", "batch"])
def traced(gateway, request):
    return Traced(gateway, request.param)


@either_instrumentation
def test_langchain(traced, instrumentation):
    traced.langchain(instrumentation)
    traced.check()


@either_instrumentation
def test_langchain_with_no_model_spans(traced, instrumentation):
    traced.langchain(instrumentation, LEAVE_OUT="ChatModel")
    traced.check(turns=0)


@either_instrumentation
def test_langchain_with_no_tool_spans(traced, instrumentation):
    traced.langchain(instrumentation, LEAVE_OUT="search")
    traced.check()
    assert {call.output for call in traced.calls()} == {"No results"}


def test_langchain_with_the_models_messages_hidden(traced):
    hidden = {f"OPENINFERENCE_HIDE_{side}_MESSAGES": "true" for side in ("INPUT", "OUTPUT")}
    traced.langchain("openinference", **hidden)
    traced.check()


def test_an_unnamed_graph_has_the_name_of_its_service(traced):
    traced.python("langgraph", MODULES["openllmetry"], INSTRUMENTATION="openllmetry")
    traced.check(agents=["shop"])


@either_instrumentation
def test_a_named_graph(traced, instrumentation):
    traced.langchain(instrumentation, "langgraph")
    traced.check(agents=["finder", "shop"] if instrumentation == "openinference" else ["finder"])
    assert traced.gateway.events(f"{traced.session}-chat")[-1].agent == "finder"


@either_instrumentation
def test_langchains_subagents_are_child_sessions(traced, instrumentation):
    traced.langchain(instrumentation, "langchain_with_subagents")
    chat, loop = f"{traced.session}-chat", f"{traced.session}-loop"
    eventually(lambda: len(traced.calls()) >= 23)
    made = Counter((call.parent_session_id, call.session_id) for call in traced.calls())
    assert sorted((str(parent), count) for (parent, _), count in made.items()) == [
        *[("None", 1), ("None", 7)],
        *[(chat, 1)] * 7,
        (loop, 8),
    ]


def test_pydantic_ai_gives_its_own_cost_once(traced):
    traced.python("pydantic")
    traced.check()
    assert [turn.cost_usd for turn in traced.events(ModelTurn)] == [pytest.approx(0.1)] * 23


@pytest.mark.parametrize("of_server", ["simple", "batch"])
def test_pydantic_ai_with_an_mcp_server(traced, of_server):
    traced.python("pydantic_with_mcp", "mcp", "fastmcp", SERVER_SPAN_PROCESSOR=of_server)
    traced.outlast_waiting_spans()
    traced.check()


@either_instrumentation
def test_langchain_with_an_mcp_server(traced, instrumentation):
    env = {"SERVER_SPAN_PROCESSOR": "simple", "LEAVE_OUT": "ChatModel"}
    traced.langchain(instrumentation, "langchain_with_mcp", "mcp", **env)
    traced.outlast_waiting_spans()
    traced.check(turns=0)


def test_an_mcp_server_whose_client_has_no_tool_spans(traced):
    traced.python("mcp_alone", "mcp")
    traced.outlast_waiting_spans()
    assert [(call.agent, call.tool) for call in traced.calls()] == [("archive", "search")] * 8


@pytest.mark.parametrize(
    "env",
    [
        {"OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "SPAN_ONLY"},
        {"ADK_TELEMETRY_SCHEMA_VERSION_OPT_IN": "1"},
    ],
    ids=["current", "legacy"],
)
def test_google_adk(traced, env):
    traced.python("adk", "google.adk", **env)
    traced.check()


@pytest.mark.parametrize("named_by", ["enrichSpan", "runtimeContext"])
def test_ai_sdk(traced, named_by):
    if not (shutil.which("node") and (HERE / "node_modules" / "@ai-sdk" / "otel").exists()):
        pytest.skip("needs Node.js, and `npm install` in tests/integrations")
    traced.run(["node", HERE / "traced" / "ai_sdk.mjs"], NAMED_BY=named_by)
    traced.check(agents=["finder"] if named_by == "enrichSpan" else ["finder", "shop"])
