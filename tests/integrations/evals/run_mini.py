"""Runs mini-swe-agent with a scripted model: `FOLDER STYLE`."""

import json
import sys
from pathlib import Path

import litellm.cost_calculator
import yaml
from minisweagent import package_dir
from minisweagent.agents.default import DefaultAgent
from minisweagent.environments.local import LocalEnvironment
from minisweagent.models.litellm_model import LitellmModel
from minisweagent.models.litellm_response_model import LitellmResponseModel
from minisweagent.models.litellm_textbased_model import LitellmTextbasedModel

COMMANDS = ["echo hi", None, *["cat missing"] * 6, "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"]


def completion(**message):
    usage = {"prompt_tokens": 90, "completion_tokens": 10, "total_tokens": 100}
    return litellm.ModelResponse(model="gpt-4o", choices=[{"message": message}], usage=usage)


def bash(command):
    return {"name": "bash", "arguments": json.dumps({"command": command})}


def as_text(command):
    return completion(content=f"```mswea_bash_command\n{command}\n```" if command else "Hm.")


def as_tool_call(command):
    calls = [{"id": "c", "type": "function", "function": bash(command)}] if command else None
    return completion(content="Hm.", tool_calls=calls)


def as_item(command):
    items = [{"type": "function_call", "call_id": "c"} | bash(command)] if command else []
    usage = {"input_tokens": 90, "output_tokens": 10, "total_tokens": 100}
    return litellm.ResponsesAPIResponse(
        id="r", created_at=1, model="gpt-4o", object="response", output=items, usage=usage
    )


folder, style = sys.argv[1:]
kind, write, settings = {
    "text": (LitellmTextbasedModel, as_text, "mini_textbased"),
    "tools": (LitellmModel, as_tool_call, "mini"),
    "responses": (LitellmResponseModel, as_item, "mini"),
}[style]
config = yaml.safe_load((package_dir / "config" / f"{settings}.yaml").read_bytes())
model, replies = kind(model_name="gpt-4o", **config["model"]), map(write, COMMANDS)
model._query = lambda *_, **__: next(replies)
path = Path(folder, "run.traj.json")
DefaultAgent(model, LocalEnvironment(), **config["agent"], output_path=path).run("Fix it")
