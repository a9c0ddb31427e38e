"""`loopwarden convert`"""

import click

from ..schemas.wire import encode
from .reading import prices_option, reading, with_progress
from .source import Source, idle_option, print_labels, source_options
from .terminal import print_json_line
from .writing import printing


@click.command()
@source_options
@idle_option
@prices_option
@click.option("--json", is_flag=True, hidden=True, expose_value=False)
@printing()
def command(source: Source, idle_seconds: int | None, prices: str | None) -> None:
    """Print any known transcript as events.

    Reads the logs of coding agents and evaluations, requests and responses of model APIs, and
    spans, and prints JSON Lines. Files may be compressed with gzip or zstd, folders are walked,
    and - is standard input.

    With --from-topic it prints the runs in the events topic, each with its reviews.
    """
    from ..history.export import as_file
    from ..history.tuning.archive import archived_log

    if source.files:
        with reading(source.files, prices) as events:
            for event in with_progress(events):
                print_json_line(encode(event))
        return
    finder = source.finder(None, idle_seconds)
    with source.log() as log, archived_log(log, finder) as runs:
        for event in as_file(runs):
            print_json_line(encode(event))
    print_labels(finder, advise=True)
