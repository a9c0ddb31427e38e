"""Hooks of coding CLIs. Each obeys different answers, so each has a dialect of its own."""

from .claude_code import ClaudeCodeDialect
from .codex import CodexDialect
from .dialect import Dialect
from .gemini import GeminiDialect

DIALECTS: dict[str, Dialect] = {
    each.name: each for each in (ClaudeCodeDialect(), CodexDialect(), GeminiDialect())
}
