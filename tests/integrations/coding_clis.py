"""Real coding CLIs, each with a fresh home, an empty environment and no network."""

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
    RELEASED_HOOKS: tuple[str, ...]

    @classmethod
    def needs(cls):
        """Marks that skip a test where this CLI cannot be run."""
        installed = shutil.which("node") and (PROGRAMS / cls.name).exists()
        present = {
            f"no {cls.name}: run `npm install` in tests/integrations": installed,
            "no curl, which the hooks run": shutil.which("curl"),
            "no network namespace: this needs Linux, `unshare` and `ip`": can_isolate(),
        }
        return [pytest.mark.skipif(not is_so, reason=why) for why, is_so in present.items()]

    def __init__(self, folder):
        self.home, self.project = folder / "home", folder / "project"
        self.settings = self.home / f".{self.name}"
        self.settings.mkdir(parents=True)
        self.project.mkdir()
        path = os.pathsep.join((str(Path(shutil.which("node")).parent), os.defpath))
        self.env = {"HOME": str(self.home), "PATH": path}
        self.hooks, self.ports = {}, []

    def use_released_settings(self):
        """Those that 0.1.0 printed: fewer hooks, all with the handler of the one before a call."""
        handler = self.hooks["hooks"][self.RELEASED_HOOKS[1]]
        self.hooks = {"hooks": dict.fromkeys(self.RELEASED_HOOKS, handler)}

    def _run(self, model_url, arguments, env):
        ports = [urlsplit(model_url).port, *self.ports]
        command = [str(PROGRAMS / self.name), *arguments]
        return run_isolated(command, ports, cwd=self.project, env=self.env | env)


class Codex(CodingCli):
    name = "codex"
    RELEASED_HOOKS = ("UserPromptSubmit", "PreToolUse", "PostToolUse")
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
    RELEASED_HOOKS = ("BeforeAgent", "BeforeTool", "AfterTool", "SessionEnd")

    def run(self, model_url, prompt, *flags, **model):
        """The keywords are settings of its `model` section."""
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "privacy": {"usageStatisticsEnabled": False},
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            "model": {"disableLoopDetection": True} | model,  # or its own check would come first
        }
        (self.settings / "settings.json").write_text(json.dumps(settings | self.hooks))
        env = {
            "GOOGLE_GEMINI_BASE_URL": model_url,
            "GEMINI_API_KEY": "none",
            "GEMINI_CLI_TRUST_WORKSPACE": "true",
        }
        return self._run(model_url, ["-m", "gemini-2.5-flash", "--yolo", *flags, "-p", prompt], env)


class Opencode(CodingCli):
    name = "opencode"
    MODEL, CONTEXT = "gpt-4o", 128_000

    def run(self, model_url, prompt, *flags):
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": f"{model_url}/v1", "apiKey": "none"},
            "models": {self.MODEL: {"limit": {"context": self.CONTEXT, "output": 4096}}},
        }
        settings = {
            "provider": {"scripted": provider},
            "model": f"scripted/{self.MODEL}",
            "permission": "allow",  # or its own check for loops would come first
            "autoupdate": False,
            "share": "disabled",
        }
        (self.project / "opencode.json").write_text(json.dumps(settings))
        env = {
            "OPENCODE_DISABLE_MODELS_FETCH": "1",
            "OPENCODE_DISABLE_DEFAULT_PLUGINS": "1",
            "npm_config_offline": "true",
        }
        return self._run(model_url, ["run", *flags, prompt], env)
