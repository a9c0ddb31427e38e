"""From the paths that a person gives to open streams."""

import gzip
import io
import os
import re
import sys
import zlib
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import IO, Any, cast

from ...schemas.text import from_system

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

STDIN = "-"
DAMAGE = (OSError, EOFError, zlib.error, zstd.ZstdError)  # what reading a file may raise
_BUFFER = 2**18
_GZIP = b"\x1f\x8b"
_ZSTD = re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18")  # a frame, or one to be skipped
_DATA_FILE = re.compile(r"(\.(jsonl?|ndjson|traj|eval|pb|binpb))+(\.gz|\.zstd?)?$", re.IGNORECASE)
_ONE_EVENT = re.compile(r"(?:^|/)(?:event-(\d+)-[\w-]+|events/(\d+))\.json$")  # OpenHands
_NEVER_WALKED = {".git", "node_modules", "__pycache__", "__MACOSX"}
# What agents keep beside a transcript: its other branches, its index, its settings.
_COMPANION = re.compile(
    r"/(branches/[^/]+\.jsonl|[^/]+\.meta\.json|sessions-index\.json|base_state\.json"
    r"|task_metadata\.json|context_history\.json|history_item\.json|\d{13}_\w{5}\.json"  # Cline's
    r"|checkpoints/\d{4}-\d\d-\d\dT[^/]+\.json"  # Gemini CLI's copies of a session, for /restore
    r"|logs\.json|listing\.json|eval-set\.json|preds\.json"  # lists of a batch's runs
    r"|tool-results/[^/]+|\._[^/]+)$"
)
_GENERIC_NAMES = {
    "conversation",
    "trajectory",
    "events",
    "messages",
    "transcript",
    "agent",
    "full",
    "api_conversation_history",
}


@dataclass(frozen=True)
class Input:
    """A file, or the files of a run that keeps each event in its own."""

    paths: tuple[str, ...]
    expected: bool = True  # whether it should hold runs, or was merely found in a folder
    companion: bool = False

    @property
    def path(self) -> str:
        if self.paths == (STDIN,):
            return "stdin"
        return self.paths[0] if len(self.paths) == 1 else str(Path(self.paths[0]).parent)

    @property
    def name(self) -> str:
        """The file's name, or its folder's where every run's file is called the same."""
        path = Path(from_system(str(Path(self.path).absolute())))
        names = [_DATA_FILE.sub("", path.name), *(parent.name for parent in path.parents)]
        return next((name for name in names if name and name not in _GENERIC_NAMES), path.name)

    @property
    def size(self) -> int:
        return sum(os.path.getsize(path) for path in self.paths if os.path.isfile(path))


def find(paths: Iterable[str | os.PathLike[str]], on_error: Callable[[str], None]) -> list[Input]:
    found: list[Input] = []
    for path in (os.fspath(each) for each in paths):
        if path != STDIN and os.path.isdir(path):
            inside = list(_walk(path, on_error))
            if not inside:
                on_error(f"{path}: the folder holds no files")
            found += inside
        else:
            found.append(Input((path,)))
    return list(_gathered(found))


def _walk(top: str, on_error: Callable[[str], None]) -> Iterator[Input]:
    for folder, folders, names in os.walk(top, onerror=lambda e: on_error(str(e))):
        folders[:] = sorted(set(folders) - _NEVER_WALKED)
        for path in (os.path.join(folder, name) for name in sorted(names, key=_main_first)):
            if os.path.isfile(path):
                companion = bool(_COMPANION.search("/" + Path(path).as_posix()[len(top) - 1 :]))
                yield Input((path,), bool(_DATA_FILE.search(path)), companion)


def _main_first(name: str) -> tuple[str, int, str]:
    """`trajectory.json` refers to `trajectory.cont-1.json`, and so is read before it."""
    return name.partition(".")[0], name.count("."), name


def _gathered(inputs: list[Input]) -> Iterator[Input]:
    def number(each: Input) -> int:
        match = _ONE_EVENT.search(Path(each.path).as_posix())
        return int(match[1] or match[2]) if match else -1

    for folder, group in groupby(inputs, lambda i: number(i) >= 0 and Path(i.path).parent):
        if folder:
            yield Input(tuple(each.path for each in sorted(group, key=number)))
        else:
            yield from group


@contextmanager
def opened(path: str) -> Generator[tuple[io.BufferedReader, io.BufferedReader]]:
    """The file's content, unzipped if need be, and the file itself, whose position is progress."""
    with ExitStack() as stack:
        name = sys.stdin.fileno() if path == STDIN else path
        file = stack.enter_context(open(name, "rb", _BUFFER, closefd=path != STDIN))
        content = file = cast("io.BufferedReader", file)
        if (start := file.peek(4)).startswith(_GZIP) or _ZSTD.match(start):
            packed = zstd_content(file) if _ZSTD.match(start) else gzip.GzipFile(fileobj=file)
            content = cast("io.BufferedReader", io.BufferedReader(_Unzipped(packed), _BUFFER))
        yield content, file


def zstd_content(file: IO[bytes]) -> io.BufferedIOBase:
    """Of all its frames."""
    return zstd.ZstdFile(file)


class _Unzipped(io.RawIOBase):
    """Returns all that it can read of a truncated file before it raises."""

    def __init__(self, zipped: io.BufferedIOBase) -> None:
        self._zipped = zipped

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._zipped.readinto1(buffer)
