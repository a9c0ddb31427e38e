"""Reading stored state.

It is MessagePack with the fields by position, so a class or a field can be renamed. Add a
field only at the end and with a default; never remove, reorder or retype one, nor change a stored
literal, without a new version and a migration.
"""

from typing import TypeVar

import msgspec

from ...schemas.errors import LoopwardenError

Stored = TypeVar("Stored", bound=msgspec.Struct)


def unpack(data: bytes, kind: type[Stored]) -> Stored:
    try:
        return msgspec.msgpack.decode(data, type=kind)
    except msgspec.DecodeError as error:
        raise LoopwardenError(
            f"stored state is damaged, or from a later release than this one (format 1): {error}"
        ) from None
