"""`loopwarden patterns`."""

from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import click
import msgspec

from ..schemas.errors import LoopwardenError
from ..schemas.text import from_system, printable
from .source import Source, idle_option, labels_option, print_labels, source_options
from .terminal import err, out
from .writing import printing

if TYPE_CHECKING:
    from ..history.catalog import Catalog

CATALOG, PLAYBOOK = "catalog.jsonl", "playbook.md"


@click.command("patterns")
@source_options
@idle_option
@click.option(
    "--out",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    default="patterns",
    metavar="DIR",
    help="Where to write catalog.jsonl and playbook.md.",
)
@labels_option
@printing()
def command(source: Source, idle_seconds: int | None, folder: Path, labels: str | None) -> None:
    """Catalog how agents work: retry, verify, refine and four more.

    FILE is a transcript, a file of events, a folder of them, or - for standard input.
    """
    from ..history.catalog import Catalog
    from ..history.playbook import playbook

    finder = source.finder(labels, idle_seconds)
    catalog = Catalog(finder)
    with source.log(uses_cost=False) as log:
        with _drafts(folder) as drafts:
            with (drafts / CATALOG).open("wb") as lines:
                entries = catalog.entries_of_log(log)
                lines.writelines(msgspec.json.encode(entry) + b"\n" for entry in entries)
            if source.files and not log.report.formats:
                return  # nothing could be read, so what an earlier run wrote is kept
            (drafts / PLAYBOOK).write_text(playbook(catalog), "utf-8")
            for name in (CATALOG, PLAYBOOK):
                (drafts / name).replace(folder / name)
        _print_summary(catalog)
        print_labels(finder, advise=True)
        err.print(
            printable(from_system(f"Wrote {folder / CATALOG} and {folder / PLAYBOOK}")),
            soft_wrap=True,
        )


@contextmanager
def _drafts(folder: Path) -> Generator[Path]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=folder, prefix=".draft-") as drafts:
            yield Path(drafts)
    except OSError as error:
        raise LoopwardenError(f"cannot write to {folder}: {error.strerror}") from None


def _print_summary(catalog: "Catalog") -> None:
    from rich.table import Column, Table

    from ..history.playbook import share

    numbers = (Column(name, justify="right") for name in ("Instances", "Succeeded", "Runs"))
    table = Table("Pattern", *numbers, box=None, pad_edge=False)
    for pattern, found in catalog.patterns.items():
        instances = found.instances
        table.add_row(pattern, f"{instances.total:,}", share(instances), f"{found.runs.total:,}")
    out.print(table)
