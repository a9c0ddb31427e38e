"""`loopwarden convert`"""

import click

from ..schemas.wire import encode
from .reading import files_argument, prices_option, read_events
from .terminal import print_json_line


@click.command()
@files_argument
@prices_option
@click.option("--json", is_flag=True, hidden=True, expose_value=False)
def command(files: tuple[str, ...], prices: str | None) -> None:
    """Print any known transcript as events.

    Reads gptme, Claude Code, Codex, OpenAI and Anthropic message lists, SWE-agent, OpenHands,
    ATIF and OTLP spans, and prints JSON Lines. Files may be gzipped, folders are walked, and -
    is standard input.
    """
    for event in read_events(files, prices):
        print_json_line(encode(event))
