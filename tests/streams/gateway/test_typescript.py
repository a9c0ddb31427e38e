"""The TypeScript client's own tests, and its manual's examples, on a real gateway and worker."""

import os
import shutil
import subprocess

import pytest

from tests.support.data import ROOT
from tests.support.docs import code_blocks

JS = ROOT / "client/js"
AGENT = """
import { setTimeout } from "node:timers/promises";
import { tool } from "ai";
import { z } from "zod";
import { searchingModel } from "./model.js";

export const search = (_: { query: string }) => setTimeout(200, "Last year's report");
export const model = searchingModel(() => setTimeout(200, "quarterly report"));
export const tools = {
  search: tool({ inputSchema: z.object({ query: z.string() }), execute: search }),
};
"""

pytestmark = pytest.mark.skipif(not shutil.which("npm"), reason="needs Node and npm")


def run(*command, cwd=JS, gateway=None):
    env = {k: v for k, v in os.environ.items() if not k.startswith("LOOPWARDEN_")}
    env |= {"LOOPWARDEN_URL": gateway.url} if gateway else {}
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, timeout=280)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module", autouse=True)
def _dependencies():
    if not (JS / "node_modules").is_dir():
        run("npm", "install", "--ignore-scripts", "--no-audit", "--no-fund")


def test_its_own_tests_pass_with_none_skipped(gateway):
    assert "skipped 0" in run("npm", "test", gateway=gateway)


def test_the_examples_compile_and_get_their_loops_stopped_with_the_packed_client(gateway, tmp_path):
    packed = run("npm", "pack", "--silent", "--pack-destination", tmp_path).split()[-1]
    shutil.unpack_archive(tmp_path / packed, tmp_path, filter="data")
    (modules := tmp_path / "node_modules").mkdir()
    (tmp_path / "package").rename(modules / "loopwarden")
    for name in ("ai", "zod", "@types"):
        (modules / name).symlink_to(JS / "node_modules" / name)
    (tmp_path / "package.json").write_text('{"type": "module"}')
    (tmp_path / "src").mkdir()
    (tmp_path / "src/agent.ts").write_text(AGENT)
    shutil.copy(JS / "test/model.ts", tmp_path / "src")
    shutil.copy(JS / "tsconfig.json", tmp_path)
    examples = code_blocks("docs/typescript.md", "ts")
    assert examples
    for number, code in enumerate(examples):
        (tmp_path / f"src/example{number}.ts").write_text(code)
    run(JS / "node_modules/.bin/tsc", "--noEmit", "false", cwd=tmp_path)
    for number in range(len(examples)):
        printed = run("node", f"build/src/example{number}.js", cwd=tmp_path, gateway=gateway)
        assert "Exact repeat: search" in printed.splitlines()[-1]
