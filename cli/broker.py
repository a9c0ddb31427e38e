"""`loopwarden broker`"""

from pathlib import Path

import click

from .local import StartupProgress, check_forever, data_dir_option, notice, until_signalled
from .options import PORT


@click.command("broker")
@click.option("--port", type=PORT, default=9092, help="The loopback port to listen on.")
@data_dir_option
def command(port: int, data_dir: Path) -> None:
    """Run a local Apache Kafka, with no Docker.

    Kafka is downloaded the first time, and needs Java 17 or later.
    """
    with until_signalled(), StartupProgress() as progress:
        from ..streams.broker import LocalBroker

        with LocalBroker(port, data_dir, on_progress=progress) as broker:
            progress.done()
            notice(f"Kafka is ready at {broker.address}, with its data in {broker.data_dir}")
            check_forever(broker.check)
