"""Reads model turns and a person's answers from LangChain's messages."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, cast

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage

from ..recent_dict import RecentDict
from .runs import ADVICE_PREFIX, Run

_MODEL_FIELDS = ("model_name", "model", "model_id")


@dataclass
class Counted:
    """A reply whose spend has been reported, and the run that its conversation belongs to.

    One run of a family may come across another's replies in the state that they share.
    """

    run: Run
    watched_by: Literal["adapter", "callback", "nobody"]
    has_results: bool = False  # the callback has reported its calls


_counted = RecentDict[tuple[object, str], Counted](4096)  # by family and reply id
_lock = threading.Lock()


def counted_in_family(run: Run, reply: AIMessage) -> Counted | None:
    with _lock:
        return _counted.get((run.family.key, reply.id or ""))


def note_counted(reply: AIMessage, counted: Counted) -> None:
    if reply.id:
        with _lock:
            _counted[counted.run.family.key, reply.id] = counted


def messages_in(state: Any, key: str = "messages") -> list[BaseMessage]:
    """A graph's state may be a dictionary, an object, the list itself or one message."""
    held = cast(Any, state).get(key) if type(state) is dict else getattr(state, key, state)
    items = cast("list[Any]", held) if type(held) is list else [held]
    return [item for item in items if isinstance(item, BaseMessage)]


def is_from_a_person(message: BaseMessage) -> bool:
    return isinstance(message, HumanMessage) and not message.text.startswith(ADVICE_PREFIX)


def report_answer(run: Run, messages: Sequence[BaseMessage]) -> None:
    """Report the last message, if it is a person's answer to the model."""
    if any(isinstance(m, AIMessage) for m in messages) and is_from_a_person(messages[-1]):
        run.user_turn(messages[-1].text)


def report_reply(run: Run, reply: AIMessage, model: object = None, *, once: bool = False) -> None:
    """`model` is the chat model that was asked, or its name, in case the reply does not give that.

    With `once`, the reply was found in a graph's state, and may have been counted already.
    """
    counted = counted_in_family(run, reply) if once else None
    if counted is None or counted.run is not run:
        text = "\n".join(filter(None, [reply.text, *_reasoning(reply)]))
        spend = {} if counted else spend_of(reply, model)
        run.model_turn(text, **spend, reply_id=reply.id if once else None)
    if counted is None or counted.watched_by != "adapter":
        note_counted(reply, Counted(run, "adapter"))


def spend_of(reply: AIMessage, model: object = None) -> dict[str, Any]:
    """The arguments for `Run.model_turn` that say what the reply cost."""
    about = reply.response_metadata
    usage: dict[str, Any] = {**(reply.usage_metadata or {})}
    # LangChain's cache says that a hit was free, and OpenRouter what it charged.
    billed: Any = about.get("token_usage")
    costs = usage.get("total_cost"), about.get("cost"), _entry(billed, "cost")
    return {
        "model": _first_text(*map(about.get, _MODEL_FIELDS)) or name_of(model),
        "provider": _first_text(about.get("model_provider")),
        "input_tokens": usage.get("input_tokens"),
        "cached_input_tokens": _entry(usage.get("input_token_details"), "cache_read"),
        "output_tokens": usage.get("output_tokens"),
        "tokens": usage.get("total_tokens"),
        "cost_usd": next((cost for cost in costs if isinstance(cost, int | float)), None),
    }


def name_of(model: object) -> str | None:
    return _first_text(model, *(getattr(model, field, None) for field in _MODEL_FIELDS))


def _reasoning(reply: AIMessage) -> list[str | None]:
    try:
        blocks = reply.content_blocks
    except Exception:  # a provider's block that LangChain cannot translate must not end the run
        return []
    return [block.get("reasoning") for block in blocks if block["type"] == "reasoning"]


def _first_text(*values: object) -> str | None:
    return next((value for value in values if isinstance(value, str) and value), None)


def _entry(table: object, name: str) -> Any:
    return cast("dict[str, Any]", table).get(name) if isinstance(table, dict) else None
