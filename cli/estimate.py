"""`loopwarden estimate`"""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click
import msgspec
from msgspec.structs import astuple
from rich.table import Column, Table

from ..schemas.text import printable
from .options import json_option
from .reading import prices_option
from .source import Source, idle_option, labels_option, print_labels, source_options
from .terminal import err, out, print_json_line
from .tune import Share
from .writing import printing

if TYPE_CHECKING:
    from ..history.tuning.estimation import Estimate

_FLAGS = ("--max-iterations", "--max-seconds", "--max-cost", "--max-tokens")


@click.command()
@source_options
@idle_option
@labels_option
@click.option("--share", type=Share(), default=0.95, help="The share of good runs that must fit.")
@prices_option
@json_option
@printing()
def command(
    source: Source,
    idle_seconds: int | None,
    labels: str | None,
    share: float,
    prices: str | None,
    as_json: bool,
) -> None:
    """Suggest bounds that most successful runs would fit in.

    It reads events, transcripts, the state folders of `loopwarden run`, or the events topic.
    """
    from ..client.runner.folder import StateFolder
    from ..history.readers.report import counted
    from ..history.tuning.archive import archived_log
    from ..history.tuning.estimation import estimates, good_loop, good_run

    names = [name for given in source.files for name in _state_folders_in(given)]
    folders = [name for name in names if Path(name, "loop.json").is_file()]
    loops = [loop for name in folders if (loop := good_loop(StateFolder(name)))]
    others = tuple(name for name in names if name not in folders)
    if folders and not others:
        _show(estimates(loops, share), share, as_json)
        return
    finder = source.finder(labels, idle_seconds)
    with replace(source, files=others).log(prices) as log, archived_log(log, finder) as runs:
        if others and not (log.report.formats or loops):
            return  # the log says why
        print_labels(finder)
        good = [*loops, *filter(None, map(good_run, runs))]
        _show(estimates(good, share), share, as_json)
        if cut_short := sum(run.cut_short for run in good):
            note = "Each counts only if it had outgrown the bounds, and then as a lower bound."
            err.print(
                f"Good but cut short by a stop: {counted(cut_short, 'run')}. {note}", soft_wrap=True
            )


def _state_folders_in(name: str) -> list[str]:
    """The entries of a folder that holds state folders. Any other name is returned as it is."""
    holds_loops = any(Path(name).glob("*/loop.json"))
    return sorted(map(str, Path(name).iterdir())) if holds_loops else [name]


def _show(estimates: Sequence["Estimate"], share: float, as_json: bool) -> None:
    if as_json:
        for estimate in estimates:
            print_json_line(msgspec.json.encode(estimate))
    else:
        limits = zip(_FLAGS, astuple(estimates[0].bounds), strict=True)
        flags = " ".join(f"{flag} {limit:.12g}" for flag, limit in limits if limit)
        out.print(_table(estimates), "")
        out.print(f"For all runs: {flags}", soft_wrap=True)
    if few := [_name(estimate) for estimate in estimates if not estimate.enough_runs]:
        needed = math.ceil(share / (1 - share) - 1e-9)
        err.print(
            f"Too few runs to promise {share * 100:g}% ({', '.join(few)}). "
            f"That takes {needed:,} successful runs; these bounds only fit those seen.",
            style="yellow",
            soft_wrap=True,
        )


def _table(estimates: Sequence["Estimate"]) -> Table:
    titles = ("Runs", "Iterations", "Seconds", "Dollars", "Tokens", "Fit")
    columns = (Column(title, justify="right", no_wrap=True) for title in titles)
    table = Table(Column("Agent", overflow="fold"), *columns, box=None, pad_edge=False)
    for each in estimates:
        limits = (f"{limit:,.12g}" if limit else "–" for limit in astuple(each.bounds))
        table.add_row(_name(each), f"{each.runs:,}", *limits, f"{each.fit:.1%}")
    return table


def _name(estimate: "Estimate") -> str:
    return printable(estimate.agent, 80) if estimate.agent else "All runs"
