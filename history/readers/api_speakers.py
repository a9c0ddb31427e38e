"""Who wrote a message. Programs put notices and results in the user's role, and calls in text."""

import re

from .api_message import Message
from .claude_code import is_notice

_NOTICE = re.compile(
    r"<(?:environment_context|user_instructions|turn_aborted|subagent_notification|skill"
    r"|session_context|state_snapshot|hook_context|recommended_plugins)>|<codex_internal_context"
    r"|# AGENTS\.md instructions|Another language model started to solve"  # Codex
    r"|\[?System: (?:Please continue|Potential loop|You )|This is the Gemini CLI\."
    r"|You have stopped calling tools|\[SUGGESTION MODE"  # Gemini CLI, Claude Code
    r"|Continue if you have next steps|Summarize the task tool output"  # opencode
    r"|For context:$|Continue processing previous requests as instructed"  # Google ADK
    r"|Now it's time you MUST|You must format the previous response"  # CrewAI, Strands
    r"|\[ERROR\] You did not use a tool|Invalid Format: "  # Cline, LangChain
)
_FENCED = re.compile(r"```.*?```", re.DOTALL)
_CALL_IN_TEXT = re.compile(
    r"^[ \t]*(?:<(?:tool_call|tool_use|tool_code|function_calls|use_mcp_tool|execute_\w+)>"
    r"|<function=|<invoke name=|\[TOOL_CALLS\]|<\|tool_call"
    r"|Action Input:|Action(?: \d+)?: \w+[\[(])",
    re.MULTILINE,
)
_CALL_START = re.compile(rf"^Action:|{_CALL_IN_TEXT.pattern}", re.MULTILINE)
_RESULT_IN_TEXT = re.compile(
    r"<(?:tool_response|tool_result|tool_output|function_results|returncode|observation)>"
    r"|(?:Observation|OBSERVATION)(?: \d+)?:|EXECUTION RESULT of|\[\w+(?: for .*)?\] Result:"
    r"|exitcode: -?\d"
)


def is_from_a_person(message: Message) -> bool:
    if message.role != "user" or message.results or message.unknown:
        return False
    texts = message.text.visible
    return not texts or not all(is_notice(text) or _NOTICE.match(text) for text in texts)


def call_in_text(reply: str) -> str:
    r"""The part of a reply that an agent with its own syntax would take for the call.

    >>> call_in_text("Thought: again.\nAction: ls[src]"), call_in_text("Next:\n```sh\nls\n```")
    ('Action: ls[src]', '```sh\nls\n```')
    """
    found = _CALL_START.search(reply) or _FENCED.search(reply)
    return reply[found.start() :].strip() if found else reply


def sign_of_calls(message: Message) -> str | None:
    """How a call or a result begins, if one is written in the text in some agent's own syntax."""
    if message.role == "assistant":
        found = _CALL_IN_TEXT.search(_FENCED.sub("", message.visible_text))
    else:
        found = _RESULT_IN_TEXT.match(message.visible_text) if message.role == "user" else None
    return found and found[0].strip()
