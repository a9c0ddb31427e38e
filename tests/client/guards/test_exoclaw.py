import asyncio
import contextlib
from dataclasses import astuple

import pytest
from exoclaw import Exoclaw
from exoclaw.agent.loop import AgentLoop
from exoclaw.bus.events import InboundMessage
from exoclaw.bus.queue import MessageBus
from exoclaw.iteration_policy import IterationPolicy

from loopwarden.client import LoopDetectionConfig, LoopDetectionPolicy
from tests.support.exoclaw import Conversation, Provider, Search


async def rounds_allowed(policy, calls, supply=lambda name: True):
    """Drive the policy as exoclaw does, with one call a round."""
    used = []
    for name, args in calls:
        if not await policy.should_continue(len(used), used):
            break
        if supply(name):
            policy.record(name, args)
        used.append(name)
    return len(used)


def policy_with(**settings):
    return LoopDetectionPolicy(LoopDetectionConfig(**settings))


SAME = [("search", {"query": "owls"})] * 300
VARIED = [("search", {"query": n}) for n in range(300)]
PING_PONG = [("search", {"query": "owls"}), ("open", {"page": 1})] * 150


def test_defaults():
    assert astuple(LoopDetectionPolicy().config) == (30, 10, 20, 200, True, True)
    assert isinstance(LoopDetectionPolicy(), IterationPolicy)


@pytest.mark.parametrize(
    ("calls", "settings", "allowed"),
    [
        (SAME, {}, 20),
        (PING_PONG, {}, 20),
        (VARIED, {}, 200),
        (SAME, {"critical_threshold": 5}, 5),
        (SAME, {"detect_repeat": False}, 200),
        (PING_PONG, {"detect_ping_pong": False}, 200),
        (VARIED, {"global_circuit_breaker": 7}, 7),
        (SAME[:19] + VARIED[:1] + SAME, {}, 40),
    ],
)
async def test_where_a_turn_ends(calls, settings, allowed):
    assert await rounds_allowed(policy_with(**settings), calls) == allowed


@pytest.mark.parametrize("supplied", [(), ("search",), ("search", "open")])
async def test_each_call_counts_once_whoever_reports_it(supplied):
    assert await rounds_allowed(LoopDetectionPolicy(), PING_PONG, supplied.__contains__) == 20


async def test_asking_again_counts_nothing_again():
    policy = policy_with(critical_threshold=3)
    assert all([await policy.should_continue(1, ["search", "search"]) for _ in range(5)])
    assert not await policy.should_continue(2, ["search"] * 3)


async def test_a_new_turn_starts_afresh():
    policy = LoopDetectionPolicy()
    assert [await rounds_allowed(policy, SAME) for _ in range(2)] == [20, 20]


async def test_one_warning_for_each_run_of_repeats(caplog):
    warned_at, calls = [], SAME[:15] + VARIED[:1] + SAME[:12]
    made = []
    policy = LoopDetectionPolicy(on_warn=lambda advice: warned_at.append(len(made)))
    await rounds_allowed(policy, calls, lambda name: made.append(name) or True)
    assert warned_at == [10, 26]
    assert "search" in policy.warning and "search" in caplog.text


async def test_the_user_is_told_why():
    policy = LoopDetectionPolicy()
    await rounds_allowed(policy, SAME)
    assert "search" in await policy.on_limit_reached(20, ["search"] * 20)
    assert "200 rounds" in await policy.on_limit_reached(200, [])


async def test_a_real_exoclaw_app_is_stopped_with_no_hooks():
    bus, search = MessageBus(), Search()
    app = Exoclaw(
        provider=Provider(["owls"] * 100),
        conversation=Conversation(),
        iteration_policy=policy_with(critical_threshold=20, global_circuit_breaker=200),
        tools=[search],
        bus=bus,
    )
    replies = asyncio.Queue()
    bus.publish_outbound = replies.put
    running = asyncio.create_task(app.run())
    await bus.publish_inbound(InboundMessage("cli", "user", "chat", "Find owls"))
    while (reply := await asyncio.wait_for(replies.get(), 60)).metadata.get("_progress"):
        pass
    running.cancel()
    with contextlib.suppress(asyncio.CancelledError):
        await running
    assert len(search.queries) == 20
    assert "stuck in a loop" in reply.content


async def run_with_hooks(queries):
    policy, provider, search = LoopDetectionPolicy(), Provider(queries), Search()
    loop = AgentLoop(
        MessageBus(),
        provider,
        Conversation(),
        tools=[search],
        iteration_policy=policy,
        on_tool_calls=policy.on_tool_calls,
        on_steer=policy.on_steer,
    )
    return await loop.process_direct("Find owls"), provider, search


async def test_in_real_exoclaw_the_model_is_warned_and_then_stopped():
    reply, provider, search = await run_with_hooks(["owls"] * 100)
    prompts = [[m for m in messages if m["role"] == "user"] for messages in provider.requests]
    assert [len(prompt) for prompt in prompts] == [1] * 10 + [2] * 10
    assert "search" in prompts[-1][-1]["content"]
    assert len(search.queries) == 20
    assert "stuck in a loop" in reply


async def test_in_real_exoclaw_varied_work_outlasts_the_usual_cap():
    reply, _, search = await run_with_hooks([f"bird {n}" for n in range(60)])
    assert (reply, len(search.queries)) == ("Done", 60)
