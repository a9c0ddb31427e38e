"""What is kept of a request to a model, once its body has been let go."""

from dataclasses import dataclass
from typing import Self

from aiohttp import web

from ...history.readers.api_bodies import stored_conversation
from ...history.readers.content import Record
from ...history.readers.replies import name_of
from .apis import Api
from .ids import Ids, ids_of
from .privacy import Secrets

_LONGEST_WORD = 1000  # bytes; anything longer is an image, or is encrypted


@dataclass(frozen=True)
class ModelRequest:
    api: Api
    ids: Ids
    secrets: Secrets
    model: str | None
    is_streamed: bool
    is_stored: bool  # so that the next request need not repeat its reply
    conversation_id: object
    text_bytes: int

    @classmethod
    def of(
        cls, request: web.Request, api: Api, body: Record, raw: bytes, agent: str | None
    ) -> Self:
        return cls(
            api,
            ids_of(request.headers, body, agent),
            Secrets(request.headers, request.query),
            name_of(api.model(request.path, body)),
            api.is_streamed(request.path, body),
            api.stores_replies and body.get("store") is not False,
            stored_conversation(body),
            len(raw) - _opaque_bytes(raw),
        )


def _opaque_bytes(body: bytes) -> int:
    """Counted in whole blocks, which is close enough and takes next to no time."""
    starts = range(0, len(body) - _LONGEST_WORD, _LONGEST_WORD)
    return _LONGEST_WORD * sum(_is_opaque(body[at : at + _LONGEST_WORD]) for at in starts)


def _is_opaque(block: bytes) -> bool:
    return b" " not in block and b'"' not in block and b"\\u" not in block and block.isascii()
