"""The ACLs that each role needs. Read and Write imply Describe."""

from typing import Literal

from msgspec import Struct

from ..client.topic_table import Layout, all_topics
from ..schemas.topics import Topics


class Acl(Struct, frozen=True):
    operation: str
    kind: Literal["topic", "group"]
    names: tuple[str, ...]


def roles(names: Topics) -> dict[str, list[Acl]]:
    """No role needs its DescribeConfigs to work: without that, topics go unchecked."""
    events, control, shadow = names.events, names.control, names.shadow
    dead_letter, totals, links = names.dead_letter, names.totals, names.proxy_links
    public = events, control, shadow, dead_letter, totals
    sessions, minutes = names.worker_changelog, names.fleet_changelog
    fleet_groups = names.fleet_group, f"{names.fleet_group}.webhook", f"{names.fleet_group}.slack"
    every_topic = [spec.name for spec in all_topics(names, Layout())]
    return {
        "agent": [_topics("Write", events), _topics("Read", control)],
        "subscriber": [_topics("Read", control, shadow)],
        "operator": [
            _topics("Write", events),
            _topics("Read", *public, minutes),
            _groups("Describe", names.worker_group, names.fleet_group),
        ],
        "gateway": [
            _topics("Write", events, dead_letter),
            _topics("Read", control),
            _topics("DescribeConfigs", events, control, dead_letter),
        ],
        "proxy": [
            _topics("Write", events, dead_letter, links),
            _topics("Read", control, links),
            _topics("DescribeConfigs", events, control, dead_letter, links),
        ],
        "worker": [
            _topics("Write", *public, sessions),
            _topics("Read", events, sessions),
            _topics("DescribeConfigs", *public, sessions),
            _groups("Read", names.worker_group),
        ],
        "fleet": [
            _topics("Write", events, control, shadow, totals, minutes),
            _topics("Read", events, control, dead_letter, totals, minutes),
            _topics("DescribeConfigs", *public, minutes),
            _groups("Read", *fleet_groups),
            _groups("Describe", names.worker_group),
        ],
        "admin": [
            _topics(each, *every_topic) for each in ("Create", "Describe", "DescribeConfigs")
        ],
    }


def _topics(operation: str, *names: str) -> Acl:
    return Acl(operation, "topic", names)


def _groups(operation: str, *names: str) -> Acl:
    return Acl(operation, "group", names)
