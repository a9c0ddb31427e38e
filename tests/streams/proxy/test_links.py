"""The stored format of links, and the order in which they may arrive."""

import msgspec
import pytest
from msgspec.structs import replace

from loopwarden.streams.proxy.links import Link, Links

VERSION_1 = b"""{"v": 1, "id": "a1", "session_id": "s/1", "parent": "s", "call_count": 1,
"traits": [1, 2, true, 3, true], "keys": [18446744073709551615],
"calls": [["bash", {"command": "ls"}, "call_1"]]}"""
LINK = msgspec.json.decode(VERSION_1, type=Link)


def test_version_1_opens_and_a_later_one_is_refused():
    assert (LINK.keys, LINK.waits, LINK.traits.last_prompt) == ((2**64 - 1,), True, 3)
    assert LINK.calls[0].args == {"command": "ls"}
    with pytest.raises(msgspec.ValidationError, match=r"\$\.v"):
        msgspec.json.decode(VERSION_1.replace(b'"v": 1', b'"v": 2'), type=Link)


def test_a_reply_stays_answered_when_its_link_arrives_again():
    links = Links()
    links.add(LINK)
    links.add(answered := replace(LINK, waits=False, answer=0))
    links.receive(LINK)
    assert (links.waiting(LINK.keys), links.find(LINK.keys)) == (None, answered)
