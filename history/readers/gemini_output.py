"""What Gemini CLI adds to a tool's output. Its logs and its hooks carry the same text."""

import re

_WRAPPER = re.compile(r"^</?untrusted_context(?: [^>\n]*)?>$\n?", re.MULTILINE)
_HOOK_CONTEXT = re.compile(r"\n\n<hook_context>[^<]*</hook_context>")  # such as our own warning
_PROCESS_IDS = re.compile(r"^(?:Process Group PGID|Background PIDs): .*$\n?", re.MULTILINE)
_BACKGROUND_PID = re.compile(
    r"\A(Command (?:is running in|moved to) background)(?:\. PID: \d+| \(PID: \d+\))"
)
_FAILED = re.compile(
    r"^(?:Exit Code: -?[1-9]\d*(?:\nSignal: .*)?|Signal: (?:[1-9]\d*|SIG\w+))(?:\n\n|\Z)"
    r"|\ACommand was (?:automatically )?cancelled",
    re.MULTILINE,
)


def cleaned_output(tool: object, text: str) -> tuple[str, bool]:
    r"""The output without what differs on every run, and whether it tells of a failed command.

    >>> cleaned_output("run_shell_command", "Output: no\nExit Code: 1\nBackground PIDs: 71, 72")
    ('Output: no\nExit Code: 1', True)
    >>> cleaned_output("read_file", "<untrusted_context>\nExit Code: 1\n</untrusted_context>")
    ('Exit Code: 1', False)
    """
    text = _WRAPPER.sub("", _HOOK_CONTEXT.sub("", text))
    if tool != "run_shell_command":
        return text.rstrip("\n"), False
    text = _BACKGROUND_PID.sub(r"\1", _PROCESS_IDS.sub("", text)).rstrip("\n")
    return text, bool(_FAILED.search(text))
