"""Hooks of coding CLIs. Each heeds different answers, so each has a dialect of its own."""

from .claude_code import ClaudeCode
from .codex import Codex
from .dialect import Dialect
from .gemini import Gemini

DIALECTS: dict[str, Dialect] = {each.name: each for each in (ClaudeCode(), Codex(), Gemini())}
