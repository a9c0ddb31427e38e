import pytest
from exoclaw.bus.queue import MessageBus

from tests.support.docs import block_with, code_blocks
from tests.support.exoclaw import Conversation, Provider, Search

PAGE = "docs/in-process.md"
STANDALONE = [code for code in code_blocks(PAGE, "python") if "exoclaw" not in code]


@pytest.mark.parametrize("number", range(len(STANDALONE)))
def test_an_example_prints_what_the_page_shows(number, capsys):
    exec(STANDALONE[number], {})
    assert capsys.readouterr().out == code_blocks(PAGE, "text")[number]


async def test_the_exoclaw_example():
    search, provider = Search(), Provider(["owls"] * 50)
    names = {"bus": MessageBus(), "provider": provider, "conversation": Conversation()}
    names["tools"] = [search]
    exec(block_with(PAGE, "AgentLoop("), names)
    assert "stuck in a loop" in await names["loop"].process_direct("Find owls")
    assert len(search.queries) == 8
