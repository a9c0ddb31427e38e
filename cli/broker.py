"""`loopwarden broker`"""

from pathlib import Path

import click

from .local import Steps, data_dir_option, keep, notice, until_signalled
from .options import PORT


@click.command("broker")
@click.option("--port", type=PORT, default=9092, help="The loopback port to listen on.")
@data_dir_option
def command(port: int, data_dir: Path) -> None:
    """Run a local Apache Kafka, with no Docker.

    Kafka is downloaded the first time, and needs Java 17 or later.
    """
    with until_signalled(), Steps() as steps:
        from ..streams.broker import LocalBroker

        with LocalBroker(port, data_dir, on_progress=steps) as broker:
            steps.done()
            notice(f"Kafka is ready at {broker.address}, with its data in {broker.data_dir}")
            keep(broker.check)
