"""Makes an event fit to leave the agent: no secrets, a bounded size, and if asked no content.

Whatever is removed is replaced by digests, so that equal values stay equal and different ones
different. `sha256:…` is a digest of the content without its noise (times, ids and the like), and
the detectors compare it. `id_f…` is a digest of the exact content. It looks like an id, so the
detectors mask it wherever they would have masked the noise.
"""

import hashlib
import hmac
import os
import re
import secrets
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import msgspec
import orjson

from ..detectors.classify.facts import CallFacts, classify
from ..detectors.classify.replies import RECEIPT
from ..detectors.classify.turns import classify_turn
from ..detectors.text import noise
from ..detectors.text.values import as_bytes
from ..schemas.errors import LoopwardenError
from ..schemas.events import (
    CONTENT_FIELDS,
    Checkpoint,
    Event,
    ModelTurn,
    Pardon,
    Review,
    Stop,
    ToolCall,
)
from .redaction import Redactor

E = TypeVar("E", bound=Event)

_PROCESS_KEY = secrets.token_bytes(32)
_LEAST_BYTES = 1024
_CHECKPOINT_BYTES = 2**19  # a contract has to see the whole of a checkpoint's output
_MOST_DENOISED = 2**20
_LONGEST_PIECE = 2**15
_BREAKS = re.compile(rb'(\\n|,[" ]|><)')
_PIECES = re.compile(rb"(?:[^\n,]*[\n,]){0,200}")
_DIGITS_AS_LETTERS = str.maketrans("0123456789", "ghijklmnop")
_TURN_FORMS = {
    "text": "*",
    "degenerate": "* " * 24,
    "refusal": "invalid request *",
    "outage": "service error *",
    "error": "*",
}


class Scrubber:
    """Redacts secrets, and clips values of more than `max_bytes`.

    `private` sends digests in place of all arguments, outputs, texts and states. `patterns` are
    further regular expressions for secrets. Processes that share a session need to share a `key`.

    >>> Scrubber(key="k").value("postgres://app:hunter2@db/shop")
    'postgres://app:[redacted sha256:0cd9cde64b418f83]@db/shop'
    """

    def __init__(
        self,
        *,
        redact: bool = True,
        private: bool = False,
        max_bytes: int = 32_768,
        patterns: Iterable[str] = (),
        key: str | None = None,
    ) -> None:
        if max_bytes < _LEAST_BYTES:
            raise LoopwardenError(f"`max_bytes` is {max_bytes}; expected at least {_LEAST_BYTES}")
        key = key or os.environ.get("LOOPWARDEN_SCRUB_KEY")
        self._key = key.encode() if key else _PROCESS_KEY
        self._private, self._max_bytes = private, max_bytes
        patterns = (patterns,) if isinstance(patterns, str) else patterns
        self._redactor = Redactor(self._keyed, patterns) if redact else None

    def event(self, event: E) -> E:
        """A scrubbed copy."""
        changes = self._content(event)
        if self._redactor and event.labels:
            labels = self._redacted(event.labels)
            changes["labels"] = {name[:64]: _cut(value, 256) for name, value in labels.items()}
        if isinstance(event, Pardon | Stop | Review) and event.reason:
            changes["reason"] = _cut(self._redacted(event.reason), 1000)
        return msgspec.structs.replace(event, **changes)

    def value(self, value: Any, max_bytes: int | None = None) -> Any:
        """A JSON value without its secrets, and clipped if it is too large."""
        return self._fitted(value, max_bytes or self._max_bytes, _whole_pieces)

    def _fitted(self, value: Any, limit: int, kept: Callable[[bytes], int]) -> Any:
        if (text := as_bytes(value)) is None:
            return value
        if self._redactor:
            redacted = self._redactor.redacted(value, text)
            if redacted is not value:
                value, text = redacted, as_bytes(redacted) or b""
        return value if len(text) <= limit else _clipped(text, limit, kept)

    def _content(self, event: Event) -> dict[str, Any]:
        if isinstance(event, ToolCall):
            return self._content_of_call(event)
        if isinstance(event, ModelTurn):
            return {"text": self._sealed_text(event) if self._private else self._text(event.text)}
        names = next((CONTENT_FIELDS[k] for k in type(event).__mro__ if k in CONTENT_FIELDS), ())
        content = {name: getattr(event, name) for name in names}
        if self._private:
            return {name: self._sealed(value) for name, value in content.items()}
        is_checkpoint = isinstance(event, Checkpoint)
        limits = {"output": max(self._max_bytes, _CHECKPOINT_BYTES)} if is_checkpoint else {}
        return {name: self.value(value, limits.get(name)) for name, value in content.items()}

    def _content_of_call(self, event: ToolCall) -> dict[str, Any]:
        if self._private:
            call = classify(event)
            return {
                "args": self._sealed(call.parsed_args),
                "output": self._sealed_output(call),
                "state": self._sealed(event.state),
            }
        args = self.value(event.args)
        if type(args) is str and type(event.args) is dict:
            args = self._clipped_args(event)
        return {"args": args, "output": self.value(event.output), "state": self.value(event.state)}

    def _clipped_args(self, call: ToolCall) -> Any:
        """Clip each argument separately if that is enough, so a policy can ignore some by name."""
        each = {name: self.value(item, self._max_bytes // 2) for name, item in call.args.items()}
        if len(orjson.dumps(each)) <= self._max_bytes:
            return self._redacted(each)
        return self.value(classify(call).parsed_args)

    def _text(self, value: Any) -> Any:
        """Both ends are kept even with no line break to cut at, as in a reply of one word."""
        return self._fitted(value, self._max_bytes, len)

    def _redacted(self, value: Any) -> Any:
        if self._redactor is None:
            return value
        return self._redactor.redacted(value, orjson.dumps(value))

    def _sealed(self, value: Any) -> str | None:
        text = as_bytes(value)
        return None if text is None else f"sha256:{self._keyed(text)[:32]}"

    def _sealed_output(self, call: CallFacts) -> str | None:
        """Digests, with only what the detectors need to know of the kind and size of the reply."""
        if not (text := call.output):
            return None if text is None else ""
        digits = 32 if len(text) < RECEIPT else 64
        sealed = _marked(call, _digests(text, self._keyed, digits))
        return sealed if len(text) < RECEIPT else sealed.ljust(RECEIPT, ".")

    def _sealed_text(self, event: ModelTurn) -> str | None:
        """A digest, in a form that is classified as the text itself would have been."""
        turn = classify_turn(event)
        if turn.kind in ("unknown", "empty"):
            return "" if turn.kind == "empty" else None
        content = turn.gist if turn.failed else _without_noise(turn.text)
        # One word of letters, since the detectors pass over numbers and ids in prose.
        word = f"sha256:{self._keyed(content)[:24].translate(_DIGITS_AS_LETTERS)}_"
        return _TURN_FORMS[turn.kind].replace("*", word)

    def _keyed(self, content: bytes) -> str:
        return hmac.digest(self._key, content, "sha256").hex()


def _whole_pieces(text: bytes) -> int:
    """Cut after a count of lines or commas, not of bytes, so that noise does not move the cuts."""
    match = _PIECES.match(text)
    return match.end() if match else 0


def _clipped(text: bytes, limit: int, kept: Callable[[bytes], int]) -> str:
    """`kept` says how many bytes to keep, of those at either end that there is room for."""
    room = limit // 3
    head, tail = kept(text[:room]), len(text) - kept(text[: -room - 1 : -1])
    start, end = text[:head].decode(errors="ignore"), text[tail:].decode(errors="ignore")
    return f"{start}\n[clipped {_digests(text[head:tail], _plain, 32)}]\n{end}"


def _digests(text: bytes, digest: Callable[[bytes], str], digits: int) -> str:
    return f"sha256:{digest(_without_noise(text))[:digits]} id_f{digest(text)[:15]}"


def _without_noise(text: bytes) -> bytes:
    if len(text) > _MOST_DENOISED:
        return text
    clean = b"\n".join(sorted(map(_denoised_line, text.lower().split(b"\n"))))
    return text if noise.is_the_answer(text, clean) else clean


def _denoised_line(line: bytes) -> bytes:
    """Works in small pieces: a regex search holds the GIL, which blocks the agent's threads."""
    pieces = _BREAKS.split(line)
    return b"".join(noise.denoised(p) if len(p) <= _LONGEST_PIECE else p for p in pieces)


def _marked(call: CallFacts, digests: str) -> str:
    """The digests, amid words that are classified as the reply itself would have been."""
    service = "service error " if call.service_error else ""
    waiting = "pending " if call.waiting else ""
    if call.failure == "mentioned":
        return f"{waiting}{digests} {service or 'exit code 1 '}"
    kind = ""
    if call.failure:
        kind = service if service and call.failure == "refusal" else f"error {service}"
    elif call.empty:
        kind = "0 results "
    elif call.receipt:
        kind = "success "
    return kind + waiting + digests


def _plain(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _cut(value: Any, limit: int) -> Any:
    return value[:limit] if type(value) is str else value
