"""`loopwarden policy`"""

from typing import Any, cast

import click
import msgspec
import tomli_w

from ..schemas.policy import load_policy
from .options import TEXT


@click.group("policy")
def command() -> None:
    """Check a policy file, or show the settings that apply."""


@command.command()
@click.argument("file")
def check(file: str) -> None:
    """Validate FILE, and print the hash that its decisions will carry."""
    click.echo(f"{file}: valid, hash {load_policy(file).hash}")


@command.command()
@click.argument("file", default="default")
@click.option("--agent", type=TEXT, help="Apply this agent's overrides.")
@click.option("--tool", type=TEXT, help="Apply this tool's overrides.")
def show(file: str, agent: str | None, tool: str | None) -> None:
    """Print every setting of FILE, or of a preset, as a policy file."""
    policy = load_policy(file)
    settings = _those_set(msgspec.to_builtins(policy.rules(agent, tool)))
    document: dict[str, Any] = {
        "version": 1,
        "idle_seconds": policy.idle_seconds,
        "defaults": settings,
    }
    if policy.budgets:
        document["budgets"] = policy.document["budgets"]
    click.echo(tomli_w.dumps(document), nl=False)


def _those_set(table: dict[str, Any]) -> dict[str, Any]:
    return {
        name: _those_set(cast("dict[str, Any]", value)) if isinstance(value, dict) else value
        for name, value in table.items()
        if value is not None
    }
