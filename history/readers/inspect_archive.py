"""Inspect's `.eval`: a zip file with a header, and a member for each epoch of each sample."""

import copy
import io
import zipfile
from collections.abc import Callable, Iterator
from typing import Any

from .files import DAMAGE, zstd_content
from .values import MAX_VALUE_BYTES, Damaged, Parsed, loads

MAGIC = b"PK\x03\x04"

_HEADERS = ("header.json", "_journal/start.json")  # a log that is being written has the second
_ZSTD = 93


def members(file: io.BufferedReader, on_error: Callable[[str], None]) -> Iterator[Parsed]:
    """The header, and then each sample. One that cannot be read is reported and left out."""
    try:
        archive = zipfile.ZipFile(file)
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        yield 1, Damaged("a zip file that is cut short, damaged or comes through a pipe"), 0
        return
    names = dict.fromkeys(archive.namelist())  # a sample that was written again counts once
    if (header := next((name for name in _HEADERS if name in names), None)) is None:
        yield 1, Damaged("a zip file that is no Inspect log; unpack it first"), 0
        return
    samples = [name for name in names if name.startswith("samples/") and name.endswith(".json")]
    if any(name.endswith("/sample.json") for name in samples):
        on_error("it has chunked samples, which are not read; use the log that it was made from")
        samples = [name for name in samples if "_epoch_" in name.rpartition("/")[2]]
    for number, name in enumerate((header, *samples), 1):
        value = _value_of(archive, archive.getinfo(name))
        if isinstance(value, Damaged):
            on_error(f"{name:.200}: {value.reason}")
        else:
            yield number, value if name == header else {"samples": [value]}, 0


def _value_of(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Any:
    if member.file_size > MAX_VALUE_BYTES:
        return Damaged(f"it is {member.file_size:,} bytes; the limit is {MAX_VALUE_BYTES:,}")
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, _ZSTD):
        return Damaged("it is compressed with neither deflate nor zstd")
    try:
        return loads(_content(archive, member))
    except (*DAMAGE, zipfile.BadZipFile, RuntimeError) as error:
        return Damaged(str(error) or "it is cut short")


def _content(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    """No more than the size that it declares."""
    if member.compress_type != _ZSTD:
        with archive.open(member) as content:
            return content.read(member.file_size)
    # Inspect may write several frames, and `zipfile` would read only the first.
    raw = copy.copy(member)
    raw.compress_type, raw.file_size = zipfile.ZIP_STORED, member.compress_size
    del raw.CRC
    with archive.open(raw) as frames, zstd_content(frames) as content:
        return content.read(member.file_size)
