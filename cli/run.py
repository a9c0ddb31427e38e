"""`loopwarden run`"""

import sys
from pathlib import Path
from typing import Any, cast

import click
import orjson

from ..client.connection import Connection
from ..schemas.bounds import Bounds
from .bounded_loops import EXIT_CODES, bounds_options, fleet_options, run_stage
from .options import TEXT, json_option


def _schema(ctx: click.Context, param: click.Parameter, path: Path | None) -> Any:
    if path is None:
        return None
    try:
        schema = orjson.loads(path.read_text("utf-8-sig"))
    except ValueError as error:
        raise click.BadParameter(f"{path} is not JSON in UTF-8: {error}") from None
    if not isinstance(schema, dict):
        raise click.BadParameter(f"{path} must hold a JSON object")
    return cast("dict[str, Any]", schema)


def _input(ctx: click.Context, param: click.Parameter, path: Path | None) -> Any:
    from ..client.runner import Loop, LoopRefused
    from ..client.runner.processes import to_text

    if path is None:
        return None
    if str(path) == "-":
        return to_text(sys.stdin.buffer.read())
    if not path.is_dir():
        return to_text(path.read_bytes())
    try:
        return Loop(path).checkpoints()[-1].output
    except LoopRefused as error:
        raise click.BadParameter(str(error)) from None
    except IndexError:
        raise click.BadParameter(f"the loop in {path} has no handoff yet") from None


@click.command(epilog=EXIT_CODES, context_settings={"allow_interspersed_args": False})
@click.option(
    "--state-dir",
    type=click.Path(file_okay=False, path_type=Path),
    required=True,
    help="A new folder for the checkpoints.",
)
@bounds_options
@click.option(
    "--until-schema",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    callback=_schema,
    help="Until the handoff matches this JSON Schema.",
)
@click.option("--until-file", multiple=True, metavar="PATH", help="Until this exists.")
@click.option(
    "--until-metric", type=TEXT, multiple=True, metavar="TEST", help="Until, say, 'score>=0.9'."
)
@click.option("--until-command", multiple=True, metavar="CMD", help="Until this exits with 0.")
@click.option(
    "--input",
    "first",
    type=click.Path(exists=True, allow_dash=True, path_type=Path),
    callback=_input,
    help="The first iteration's input: a file, - or another loop's state folder.",
)
@click.option("--allow-repeats", is_flag=True, help="Go on when handoffs stagnate or cycle.")
@click.option("--session-id", type=TEXT, help="The loop's name in the fleet.  [default: a new one]")
@click.option("--agent", type=TEXT, help="The agent's name in the fleet.")
@json_option
@fleet_options
@click.argument("arguments", metavar="-- COMMAND...", nargs=-1, required=True)
def command(
    state_dir: Path,
    bounds: Bounds,
    until_schema: dict[str, Any] | None,
    until_file: tuple[str, ...],
    until_metric: tuple[str, ...],
    until_command: tuple[str, ...],
    first: Any,
    allow_repeats: bool,
    session_id: str | None,
    agent: str | None,
    as_json: bool,
    connection: Connection | None,
    arguments: tuple[str, ...],
) -> None:
    """Repeat a command, within bounds, until it succeeds.

    What one iteration prints is the next one's standard input, and the last of it is printed at
    the end. At least one bound is needed. It reports only if a broker or a gateway is given.
    """
    from ..client.runner import Until

    if not bounds:
        raise click.UsageError(
            "no bound, no start: give --max-iterations, --max-seconds or --max-cost"
        )
    until = Until(
        schema=until_schema, metrics=until_metric, files=until_file, commands=until_command
    )
    run_stage(
        state_dir,
        connection,
        as_json,
        lambda loop: loop.run_async(
            arguments,
            bounds,
            until,
            input=first,
            session_id=session_id,
            agent=agent,
            stop_on_repeats=not allow_repeats,
        ),
    )
