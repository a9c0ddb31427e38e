"""What the commands that start a local Kafka share."""

import signal
import sys
import time
from collections.abc import Callable, Generator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NoReturn, Self

import click
from platformdirs import user_data_path
from rich.text import Text

from ..schemas.errors import LoopwardenError
from .options import env_option
from .terminal import err

data_dir_option = env_option(
    "--data-dir",
    type=click.Path(file_okay=False, path_type=Path),
    default=user_data_path("loopwarden"),
    show_default="your user data folder",
    help="Where the data and the logs are kept between runs.",
)


@contextmanager
def until_signalled() -> Generator[None]:
    """SIGTERM, Ctrl-C and a closed terminal all leave the block, which is a normal end."""
    if sys.platform == "win32":
        raise LoopwardenError("the local Kafka needs Linux or macOS; use WSL or Docker Compose")
    interrupt_on_signals()
    with suppress(KeyboardInterrupt):
        yield


def interrupt_on_signals() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as it is under nohup
        signal.signal(signal.SIGHUP, signal.default_int_handler)


def check_forever(check: Callable[[], None]) -> NoReturn:
    while True:
        check()
        time.sleep(0.5)


class StartupProgress:
    """Progress on standard error: a spinner on a terminal, and plain lines elsewhere."""

    def __init__(self) -> None:
        self._spinner = err.status("")
        self._spinning = False

    def __enter__(self) -> Self:
        self._spinning = err.is_terminal
        if self._spinning:
            self._spinner.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.done()

    def __call__(self, message: str) -> None:
        if self._spinning:
            self._spinner.update(Text(message))
        else:
            notice(message)

    def done(self) -> None:
        if self._spinning:
            self._spinning = False
            self._spinner.stop()


def notice(message: str) -> None:
    err.print(message, soft_wrap=True)
