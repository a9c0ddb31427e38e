"""Runs four samples twice under Inspect with a scripted model: `FOLDER FORMAT`."""

import sys

from inspect_ai import Task, eval
from inspect_ai.agent import as_tool, react
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import includes, model_graded_qa
from inspect_ai.tool import ToolError, tool

MODEL = "mockllm/model"


@tool
def cat():
    async def execute(path: str) -> str:
        """Read a file.

        Args:
            path: The file.
        """
        raise ToolError("No such file")

    return execute


def call(name, **arguments):
    return ModelOutput.for_tool_call(MODEL, name, arguments)


def script(task):
    if task == "crash":
        raise RuntimeError("Overloaded")
    return {
        "loop": [*(call("cat", path="long/" * 40) for _ in range(8)), call("submit", answer="No")],
        "delegate": [call("helper", input="loop"), call("submit", answer="42")],
        "fine": [ModelOutput.from_content(MODEL, "Hm."), call("submit", answer="42")],
    }[task]


def reply(messages, tools, *_):
    task = next(message.text for message in messages if message.role == "user")
    step = sum(message.role == "assistant" for message in messages)
    output = script(task)[step] if tools else ModelOutput.from_content(MODEL, "GRADE: C")
    output.usage = ModelUsage(
        input_tokens=10, input_tokens_cache_read=85, output_tokens=5, total_tokens=100
    )
    return output


helper = react(name="helper", description="Helps.", tools=[cat()])
task = Task(
    name="files",
    dataset=[Sample(id=n, input=n, target="42") for n in ("loop", "fine", "delegate", "crash")],
    solver=react(tools=[cat(), as_tool(helper)]),
    scorer=[includes(), model_graded_qa()],
    epochs=2,
    fail_on_error=False,
)
model = get_model(MODEL, custom_outputs=reply)
eval(task, model=model, log_dir=sys.argv[1], log_format=sys.argv[2], display="none")
