"""The text that Cline, Roo Code and Kilo Code exchange with a model: calls, results and notes."""

import re
from datetime import datetime, timedelta, timezone

from .content import Status
from .source import Record

_TOOLS = """
    access_mcp_resource act_mode_respond apply_diff apply_patch ask_followup_question
    attempt_completion browser_action codebase_search condense delete_file edit_file execute_command
    fetch_instructions generate_explanation generate_image insert_content
    list_code_definition_names list_files load_mcp_documentation new_rule new_task plan_mode_respond
    plan_mode_response read_file replace_in_file report_bug run_slash_command search_and_replace
    search_files search_replace summarize_task switch_mode update_todo_list use_mcp_tool use_skill
    use_subagents web_fetch web_search write_to_file"""
_CALL = re.compile(rf"<({'|'.join(_TOOLS.split())})>\s*(?=<)(.*?)(?:</\1>|\Z)", re.DOTALL)
_PARAMETER = re.compile(r"<(content)>(.*)</content>|<(\w+)>(.*?)(?:</\3>|\Z)", re.DOTALL)
_RESULT = re.compile(
    r"\[(?P<tool>[\w-]+)(?: .*?)?\] Result:[ \n]?"
    r"|(?=(?:Tool|Skipping tool) \[(?P<skipped>\w+))",
    re.DOTALL,
)
_ENVIRONMENT = re.compile(r"^<environment_details>.*", re.DOTALL | re.MULTILINE)
_NOTE = re.compile(
    r"\s*(?:# (?:TODO LIST|task_progress|Todo List)|\[(?:ERROR|TASK RESUMPTION|NOTE|SYSTEM)\]"
    r"|<(?:explicit_instructions|hook_context)|You seem to be having trouble"
    r"|New (?:instructions for task|message to respond))"
)
_QUOTED_PERSON = re.compile(r"^\s?<(?:task|feedback|answer|user_message)>", re.MULTILINE)
_FEEDBACK = re.compile(
    r'^The user .*feedback.*\n<feedback>|\A\{"status":"\w+",(?:"message":"[^"]*",)?"feedback":"',
    re.MULTILINE,
)
_SPEAK_TO_A_PERSON = ("ask_", "attempt_completion", "plan_mode_", "new_task", "condense")
_FAILED = re.compile(
    r"The tool execution failed|The user denied|(?:Tool|Skipping tool) \[|Command failed with exit"
    r'|.*Command execution was not successful|\{"status":"(?:error|denied)"|<error_details>'
    r"|Unable to apply|<files>\s*<file><path>.*</path><error>"
)
_EXITED_WELL = re.compile(r"Command executed (?:successfully|in terminal.*Exit code: 0\b)")
_MODEL = re.compile(r"^<model>(.+)</model>", re.MULTILINE)
_TIME = re.compile(
    r"^# Current Time\n(?:.*UTC format: (?P<iso>\S+)|(\d+)/(\d+)/(\d{4}), (\d+):(\d+):(\d+)"
    r"\s(?P<half>[AP])M \(.*UTC(?P<sign>[+-])(?P<hours>\d+(?:\.\d+)?):(?P<minutes>\d\d)\))",
    re.MULTILINE,
)


def split_reply(text: str) -> tuple[str, list[tuple[str, Record]]]:
    """The text without its calls, and the calls. They look like XML, but nothing is escaped.

    >>> split_reply("Let me see.<read_file><path>a&b.py</path></read_file>")
    ('Let me see.', [('read_file', {'path': 'a&b.py'})])
    """
    calls = [(tool, _parameters(body)) for tool, body in _CALL.findall(text)]
    return _CALL.sub("", text), calls


def _parameters(body: str) -> Record:
    found = _PARAMETER.findall(body)  # a file's content may itself hold `</content>`
    return {content or name: (file or value).strip() for content, file, name, value in found}


def split_result(text: str) -> tuple[str | None, str]:
    r"""The tool that the text names if it begins a result, and the rest of the text.

    >>> split_result("[read_file for 'a.py'] Result:\nimport os")
    ('read_file', 'import os')
    """
    header = _RESULT.match(text)
    return (header["tool"] or header["skipped"], text[header.end() :]) if header else (None, text)


def split_environment(text: str) -> tuple[str, str]:
    """The text, and the state of the editor that is added to each of the user's messages."""
    found = _ENVIRONMENT.search(text) if text.rstrip().endswith("</environment_details>") else None
    return (text[: found.start()].rstrip(), found[0]) if found else (text, "")


def is_note(text: str) -> bool:
    """Whether Cline itself says this to the model, and not as part of a result."""
    return bool(_NOTE.match(text))


def quotes_a_person(text: str, result_of: str | None = None) -> bool:
    """Tags count only where a person can speak: a file that a tool has read may hold them too."""
    may_be_an_answer = result_of is None or result_of.startswith(_SPEAK_TO_A_PERSON)
    return bool(_FEEDBACK.search(text) or (may_be_an_answer and _QUOTED_PERSON.search(text)))


def status_in(output: str, tool: str) -> Status:
    if _FAILED.match(output[:2000]):
        return "error"
    return "ok" if tool != "execute_command" or _EXITED_WELL.match(output) else None


def model_in(environment: str) -> str | None:
    found = _MODEL.search(environment)
    return found[1] if found else None


def time_in(environment: str) -> object:
    r"""It is in the user's locale, so only ISO 8601 and the American form are read.

    >>> time_in("# Current Time\n3/2/2026, 2:00:05 AM (America/Los_Angeles, UTC-8:00)")
    '2026-03-02T02:00:05-08:00'
    """
    found = _TIME.search(environment)
    if found is None or found["iso"]:
        return found and found["iso"]
    month, day, year, hour, minute, second = map(int, found.groups()[1:7])
    hour = hour % 12 + 12 * (found["half"] == "P")
    try:
        offset = timedelta(hours=float(found["hours"]), minutes=int(found["minutes"]))
        zone = timezone(offset if found["sign"] == "+" else -offset)
        return datetime(year, month, day, hour, minute, second, tzinfo=zone).isoformat()
    except (ValueError, OverflowError):
        return None
