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

_BLOCK = 4096  # bytes; one with no break in it is part of an image, or is encrypted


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
    starts = range(0, len(body) - _BLOCK, _BLOCK)
    unspaced = (body[at : at + _BLOCK] for at in starts if body.find(b" ", at, at + _BLOCK) < 0)
    return _BLOCK * sum(b'"' not in b and b"\\u" not in b and b.isascii() for b in unspaced)
