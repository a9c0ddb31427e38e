"""Runs the checks in order. Each needs only what the ones before it have found to work."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field

from ...client.connection import Connection
from ...client.kafka import wait_for_kafka
from ...history.readers.report import counted
from ...schemas.decisions import Decision
from ...schemas.errors import InvalidPolicy, LoopwardenError
from ...schemas.events import Event, Probe
from ...schemas.policy import Policy
from ..budgets import Latest, members, read_latest
from ..status import Lag, read_lag
from ..traffic import Traffic, read_traffic
from .checks import Check
from .policy import check_policy
from .probes import new_probe, probe_gateway, probe_partitions
from .rejections import check_rejections
from .sources import check_cost, check_sources
from .stops import Stops


@dataclass(frozen=True, kw_only=True)
class Target:
    """What to check. A part that is None is left out."""

    connection: Connection | None
    url: str | None
    token: str | None = field(repr=False)
    policy: Policy | None  # in the place of the workers'
    since: float
    last: int  # records of each events partition
    wait_seconds: float


async def diagnose(target: Target) -> list[Check]:
    probe, gateway = new_probe(), Check("gateway", "note", "Not checked: name one with --url")
    if target.url:  # first, since the gateway then writes the refusals that it has counted
        gateway = await probe_gateway(target.url, target.token, probe, target.wait_seconds)
    if target.connection is None:
        text = "Not checked, nor is what agents have sent: name it with --broker"
        return [Check("kafka", "note", text), gateway]
    try:
        answered = probe if gateway.result == "ok" else None
        return [gateway, *await _check_topics(target, target.connection, answered)]
    except (LoopwardenError, TimeoutError) as error:
        return [Check("kafka", "problem", str(error) or "Kafka has stopped answering"), gateway]


async def _check_topics(
    target: Target, connection: Connection, gateways_probe: Probe | None
) -> list[Check]:
    await wait_for_kafka(connection, target.wait_seconds)
    lags = await read_lag(connection)
    answers = await probe_partitions(connection, len(lags), target.wait_seconds)
    workers = await members(connection, connection.topics.worker_group)
    latest = await read_latest(connection)
    stops, probes = await Stops.read(connection, target.since), set[str]()

    def on_event(event: Event, at: float) -> None:
        stops.add(event, at)
        if isinstance(event, Probe):
            probes.add(event.session_id)

    traffic = await read_traffic(connection, target.last, target.since, on_event)
    checks = [
        _check_kafka(target, connection, traffic),
        _check_workers(workers, lags, answers, target.wait_seconds),
        *await check_rejections(connection, target.since),
        *check_sources(traffic),
        *check_cost(traffic, latest, target.since),
        *stops.checks(traffic.since, time.time()),
        *_check_settings(target.policy, answers, latest, traffic),
    ]
    if gateways_probe and gateways_probe.session_id not in probes:
        text = f"{target.url} writes to other topics than {connection.topics.events}"
        checks.append(Check("gateway", "problem", text, "Compare its --broker and --prefix"))
    return checks


def _check_kafka(target: Target, connection: Connection, traffic: Traffic) -> Check:
    since = time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(traffic.since))
    text = f"Read {connection.topics.events} at {connection.broker}, from {since}"
    return Check("kafka", "ok", text + ", as far as --last goes" * (traffic.since > target.since))


def _check_workers(
    workers: int, lags: list[Lag], answers: dict[int, Decision], seconds: float
) -> Check:
    if not (silent := [each for each in lags if each.partition not in answers]):
        text = f"{counted(workers, 'worker')} answered a probe in each of {len(lags)} partitions"
        return Check("workers", "ok", text)
    if not workers:
        text = "No worker is running, so nothing is judged"
        return Check("workers", "problem", text, "Start one with `loopwarden worker`")
    text = f"No answer in {seconds:g} s from {len(silent)} of {counted(len(lags), 'partition')}"
    text += f", with a lag of {sum(each.lag for each in silent):,}"
    advice = "A worker is behind, starting, hung, or of an earlier release: look at its log"
    return Check("workers", "problem", text, advice)


def _check_settings(
    given: Policy | None, answers: dict[int, Decision], latest: Latest, traffic: Traffic
) -> Iterator[Check]:
    hashes = sorted({answer.policy for answer in answers.values()})
    if len({*hashes, *([given.hash] if given else [])}) > 1:
        text = f"The workers' policy is {' or '.join(hashes)}"
        text += f", but the one given is {given.hash}" if given else ", not the same for all"
        yield Check("policy", "problem", text, "A worker logs why it has not reloaded its file")
    settings = [each for each in latest.settings if each.policy_hash in hashes]
    if settings and settings[-1].paused_until > time.time():
        advice = "End the pause with `loopwarden enforcement resume`"
        yield Check("stops", "problem", "Enforcement is paused", advice)
    try:
        if policy := given or (Policy(settings[-1].policy) if settings else None):
            yield from check_policy(policy, traffic)
        else:
            yield Check("policy", "note", "Not checked: no worker has sent it; pass --policy")
    except InvalidPolicy as error:
        yield Check("policy", "note", f"Not checked: the workers' is of a later release: {error}")
