"""What a shell command does, by the programs that it runs and their first words."""

import re
from functools import lru_cache
from typing import Any

from . import vocabulary
from .call_effects import CallEffects

_LONGEST = 2000  # characters of a command that are read, here-documents aside

_VIEWERS = {name: CallEffects(name) for name in vocabulary.words("programs", "viewers")}
_FILTERS = (*vocabulary.ordered_words("programs", "filters"), "xargs grep")
_WRAPPERS = vocabulary.words("programs", "wrappers")
_PREPARERS = vocabulary.words("programs", "preparers")
_CHORES = vocabulary.words("programs", "chores")
_CHECKERS = vocabulary.words("programs", "checkers")
_BUILDERS = vocabulary.words("programs", "builders")
_INTERPRETERS = vocabulary.words("programs", "interpreters")
_MAILERS = vocabulary.words("programs", "mailers")
_TOOL_NAMES = _CHECKERS | _BUILDERS | _INTERPRETERS | vocabulary.words("programs", "named_as_tools")
_GITHUB_WRITES = vocabulary.words("programs", "github_writes")

_CHECK_TARGET = re.compile(r"(?:tests?|lint|check|type-?check|vet|clippy|verify)\b")
_CHECK_SCRIPT = re.compile(
    r"^(?:run[_-]?)?(?:tests?|repro(?:duce|duction)?|verify)(?![a-z])|[_.-](?:tests?|repro)\d*(?:\.|$)"
)
# Each of these begins with a literal, even before a lookbehind: that makes a search much faster.
_HEREDOC = re.compile(r"<<(?<!<<<)-? *['\"]?(\w+)['\"]?([^\n]*)")
_QUOTED = re.compile(r"""\\.|'[^']*+'|"(?:[^"\\]++|\\.)*+"|#(?<!\S#)[^\n]*+""", re.DOTALL)
_PLAIN = re.compile(r"""['"][\w./~-]+['"]""")
_SEPARATORS = re.compile(r"&&|;|\||\n")
_REDIRECT = re.compile(r">(?<![\d&=-]>)>? *([\w./~-]+)")
_BACKUP = re.compile(r"\.(?:bak|backup|orig)\w*$")


def is_program(tool: str) -> bool:
    """Whether a tool is named after a program, as where a command's first word is the tool."""
    return tool.startswith("./") or tool.rstrip("0123456789.") in _TOOL_NAMES


def without_cd(command: str) -> str:
    """Some agents start every command by going to the same folder."""
    if command[:3] == "cd ":
        place, _, rest = command.partition(" && ")
        if rest and place.count(" ") == 1:
            return rest
    return command


def effects_of(command: str) -> CallEffects:
    """
    >>> effects = effects_of("sed -i 's/a; b/c/' app.py && python -m pytest | tail")
    >>> effects.path, effects.checks, effects_of("grep -r pytest .").checks
    ('app.py', True, False)
    """
    viewer = _VIEWERS.get(command[:6].partition(" ")[0])
    if viewer and not _may_do_more(command):
        return viewer  # most commands only look
    if "<<" in command:
        command = _without_heredocs(command)
    return _parse(command[:_LONGEST])


def _may_do_more(command: str) -> bool:
    if ">" in command or ";" in command:
        command = command.replace("2>/dev/null", "").replace("\\;", "")
        if ">" in command or ";" in command:
            return True
    if "| " in command and not command.rpartition("| ")[2].startswith(_FILTERS):
        return True
    edits = " -i" in command and "sed " in command
    return edits or "&" in command or "\n" in command or "tee " in command


def _without_heredocs(command: str) -> str:
    kept, start = "", 0
    while len(kept) < _LONGEST and (found := _HEREDOC.search(command, start, start + _LONGEST)):
        kept += command[start : found.start()] + found[2]
        end = command.find("\n" + found[1], found.end())
        if end < 0:
            return kept
        start = end + 1 + len(found[1])
    return kept + command[start:]


@lru_cache(maxsize=2048)
def _parse(command: str) -> CallEffects:
    effects: dict[str, Any] = {}
    programs: set[str] = set()
    quotes = "'" in command or '"' in command or "#" in command or "\\" in command
    for part in _SEPARATORS.split(_QUOTED.sub(_unquoted, command) if quotes else command):
        if words := _without_wrappers(part.lstrip("!( ").split()):
            words = words[2:] if words[1:2] == ["-m"] and "python" in words[0] else words
            program = words[0].rpartition("/")[2] if words else ""
            if program not in _PREPARERS:
                programs.add(program)
                effects.setdefault("program", program.rstrip("0123456789."))
                effects |= _effects(program, words[1:], part)
    if effects.get("checks") and not effects.get("changes") and "git stash" in command:
        effects["abandons"] = False  # to see how the tests went before
    return CallEffects(**effects, mixed=len(programs) > 2)


def _unquoted(quoted: re.Match[str]) -> str:
    """Quoted text is data, however much it looks like a command. A quoted name is kept."""
    text = quoted[0]
    return text[1:-1] if _PLAIN.fullmatch(text) else " " if text[0] in "\\#" else "''"


def _without_wrappers(words: list[str]) -> list[str]:
    for index, word in enumerate(words):
        if not (word in _WRAPPERS or "=" in word or word[0] in "-0123456789"):
            return words[index:]
    return []


def _effects(program: str, args: list[str], part: str) -> dict[str, Any]:
    if program in _VIEWERS or program in ("printf", "tee"):
        return _writing(program, args, part)
    if program == "git":
        return _git(args[2:] if args[:1] == ["-C"] else args)
    if program in _CHORES:
        return {}
    if program in ("patch", "apply_patch"):
        return {"changes": True}
    if program in ("cp", "mv"):
        return {"abandons": True} if len(args) > 1 and _BACKUP.search(args[-2]) else {}
    if program == "gh":
        writes = args[:1] in (["issue"], ["pr"]) and not _GITHUB_WRITES.isdisjoint(args[1:2])
        posts = args[:1] == ["api"] and not {"POST", "PATCH"}.isdisjoint(args)
        return {"escalates": True} if writes or posts else {}
    if program in _MAILERS:
        return {"escalates": True}
    return _checking(program, args)


def _writing(program: str, args: list[str], part: str) -> dict[str, Any]:
    path = ""
    if program == "tee" or (program == "sed" and any(arg.startswith("-i") for arg in args)):
        path = args[-1] if args else ""
    elif program in ("cat", "echo", "printf") and (redirect := _REDIRECT.search(part)):
        path = redirect[1]
    if not path or path.startswith("/dev/") or path.endswith((".log", ".out")):
        return {}
    return {"changes": True, "path": path}


def _git(args: list[str]) -> dict[str, Any]:
    match args:
        case ["apply", *rest] if "--check" not in rest:
            return {"abandons": True} if "-R" in rest else {"changes": True}
        case ["stash", "pop" | "apply", *_]:
            return {"abandons": False}  # the work was only put aside
        case ["stash"] | ["stash", "push" | "save" | "drop" | "-u", *_] | ["revert", *_]:
            return {"abandons": True}
        case ["reset", *rest] if "--soft" not in rest and not _names_files(rest):
            return {"abandons": True}
        case ["restore", *rest] if "--staged" not in rest:
            return {"abandons": True}
        case ["checkout", "HEAD", _, *_] | ["checkout", "-f"]:
            return {"abandons": True}
        case ["checkout", first, *_] if _names_files([first]):  # not to fetch another version
            return {"abandons": True}
        case _:
            return {}


def _names_files(args: list[str]) -> bool:
    """As opposed to a branch or a tag, such as `main` or `v1.2`."""
    return any(arg in ("--", ".") or arg.partition(".")[2].isalpha() for arg in args)


def _checking(program: str, args: list[str]) -> dict[str, Any]:
    if "--version" in args or "--help" in args:
        return {}
    if program.rstrip("0123456789.") in _INTERPRETERS:
        rest = _without_wrappers(args)
        if "-c" in args[:2] or not rest:
            return {}
        program, args = rest[0].rpartition("/")[2], rest[1:]
    if program in _BUILDERS:
        checks = any(_CHECK_TARGET.match(arg) for arg in args[:3]) and "install" not in args
        compiles = program in ("go", "cargo") and args[:1] == ["build"]
        return {"checks": True, "script": ""} if checks or compiles else {}
    if program in _CHECKERS:
        return {} if args[:1] in (["format"], ["install"]) else {"checks": True, "script": ""}
    if _CHECK_SCRIPT.search(program) and not (
        program == "test" and (not args or args[0][0] == "-")
    ):
        return {"checks": True, "script": program}
    return {}
