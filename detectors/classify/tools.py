"""What a tool does, by its name."""

import re
from functools import lru_cache
from typing import Any, Literal

from msgspec import Struct

from . import shell, vocabulary
from .call_effects import NO_EFFECTS, CallEffects

Kind = Literal["acts", "searches", "clicks", "reads", "unknown"]
# How its arguments are to be read: as a command line, as the arguments of the program that the
# tool is named after, as an editor's command, or as a change to a file.
Role = Literal["shell", "program", "editor", "change", "other"]

_KINDS: tuple[Kind, ...] = ("acts", "searches", "clicks", "reads")
_VERBS: dict[str, Kind] = {v: kind for kind in _KINDS for v in vocabulary.words("verbs", kind)}
_FILES = vocabulary.words("words", "files")
_RECORDS = vocabulary.words("words", "records")
_TAKES_ITEMS = vocabulary.words("words", "takes_items")
_CHANGES = vocabulary.words("words", "changes")
_CHANGED = vocabulary.words("words", "changed")
_ONLY_LOOKS = vocabulary.words("words", "only_looks")
_RUNS_CODE = vocabulary.words("words", "runs_code")
_MESSAGES = vocabulary.words("words", "messages")
_MOVES = vocabulary.words("words", "moves")
_POLLS = vocabulary.words("words", "polls")
_SLEEPS = vocabulary.words("tools", "sleeps")
_ROLES: dict[str, Role] = {
    **dict.fromkeys(vocabulary.words("tools", "shells"), "shell"),
    **dict.fromkeys(vocabulary.words("tools", "editors"), "editor"),
    **dict.fromkeys(vocabulary.words("tools", "changes"), "change"),
}
_EFFECTS = {
    effect: re.compile(rf"(?:^|_){vocabulary.any_of('effects', effect)}(?:_|$)")
    for effect in vocabulary.TABLES["effects"]
}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


class Tool(Struct, frozen=True, gc=False):
    kind: Kind
    role: Role
    effects: CallEffects  # those that its name tells; a shell's depend on the command
    sleeps: bool
    takes_items: bool  # one after another, as `merge_next` does
    runs_code: bool  # a command line or a script
    sends_messages: bool
    may_speak: bool  # a call to it may do nothing but say something
    polls: bool
    moves: bool


@lru_cache(maxsize=4096)
def tool_named(name: str) -> Tool:
    """
    >>> [tool_named(name).kind for name in ("createEvent", "docs.search", "get_post", "open_bug")]
    ['acts', 'searches', 'reads', 'acts']
    """
    server, _, own = name.rpartition("__")
    words = words_of(own.removeprefix("functions."))
    role, effects = _role_and_effects(name, words)
    kind = _kind(words) or _kind(words_of(server)) or "unknown"
    sends_messages = kind in ("acts", "unknown") and not _MESSAGES.isdisjoint(words)
    return Tool(
        kind,
        role,
        effects,
        sleeps="_".join(words) in _SLEEPS,
        takes_items=takes_items(own),
        runs_code=role == "shell" or (kind == "unknown" and not _RUNS_CODE.isdisjoint(words)),
        sends_messages=sends_messages,
        may_speak=sends_messages or kind == "unknown",
        polls=kind != "acts" and not _POLLS.isdisjoint(words),
        moves=kind == "unknown" and not _MOVES.isdisjoint(words),
    )


def words_of(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]


def takes_items(text: str) -> bool:
    """Whether a tool's name, or a command, speaks of taking up one item after another."""
    return not _TAKES_ITEMS.isdisjoint(words_of(text))


def _kind(words: list[str]) -> Kind | None:
    for word in words:
        if word in _VERBS:
            return _VERBS[word]
    return None if _FILES.isdisjoint(words) or _RECORDS.isdisjoint(words) else "acts"


def _role_and_effects(name: str, words: list[str]) -> tuple[Role, CallEffects]:
    joined = "_".join(words)
    if joined in _ROLES:
        return _ROLES[joined], NO_EFFECTS
    if words and words[0] in _CHANGES and words[-1] in _CHANGED:
        return "change", NO_EFFECTS
    effects: dict[str, Any] = {key: True for key, names in _EFFECTS.items() if names.search(joined)}
    if effects and _ONLY_LOOKS.isdisjoint(words):
        effects.setdefault("only_thinks", "plans" in effects)
        return "other", CallEffects(**effects)
    return ("program", shell.effects_of(name)) if shell.is_program(name) else ("other", NO_EFFECTS)
