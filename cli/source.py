"""Where the commands on past runs get them: from files, or from a range of the events topic."""

import functools
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from ..client.connection import KAFKA_SETTINGS, Connection
from .options import Command, TimeType, kafka_options, with_options
from .progress import progress
from .reading import print_problem, print_unpriced, reading
from .terminal import err

if TYPE_CHECKING:
    from ..history.replay import Log, LogEntry
    from ..history.runs import RunFinder

_OPTIONS = (
    click.argument("files", nargs=-1, metavar="[FILE]..."),
    # Eager, since the Kafka options ask for it before they read their variables.
    click.option(
        "--from-topic", is_flag=True, is_eager=True, help="Read the events topic instead of files."
    ),
    click.option(
        "--since", type=TimeType(), help="From this time on: ISO 8601, epoch seconds, or 2h."
    ),
    click.option("--until", type=TimeType(), help="Up to this time."),
)

labels_option = click.option(
    "--labels",
    metavar="FILE",
    help="JSON Lines with `session_id` and `outcome`. It overrules reviews and `session_end`.",
)
idle_option = click.option(
    "--idle-seconds",
    type=click.IntRange(1),
    help="The workers' idle_seconds, if it is not the default: on the topic, it ends a run.",
)


@dataclass(frozen=True)
class Source:
    files: tuple[str, ...]  # none, for the topic
    connection: Connection
    since: float | None
    until: float | None

    def finder(self, labels: str | None, idle_seconds: float | None) -> "RunFinder":
        """What divides this source into runs. `labels` is the path of a labels file."""
        from ..history.outcomes import read_labels
        from ..history.runs import RunFinder

        known = read_labels(labels) if labels else {}
        return RunFinder(known, idle_seconds, self.since, self.until)

    @contextmanager
    def log(
        self, prices: str | None = None, *, for_labels: bool = True, uses_cost: bool = True
    ) -> Generator["Log"]:
        """Do the whole job inside the block: what could not be read is an error when it ends.

        `for_labels` also reads, around a range, what its `finder` needs.
        """
        from ..history.readers import Report
        from ..history.replay import FileLog
        from ..history.topic import TopicLog

        if self.files:
            with reading(self.files, prices, uses_cost=uses_cost) as events:
                yield _WithProgress(FileLog(events), events.measure, "calls")
            return
        report = Report(on_problem=print_problem)
        log = TopicLog(self.connection, self.since, self.until, report, for_labels=for_labels)

        def print_report() -> None:
            err.print(log.summary(), style="dim", soft_wrap=True)
            if uses_cost:
                remedy = "give their prices to the client or gateway that sends them"
                print_unpriced([*log.unpriced], remedy)

        yield _WithProgress(log, log.measure, "records", print_report)


class _WithProgress:
    """A log that shows, if it takes long, how far it has been read."""

    def __init__(
        self,
        log: "Log",
        measure: Callable[[], tuple[int, int, int]],
        unit: str,
        when_read: Callable[[], None] = lambda: None,
    ) -> None:
        self.report, self.refuse = log.report, log.refuse
        self._log, self._measure, self._unit, self._when_read = log, measure, unit, when_read

    def __iter__(self) -> Iterator["LogEntry"]:
        with progress(self._measure, self._unit):
            yield from self._log
        self._when_read()


def source_options(command: Command) -> Command:
    """Add FILE, `--from-topic`, its range and the Kafka flags, and pass them as one `source`."""

    @functools.wraps(command)
    def with_source(
        files: tuple[str, ...],
        from_topic: bool,
        since: float | None,
        until: float | None,
        connection: Connection,
        **options: Any,
    ) -> Any:
        source = Source(files, connection, since, until)
        _check(source, from_topic)
        return command(source=source, **options)

    decorated: Any = with_options((*_OPTIONS, kafka_options), with_source)
    for option in decorated.__click_params__:
        if option.name in KAFKA_SETTINGS:
            option.resolve_envvar_value = functools.partial(_variable_for_topic, option)
    return decorated


def _variable_for_topic(option: click.Option, ctx: click.Context) -> str | None:
    """Files need no Kafka, so a mistake in one of its variables must not matter to them."""
    if ctx.params.get("from_topic") is not True:
        return None
    return click.Option.resolve_envvar_value(option, ctx)


def _check(source: Source, from_topic: bool) -> None:
    since, until = source.since, source.until
    given = click.get_current_context().get_parameter_source
    if from_topic == bool(source.files):
        raise click.UsageError("give either files or --from-topic")
    if source.files and (since is not None or until is not None):
        raise click.UsageError("--since and --until go with --from-topic")
    if source.files and given("idle_seconds") is ParameterSource.COMMANDLINE:
        raise click.UsageError("--idle-seconds goes with --from-topic: in a file, nothing expires")
    if from_topic and given("prices") is ParameterSource.COMMANDLINE:
        raise click.UsageError("--prices goes with files: the topic has the costs that workers saw")
    if since is not None and until is not None and since >= until:
        raise click.UsageError("--since must be earlier than --until")


def print_labels(finder: "RunFinder", *, advise: bool = False) -> None:
    """Say how the runs were labelled and, with `advise`, how to get labels if there are none."""
    from ..history.labelling import HOW_TO_LABEL

    counts = finder.counts()
    lines = counts.summary()
    if advise and not counts.has_labels:
        lines.append(f"To label runs, {HOW_TO_LABEL}.")
    for line in lines:
        err.print(line, style="dim", soft_wrap=True)
