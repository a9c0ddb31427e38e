"""`loopwarden hooks`"""

import json
import os
from urllib.parse import urlencode, urlsplit

import click

from ..streams.gateway.hooks import DIALECTS
from .options import GATEWAY_URL, UrlType, env_option
from .terminal import err


@click.command("hooks")
@click.argument("cli", type=click.Choice(list(DIALECTS)))
@env_option("--url", type=UrlType(), default=GATEWAY_URL, help="Where the CLI finds the gateway.")
@click.option("--agent", help="The agent's name in policies and decisions; by default the CLI's.")
@click.option(
    "--with-token",
    is_flag=True,
    help="Have the CLI send its LOOPWARDEN_TOKEN. Implied if that is set, or off loopback.",
)
def command(cli: str, url: str, agent: str | None, with_token: bool) -> None:
    """Print the settings that connect a coding CLI to the gateway."""
    from ..streams.web import is_loopback

    dialect = DIALECTS[cli]
    remote = not is_loopback(urlsplit(url).hostname or "")
    with_token = with_token or remote or bool(os.environ.get("LOOPWARDEN_TOKEN"))
    address = f"{url.rstrip('/')}/v1/hooks/{cli}"
    address += f"?{urlencode({'agent': agent})}" if agent else ""
    click.echo(json.dumps(dialect.settings(address, with_token), indent=2))
    err.print(f"Merge this into {dialect.settings_file}. {dialect.setup_note}", soft_wrap=True)
    if with_token:
        err.print("The CLI needs LOOPWARDEN_TOKEN in its environment.")
