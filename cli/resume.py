"""`loopwarden resume`"""

from pathlib import Path

import click

from ..client.connection import Connection
from ..schemas.bounds import Bounds
from .bounded_loops import EXIT_CODES, bounds_options, fleet_options, run_stage
from .options import json_option


@click.command(epilog=EXIT_CODES)
@click.argument("state_dir", type=click.Path(exists=True, file_okay=False, path_type=Path))
@bounds_options
@json_option
@fleet_options
def command(state_dir: Path, bounds: Bounds, as_json: bool, connection: Connection | None) -> None:
    """Go on with a loop from its last checkpoint.

    Bounds are a further allowance, counted from now. Without any, a loop that a bound stopped is
    granted that bound once more, and one that was interrupted has what it had left.
    """
    run_stage(state_dir, connection, as_json, lambda loop: loop.resume_async(bounds=bounds))
