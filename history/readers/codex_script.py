"""The tool calls written in a script of Codex's code mode, found without running it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import orjson

_TOKEN = re.compile(
    r"""(?P<comment>//[^\n]*|/\*.*?(?:\*/|\Z))
    |"(?:[^"\\\n]|\\.)*"?|'(?:[^'\\\n]|\\.)*'?|`(?:[^`\\]|\\.)*`?
    |(?<=[(,=])[ ]?/(?![/*])(?:[^/\\\n]|\\.)*/?  # a regular expression
    |-?\d[\w.]*|[\w$]+|=>|&&|\|\||\S""",
    re.DOTALL | re.VERBOSE,
)
_ESCAPE = re.compile(r"\\(?P<escape>x\w\w|u\{\w+\}|u\w{4}|.)", re.DOTALL)
_IN_TEMPLATE = re.compile(_ESCAPE.pattern + r"|\$\{(?P<name>[^}]*)\}?", re.DOTALL)
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f", "v": "\v", "0": "\0", "\n": ""}
_CONTROL = ("for", "while", "do", "if", "switch", "catch", "function", "=>", "?", "&&", "||")
_NOT_A_LITERAL = (LookupError, ValueError, RecursionError, OverflowError)
_MOST_COPIED = 2**22  # characters of constants, each of which may double the one before


@dataclass
class Script:
    """`calls` is None if only running the script would tell what it calls, or how often.

    >>> Script.of("const cmd = 'ls'; text(await tools.exec_command({cmd, tty: true}))").calls
    [('exec_command', {'cmd': 'ls', 'tty': True})]
    >>> Script.of("for (const cmd of all) await tools.exec_command({cmd})")
    Script(tools={'exec_command'}, calls=None)
    """

    tools: set[str]  # all that it names
    calls: list[tuple[str, Any]] | None

    @classmethod
    def of(cls, source: str) -> "Script":
        tokens = [match[0] for match in _TOKEN.finditer(source) if not match["comment"]]
        tools = {"".join(tokens[at + 2 : at + 3]) for at in _uses_of_tools(tokens)}
        try:
            return cls(tools, list(_Literals(tokens).calls()))
        except _NOT_A_LITERAL:
            return cls(tools, None)


def _uses_of_tools(tokens: list[str]) -> list[int]:
    """Where the global `tools` is used: not a field of that name, but also inside a template."""
    return [
        at
        for at, token in enumerate(tokens)
        if (token == "tools" and tokens[at - 1] != "." and tokens[at + 1 : at + 2] != [":"])
        or (token[0] == "`" and "${await " in token)
    ]


class _Literals:
    """Reads values that are written out, or made of constants. Raises at anything else."""

    def __init__(self, tokens: list[str]) -> None:
        self._tokens, self._at, self._copied = [*tokens, ";"], 0, 0
        self._constants: dict[str, Any] = {"true": True, "false": False, "null": None}

    def calls(self) -> Iterator[tuple[str, Any]]:
        for use in _uses_of_tools(self._tokens):
            while self._at < use:
                self._pass_token()
            self._expect("tools", ".")
            tool = self._next()
            self._expect("(")
            args = self._list(")")
            yield tool, args[0] if args else {}

    def _pass_token(self) -> None:
        token = self._next()
        if token in _CONTROL:
            raise ValueError(f"a call may depend on {token}")
        if token == "const":
            name = self._next()
            start = self._at
            with suppress(*_NOT_A_LITERAL):
                self._expect("=")
                value = self._value()
                is_whole = self._tokens[self._at] in (";", ",") or self._tokens[self._at].isalpha()
                if is_whole and isinstance(value, str | int | float):  # an object can be changed
                    self._constants[name] = value
            self._at = start

    def _value(self) -> Any:
        value = self._term()
        while type(value) is str and self._accept("+"):
            value += str(self._term())
        return value

    def _term(self) -> Any:
        token = self._next()
        if token == "{":
            return self._object()
        if token == "[":
            return self._list("]")
        if token == "String":
            self._expect(".", "raw")
            return self._text(self._next(), is_raw=True)
        if token[0] in "\"'`":
            return self._text(token)
        return orjson.loads(token) if token[0] in "-0123456789" else self._constant(token)

    def _object(self) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        for _ in self._until("}"):
            key = self._next()
            key = self._text(key) if key[0] in "\"'" else key
            fields[key] = self._value() if self._accept(":") else self._constant(key)
        return fields

    def _list(self, closing: str) -> list[Any]:
        return [self._value() for _ in self._until(closing)]

    def _until(self, closing: str) -> Iterator[None]:
        """Pauses at each item of a list whose commas and end it consumes."""
        while not self._accept(closing):
            yield
            if self._tokens[self._at] != closing:
                self._expect(",")

    def _text(self, quoted: str, is_raw: bool = False) -> str:
        def meaning(match: re.Match[str]) -> str:
            if (escape := match["escape"]) is None:
                return str(self._constant(match["name"].strip()))
            if is_raw:
                return match[0]
            is_code = len(escape) > 1
            return chr(int(escape[1:].strip("{}"), 16)) if is_code else _ESCAPED.get(escape, escape)

        text = (_IN_TEMPLATE if quoted[0] == "`" else _ESCAPE).sub(meaning, quoted[1:-1])
        return text.encode("utf-16", "surrogatepass").decode("utf-16")  # joins escaped pairs

    def _constant(self, name: str) -> Any:
        self._copied += len(str(self._constants[name]))
        if self._copied > _MOST_COPIED:
            raise ValueError("the constants are too long")
        return self._constants[name]

    def _next(self) -> str:
        self._at += 1
        return self._tokens[self._at - 1]

    def _accept(self, token: str) -> bool:
        is_next = self._tokens[self._at] == token
        self._at += is_next
        return is_next

    def _expect(self, *tokens: str) -> None:
        if not all(map(self._accept, tokens)):
            raise ValueError(f"expected {' '.join(tokens)}")
