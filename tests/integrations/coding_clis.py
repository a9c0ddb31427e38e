"""The real Codex and Gemini CLI, each with a fresh home, an empty environment and no network."""

import json
import os
import shutil
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.integrations.isolation import can_isolate, run_isolated

PROGRAMS = Path(__file__).parent / "node_modules" / ".bin"


class CodingCli:
    """`hooks` is what `loopwarden hooks` prints, and `ports` are what the CLI may reach."""

    name: str

    def __init__(self, folder):
        self.program, node = PROGRAMS / self.name, shutil.which("node")
        if not (node and self.program.exists()):
            pytest.skip(f"no {self.name}: run `npm install` in tests/integrations")
        if not can_isolate():
            pytest.skip("no network namespace: this needs Linux, `unshare` and `ip`")
        self.home, self.project = folder / "home", folder / "project"
        self.settings = self.home / f".{self.name}"
        self.settings.mkdir(parents=True)
        self.project.mkdir()
        path = os.pathsep.join((str(Path(node).parent), os.defpath))
        self.env = {"HOME": str(self.home), "PATH": path}
        self.hooks, self.ports = {}, []

    def _run(self, model_url, arguments, env):
        ports = [urlsplit(model_url).port, *self.ports]
        command = [str(self.program), *arguments]
        return run_isolated(command, ports, cwd=self.project, env=self.env | env)


class Codex(CodingCli):
    name = "codex"
    PLAIN, CODE_MODE = "gpt-5.5", "gpt-6.3-astra"  # models

    def run(self, model_url, prompt, *flags, model=PLAIN, config=""):
        (self.settings / "hooks.json").write_text(json.dumps({"hooks": {}} | self.hooks))
        (self.settings / "config.toml").write_text(f"""
            model = "{model}"
            model_provider = "scripted"
            approval_policy = "never"
            sandbox_mode = "danger-full-access"
            check_for_update_on_startup = false
            analytics.enabled = false

            [model_providers.scripted]
            name = "scripted"
            base_url = "{model_url}/v1"
            env_key = "SCRIPTED_KEY"
            wire_api = "responses"
            {config}
        """)
        usual = ("--skip-git-repo-check", "--dangerously-bypass-hook-trust")
        return self._run(model_url, ["exec", *usual, *flags, prompt], {"SCRIPTED_KEY": "none"})


class Gemini(CodingCli):
    name = "gemini"

    def run(self, model_url, prompt, *flags):
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "privacy": {"usageStatisticsEnabled": False},
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            "model": {"disableLoopDetection": True},  # or its own check would come first
        }
        (self.settings / "settings.json").write_text(json.dumps(settings | self.hooks))
        env = {
            "GOOGLE_GEMINI_BASE_URL": model_url,
            "GEMINI_API_KEY": "none",
            "GEMINI_CLI_TRUST_WORKSPACE": "true",
        }
        return self._run(model_url, ["-m", "gemini-2.5-flash", "--yolo", *flags, "-p", prompt], env)
