"""The examples of the gateway's pages, with only the address changed."""

import json
import os
import subprocess
import sys
from pathlib import Path

from tests.support.docs import block_with, run_python

PATH = os.pathsep.join((str(Path(sys.executable).parent), os.environ["PATH"]))


def example(gateway, text, page="docs/gateway.md"):
    return block_with(page, text).replace("http://127.0.0.1:4318", gateway.url)


def shell(script):
    return subprocess.check_output(script, shell=True, env={"PATH": PATH}, text=True, timeout=120)


def test_the_loop_sent_with_curl_is_stopped_on_the_stream(gateway):
    assert shell(example(gateway, "/v1/events")) == '{"accepted":1}' * 5
    follow = "exec " + example(gateway, "/v1/decisions")
    with subprocess.Popen(follow, shell=True, stdout=subprocess.PIPE, text=True) as curl:
        try:
            assert any('"action":"stop"' in line for line in curl.stdout)
        finally:
            curl.kill()


def test_the_exporter_example_gives_a_call(gateway):
    run_python(example(gateway, "OTLPSpanExporter", "docs/spans.md"))
    assert [call.args for call in gateway.events("chat-12")] == [{"query": "quarterly report"}]


def test_the_hooks_example_prints_only_settings(gateway):
    settings = json.loads(shell(example(gateway, "loopwarden hooks", "docs/hooks.md")))
    assert settings["hooks"]["PreToolUse"][0]["hooks"][0]["url"].startswith(gateway.url)
