"""Options that several commands share."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import fields
from typing import Any

import click

from ..client.connection import SASL_MECHANISMS, Connection
from ..schemas.errors import InvalidPolicy
from ..schemas.policy import PRESETS, Policy, load_policy

Command = Callable[..., Any]

PORT = click.IntRange(1, 65535)


def env_option(flag: str, *names: str, **settings: Any) -> Callable[[Command], Command]:
    """An option that can also be set by its `LOOPWARDEN_*` variable, or by `envvar`."""
    variable = "LOOPWARDEN_" + flag.removeprefix("--").upper().replace("-", "_")
    settings.setdefault("envvar", variable)
    return click.option(flag, *names, show_envvar=True, **settings)


def with_options(options: Sequence[Callable[[Command], Command]], command: Command) -> Command:
    """As if the options stood above the command as decorators, in this order."""
    for option in reversed(options):
        command = option(command)
    return command


_CONNECTION_OPTIONS = (
    env_option("--broker", default=Connection.broker, metavar="HOST:PORT", help="Kafka's address."),
    env_option("--prefix", default=Connection.prefix, help="Names the topics and groups."),
    env_option("--tls", is_flag=True, help="Connect to Kafka over TLS."),
    env_option("--tls-ca", metavar="FILE", help="Trust this CA; implies --tls."),
    env_option("--tls-cert", metavar="FILE", help="A client certificate; implies --tls."),
    env_option("--tls-key", metavar="FILE", help="Its key, if not in the same file."),
    env_option(
        "--sasl-mechanism",
        type=click.Choice(SASL_MECHANISMS),
        default="PLAIN",
        metavar="NAME",
        help=f"One of {', '.join(SASL_MECHANISMS)}.",
    ),
    env_option("--sasl-username", help="Log in to Kafka with SASL."),
    env_option("--sasl-password", help="Prefer the variable: flags show in process lists."),
)


def kafka_options(command: Command) -> Command:
    """Add the Kafka flags, and pass them to the command as one `connection`."""

    @functools.wraps(command)
    def with_connection(**options: Any) -> Any:
        connection = Connection(**{f.name: options.pop(f.name) for f in fields(Connection)})
        return command(connection=connection, **options)

    return with_options(_CONNECTION_OPTIONS, with_connection)


class PolicyType(click.ParamType):
    """A policy file or the name of a preset, loaded."""

    name = "file"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> Policy:
        try:
            return value if isinstance(value, Policy) else load_policy(value)
        except InvalidPolicy as error:
            self.fail(str(error), param, ctx)


POLICY_HELP = f"A TOML policy file, or a preset: {', '.join(PRESETS)}."
policy_option = env_option("--policy", type=PolicyType(), default="default", help=POLICY_HELP)
reloaded_policy_option = env_option(
    "--policy", default="default", metavar="FILE", help=f"{POLICY_HELP} Reloaded when it changes."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON Lines.")
