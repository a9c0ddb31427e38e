from concurrent.futures import ThreadPoolExecutor

import pytest

from loopwarden.client import AgentStopped
from tests.support.docs import block_with
from tests.support.frameworks import ChatModel, looping, openai_model, pydantic_model


def run_example(marker, model_for):
    script = looping()
    names = {"model": model_for(script), "search": script.search}
    try:
        with ThreadPoolExecutor(1) as thread:  # the examples start event loops of their own
            thread.submit(exec, block_with("docs/adapters.md", marker), names).result()
    finally:
        assert (len(script.searched), script.warned[3]) == (5, True)


def chat_model(script):
    return ChatModel(script=script)


def test_the_langchain_example(capsys):
    run_example("create_agent", chat_model)
    assert capsys.readouterr().out.startswith("Stopped by Loopwarden.")


@pytest.mark.parametrize(
    ("marker", "model_for"),
    [("StateGraph", chat_model), ("Runner", openai_model), ("Capability", pydantic_model)],
)
def test_the_other_examples(marker, model_for):
    with pytest.raises(AgentStopped):
        run_example(marker, model_for)
