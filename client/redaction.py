"""Finds secrets, and puts a keyed digest in the place of each.

One fixed word for every secret would make two different calls look like one call made twice.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from importlib import import_module
from typing import Any, cast

from ..schemas.errors import LoopwardenError

_re2: Any = import_module("re2")  # it has no type annotations

_TAG = "[redacted sha256:"
_SHORT = 4096  # bytes

_KEYS = ("api", "access", "secret", "private", "signing", "encryption", "account")
_NAME = (
    r"(?:passw(?:or)?d|passphrase|secret|token|credentials?|authorization|cookie|"
    + "|".join(rf"(?<={kind})key|(?<={kind}[_-])key" for kind in _KEYS)
    + ")"
)
_NAME_STARTS = "passw passph secret token credential authorization cookie key"
_SECRET_NAME = re.compile(rf"{_NAME}$", re.IGNORECASE)
_IN_A_FLAG = "|".join(["(?<=--)", *(rf"(?<=--[a-z]{{{n}}}-)" for n in range(2, 9))])
_CODE = r"[\w.]{1,80}[(\[]"

# Each rule gives the words that a match can start with, in lower case, and the pattern to try
# where one is found. Searching for the patterns themselves takes five times as long. The secret
# is the named group, or else the whole match.
_RULES = (
    (
        "-----begin",
        r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,9}-----[\s\S]*?(?:-----END [A-Z ]+-----|\Z)",
    ),
    ("sk-", r"(?<![A-Za-z0-9])sk-(?=[\w-]{0,200}[A-Z0-9])[\w-]{20,}"),
    ("k_live_ k_test_", r"(?<=[sr])k_(?:live|test)_(?P<secret>\w{16,})"),
    ("akia asia", r"(?:AKIA|ASIA)[A-Z0-9]{16}\b"),
    ("ghp_ gho_ ghu_ ghs_ ghr_ github_pat_", r"\w{34,}"),
    ("glpat- xox", r"glpat-[\w-]{20,}|xox[abeprs]-[\w-]{10,}"),
    ("aiza hf_ npm_", r"AIza[\w-]{35}|(?:hf|npm)_[A-Za-z0-9]{30,}"),
    ("eyj", r"(?<![\w-])eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*"),
    ("hooks.slack", r"hooks\.slack\.com/services/(?P<secret>[\w/]+)"),
    ("://", r"""://[^\s:/@]{0,200}:(?P<secret>[^\s/"']{1,500})@"""),
    ("bearer", r"(?i)bearer +(?P<secret>[\w.~+/=-]{12,})"),
    ("authorization cookie", r"""(?i)(?:authorization|cookie): *(?P<secret>[^\r\n"'\\]{6,})"""),
    (
        _NAME_STARTS,
        rf"""(?ix) {_NAME} (?: \\?["']?\ ?[:=]\ ?(\\?["']) (?P<secret>[^\r\n]{{1,2000}}?) (?<!\\)\1
                             | (?:=|(?:\ =|:)\ ?(?!{_CODE})) (?P<bare>[^\s"'\\&,;]{{4,}}) )""",
    ),
    (_NAME_STARTS, rf"""(?i)(?:{_IN_A_FLAG}){_NAME} +["']?(?P<secret>[^\s"'\\-][^\s"'\\]{{3,}})"""),
)


def _patterns_by_start() -> dict[bytes, list[re.Pattern[str]]]:
    found: dict[bytes, list[re.Pattern[str]]] = {}
    for starts, pattern in _RULES:
        for start in starts.split():
            found.setdefault(start.encode(), []).append(re.compile(pattern, re.ASCII))
    return found


def _search_for_all(literals: Iterable[bytes]) -> Callable[[bytes], list[int] | None]:
    options = _re2.Options()
    options.encoding, options.literal = _re2.Options.Encoding.LATIN1, True
    search = _re2.Set.SearchSet(options)
    for literal in literals:
        search.Add(literal)
    search.Compile()
    return search.Match


_PATTERNS = _patterns_by_start()
_STARTS = [*_PATTERNS]
_search_for_starts = _search_for_all(_STARTS)


class Redactor:
    def __init__(self, digest: Callable[[bytes], str], patterns: Iterable[str] = ()) -> None:
        self._digest = digest
        self._own = [_compiled(pattern) for pattern in patterns]

    def redacted(self, value: Any, text: bytes) -> Any:
        """`text` is the value as text or JSON, which is quicker to search than the value."""
        starts = _starts_in(text.lower())
        return self._walk(value, starts) if starts or self._own else value

    def _walk(self, value: Any, starts: Sequence[bytes]) -> Any:
        if type(value) is str:
            return self._text(value, starts)
        if type(value) in (list, tuple):
            return [self._walk(item, starts) for item in value]
        if type(value) is dict:
            return {
                self._text(name, starts): self._field(name, item, starts)
                for name, item in cast("dict[str, Any]", value).items()
            }
        return value

    def _field(self, name: str, value: Any, starts: Sequence[bytes]) -> Any:
        if type(value) is str and value and _SECRET_NAME.search(name[-20:]):
            return self._tag(value)
        return self._walk(value, starts)

    def _text(self, text: str, starts: Sequence[bytes]) -> str:
        matches = [*_matches(text, starts), *(m for own in self._own for m in own.finditer(text))]
        pieces: list[str] = []
        done = 0
        for start, end in _merged(map(_span_of_secret, matches)):
            if not text.startswith(_TAG, start):
                pieces += text[done:start], self._tag(text[start:end])
                done = end
        return "".join([*pieces, text[done:]]) if pieces else text

    def _tag(self, secret: str) -> str:
        if secret.strip("[]<>_").upper() == "REDACTED":
            return secret  # it must stay unknown; with a digest, such calls would match
        if secret.startswith(_TAG):
            return secret
        return f"{_TAG}{self._digest(secret.encode(errors='replace'))[:16]}]"


def _starts_in(text: bytes) -> list[bytes]:
    """RE2 is only for long text: it releases the GIL, which a busy agent then keeps for 5 ms."""
    if len(text) <= _SHORT:
        return [start for start in _STARTS if start in text]
    return [_STARTS[index] for index in _search_for_starts(text) or ()]


def _matches(text: str, starts: Sequence[bytes]) -> Iterator[re.Match[str]]:
    lower = text.encode("ascii", "replace").lower()  # a byte for each character
    for start in starts:
        at = lower.find(start)
        while at >= 0:
            end = at + 1
            for pattern in _PATTERNS[start]:
                if match := pattern.match(text, at):
                    end = max(end, match.end())
                    yield match
            at = lower.find(start, end)


def _span_of_secret(match: re.Match[str]) -> tuple[int, int]:
    groups = match.groupdict()
    return match.span(next((name for name in ("secret", "bare") if groups.get(name)), 0))


def _merged(spans: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    merged: list[tuple[int, int]] = []
    for start, end in sorted(spans):
        if merged and start < merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        elif start < end:
            merged.append((start, end))
    return merged


def _compiled(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except re.error as error:
        raise LoopwardenError(f"the secret pattern {pattern!r} is not valid: {error}") from None
