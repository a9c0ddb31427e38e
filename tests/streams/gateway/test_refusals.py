from types import SimpleNamespace

import msgspec

from loopwarden.client.kafka import KafkaUnavailable
from loopwarden.streams.gateway.refusals import Refusals
from loopwarden.streams.stats.dead_letters import DeadLetter


class Topic:
    def __init__(self):
        self.away, self.letters = False, []

    async def publish(self, records, timeout, topic):
        if self.away:
            raise KafkaUnavailable("away")
        self.letters += [msgspec.json.decode(value, type=DeadLetter) for _, value in records]


def request(path):
    return SimpleNamespace(path=path, method="POST", remote="127.0.0.1", headers={})


async def test_a_flood_is_counted_in_a_few_letters_and_outlasts_an_outage():
    refusals = Refusals(topic := Topic(), "dead-letter")
    topic.away = True
    for number in range(1000):
        refusals.add(request(f"/{number}"), 401, "the token is wrong")
        await refusals.write()
    topic.away = False
    await refusals.write()
    assert len(topic.letters) == 21
    assert sum(letter.request.count for letter in topic.letters) == 1000
