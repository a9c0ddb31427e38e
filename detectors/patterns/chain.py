"""Chain: something that one call returned is in the input of the next.

That something is a file, an id, an identifier or a whole phrase, and it must be new: what the
agent had already written itself, such as its working directory, was not passed on. Ordinary words,
hosts, directories and parts of a longer path never count. It is a success if the second call works.
"""

import re

from msgspec import Struct

from .steps import Instance, Step

_READ = 200  # characters of the input that are looked at
_IN_WORDS = b"_./@~-0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
_SPACED = bytes(byte if byte in _IN_WORDS or byte > 127 else 32 for byte in range(256))
_FILE = re.compile(rb"[\w.-]*\w\.[A-Za-z]\w{0,4}")
_NAME = re.compile(rb"[A-Za-z0-9][_@][A-Za-z0-9]|\d.*\d|[a-z][A-Z]")
_EVERYWHERE = {
    *(b"__init__.py", b"node_modules", b"site-packages", b"python3", b"utf-8", b"UTF-8", b"x86_64"),
    *(b"127.0.0.1", b"0.0.0.0", b"github.com", b"example.com"),
}


class Chain(Struct, array_like=True, gc=False):
    seq: int = 0
    output: bytes = b""  # of the last call
    written: bytes = b""  # the latest inputs, newest first

    def observe(self, step: Step, memory: int) -> Instance | None:
        effects, text = step.effects, step.text or ""
        # The agent writes an edit's content itself; only the path can come from the last output.
        line = (effects.path if effects.changes else text[:_READ].partition("\n")[0])[:_READ]
        given = line.encode(errors="replace")
        seq, output, written = self.seq, self.output, self.written
        self.seq, self.output = step.seq, b"" if effects.only_thinks else step.output
        # A terminal echoes all that was typed, not only the line that is looked at.
        rest = b"" if len(text) == len(line) else text[: memory // 2].encode(errors="replace")
        self.written = b" ".join((given, rest, written))[:memory]
        if effects.only_thinks or not output:
            return None
        words = given.translate(_SPACED).split()
        for word in words:
            if len(word) > 4 and not (word.isalpha() and word.islower()):
                name = word.rpartition(b"/")[2]
                if output.find(name) >= 0 > written.find(name) and _passed_on(word, name, output):
                    return Instance("chain", (seq, step.seq), step.ok, word.decode(errors="ignore"))
        if len(words) > 1 and len(given) >= 12 and output.find(given) >= 0 > written.find(given):
            return Instance("chain", (seq, step.seq), step.ok, line)
        return None


def _passed_on(word: bytes, name: bytes, output: bytes) -> bool:
    """Whether the output holds the whole of a word that would not be there by chance."""
    if len(name) < 4 or word in _EVERYWHERE or word.startswith(b"-") or word == b"//" + name:
        return False  # `//name` is the host of a web address
    is_path = name != word
    if not (_FILE.fullmatch(name) or (_NAME.search(name) and not (is_path and _is_folder(word)))):
        return False
    spaced = b" %s " % output.translate(_SPACED).replace(b". ", b"  ").removesuffix(b".")
    wanted, end = b"/" + word.lstrip(b"./"), 0
    while (start := spaced.find(name + b" ", end)) >= 0:
        end = start + len(name)
        found = spaced[spaced.rfind(b" ", 0, start) + 1 : end].lstrip(b"./")
        # One may be absolute and the other relative.
        if found not in _EVERYWHERE and (
            wanted.endswith(b"/" + found) or (b"/" + found).endswith(wanted)
        ):
            return True
    return False


def _is_folder(path: bytes) -> bool:
    """A path with no extension is taken for a folder, but a web address likely ends in an id."""
    return not path.startswith(b"//")
