"""OpenHands: V0's list of actions and observations, and V1's events, in one file or one each."""

from typing import Any

from cachetools import FIFOCache

from .api_chat import chat_message
from .content import REMEMBERED, arguments, fields, objects, status_of, text_of
from .openhands_acp import AcpCalls
from .parser import Parser
from .replies import Usage
from .source import Format, Record, Source
from .transcript import Transcript

_LISTS = ("history", "events", "trajectory")
_NOT_CALLS = ("system", "recall", "change_agent_state", "condensation", "null")
_V1_RESULTS = ("ObservationEvent", "AgentErrorEvent", "UserRejectObservation")
_WITHOUT_NEW_CALLS = (
    *("MessageEvent", "SystemPromptEvent", "ConversationStateUpdateEvent", "HookExecutionEvent"),
    *("LLMCompletionLogEvent", "SecurityAnalysisEvent", "StreamingDeltaEvent"),
)
_COMMENTARY = ("thought", "kind", "security_risk", "summary", "confirmation_state")


def _events(record: Record) -> list[Record]:
    if not record.keys().isdisjoint(("kind", "action", "observation")):
        return [record]
    return [event for name in _LISTS for event in objects(record.get(name))]


def _is_event(record: Record) -> bool:
    return (
        str(record.get("kind")).endswith(("Event", "Observation"))
        or ("action" in record and "args" in record)
        or ("observation" in record and "content" in record)
    )


def _recognises(record: Record) -> bool:
    return any(
        event.get("kind") in ("ActionEvent", "ACPToolCallEvent", *_V1_RESULTS)
        or "tool_call_metadata" in event
        or (event.get("source") in ("agent", "user", "environment") and _is_event(event))
        for event in _events(record)
    )


class _OpenHands(Parser):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._transcript: Transcript | None = None
        self._resolved: object = None
        self._response: object = None  # the id of the model's present reply
        self._spent = Usage()  # the run's total so far
        self._model: object = None
        self._call_ids = FIFOCache[object, object](REMEMBERED)  # by the id of the action
        self._acp = AcpCalls()

    def take(self, record: Record) -> bool:
        events = _events(record)
        bare = events == [record]
        if self._transcript is None or not (bare or self.source.continued):
            self.finish()  # an evaluation's output has a run on each line
            self._transcript = Transcript(self, record.get("instance_id"), "openhands")
        self._resolved = fields(record.get("report")).get("resolved", self._resolved)
        for event in events:
            take = self._take_v1 if "kind" in event else self._take_v0
            if not take(self._transcript, event):
                self.source.skip()
        return True

    def _take_v0(self, transcript: Transcript, event: Record) -> bool:
        metadata = fields(event.get("tool_call_metadata"))
        if "observation" in event:
            return _take_v0_result(transcript, event, bool(metadata))
        action = event.get("action")
        if event.get("source") == "user" and action == "message":
            transcript.user_turn(event.get("timestamp"))
            return True
        is_message = action == "message" and not metadata
        if not metadata and (event.get("source") != "agent" or action in _NOT_CALLS):
            return False
        response, args = fields(metadata.get("model_response")), fields(event.get("args"))
        self._model = response.get("model") or self._model
        if self._begins_reply(transcript, event, response.get("id")):
            transcript.spend(Usage.of(response.get("usage")))
        for choice in objects(response.get("choices"))[:1]:
            _say(transcript, choice.get("message"))
        if not response.get("choices"):
            transcript.say(args.get("content" if is_message else "thought"))
        cost = fields(event.get("llm_metrics")).get("accumulated_cost")
        self._spend_up_to(transcript, Usage.of(None, cost))
        if is_message:
            return True
        tool = metadata.get("function_name") or action
        transcript.call(tool, _v0_arguments(event, metadata, response), event.get("id"))
        return True

    def _take_v1(self, transcript: Transcript, event: Record) -> bool:
        kind = event["kind"]
        if kind in ("ActionEvent", "MessageEvent"):
            self._acp.flush(transcript)
        if kind == "ACPToolCallEvent":
            self._acp.take(transcript, event)
        elif kind == "ActionEvent":
            self._begins_reply(transcript, event, event.get("llm_response_id"))
            transcript.say(event.get("thought"), event.get("reasoning_content"))
            args = event.get("action") or arguments(fields(event.get("tool_call")).get("arguments"))
            transcript.call(event.get("tool_name"), _essential(args), event.get("tool_call_id"))
            self._call_ids[event.get("id")] = event.get("tool_call_id")
        elif kind in _V1_RESULTS:
            call_id = event.get("tool_call_id") or self._call_ids.get(event.get("action_id"))
            answered = _take_v1_result(transcript, event, call_id)
            transcript.end_reply()
            return answered
        elif kind == "MessageEvent" and event.get("source") == "user":
            transcript.user_turn(event.get("timestamp"))
            transcript.end_reply()
        elif kind == "MessageEvent" and event.get("source") == "agent":
            self._begins_reply(transcript, event, None)
            _say(transcript, event.get("llm_message"))
            transcript.end_reply()
        elif kind == "ConversationErrorEvent" and str(event.get("code")).startswith("LLM"):
            error = event.get("detail") or event["code"]
            transcript.failed_reply(event.get("timestamp"), error, self._model)
            transcript.end_reply()
        elif event.get("key") == "stats":
            self._take_stats(transcript, fields(fields(event["value"]).get("usage_to_metrics")))
        else:
            if kind not in _WITHOUT_NEW_CALLS:
                self.source.unknown("event", kind, event)
            return False
        return True

    def _take_stats(self, transcript: Transcript, by_purpose: Record) -> None:
        """Totals for the agent's model, which is listed first, and for any that help it."""
        total = Usage()
        for model in map(fields, reversed(by_purpose.values())):
            total += Usage.of(model.get("accumulated_token_usage"), model.get("accumulated_cost"))
            self._model = model.get("model_name") or self._model
        self._spend_up_to(transcript, total)

    def _begins_reply(self, transcript: Transcript, event: Record, response: object) -> bool:
        begins = response is None or response != self._response
        if begins:
            transcript.reply(event.get("timestamp"), self._model)
        self._response = response
        return begins

    def _spend_up_to(self, transcript: Transcript, total: Usage) -> None:
        more = total.since(self._spent)
        transcript.spend(more)
        self._spent += more

    def finish(self) -> None:
        if self._transcript:
            self._acp.flush(self._transcript)
            if isinstance(self._resolved, bool):
                self._transcript.end("success" if self._resolved else "failure")
            self._transcript.flush()
        self._transcript, self._resolved, self._spent, self._model = None, None, Usage(), None


def _say(transcript: Transcript, message: object) -> None:
    transcript.say(chat_message(fields(message) | {"role": "assistant"}).text)


def _v0_arguments(event: Record, metadata: Record, response: Record) -> Any:
    """Those that the model wrote, if they are kept; else those of the action made from them."""
    for choice in objects(response.get("choices")):
        for call in objects(fields(choice.get("message")).get("tool_calls")):
            if call.get("id") == metadata.get("tool_call_id"):
                return _essential(arguments(fields(call.get("function")).get("arguments")))
    return _essential(event.get("args"))


def _essential(args: Any) -> Any:
    """Without the model's commentary, unless that is all there is, as it is for `think`."""
    kept = {name: value for name, value in fields(args).items() if name not in _COMMENTARY}
    return kept or args


def _take_v0_result(transcript: Transcript, event: Record, of_a_call: bool) -> bool:
    if event.get("cause") is None or (
        not of_a_call and event["observation"] in ("null", "recall", "agent_state_changed")
    ):
        return False
    extras, content = fields(event.get("extras")), event.get("content")
    status = status_of(fields(extras.get("metadata")).get("exit_code", extras.get("exit_code")))
    if event["observation"] == "error" or extras.get("error") or str(content).startswith("ERROR:"):
        status = "error"
    return transcript.result(content, status, event["cause"])


def _take_v1_result(transcript: Transcript, event: Record, call_id: object) -> bool:
    if not (seen := fields(event.get("observation"))):
        return transcript.result(
            event.get("error") or event.get("rejection_reason"), "error", call_id
        )
    failed = (
        seen.get("is_error") or seen.get("error") or status_of(seen.get("exit_code")) == "error"
    )
    output = text_of(seen.get("content", seen.get("output", seen)))
    return transcript.result(output, "error" if failed else "ok", call_id)


FORMAT = Format("openhands", _recognises, _OpenHands.read)
