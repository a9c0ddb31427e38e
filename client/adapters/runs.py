"""One run of an agent, as every adapter reports it and asks about it."""

import itertools
import re
import threading
import time
import uuid
from abc import ABC, abstractmethod
from collections import deque
from pathlib import Path
from typing import Literal, Self

from msgspec.structs import replace

from ...schemas.decisions import Decision
from ...schemas.errors import LoopwardenError
from ...schemas.events import Event, ModelTurn, SessionEnd, ToolCall, UserTurn
from .. import own_runs
from ..pricing import Prices, prices_from
from .spend import GivenSpend

Outcome = Literal["success", "failure", "stopped"]

ADVICE_PREFIX = "[Loopwarden] "

_REMEMBERED = 64  # replies and answers of one run, to know them when they come again
_SWEEP_SECONDS = 60
_SUFFIX = re.compile(r"/[0-9a-f]{8}\Z")


def asked_for(session_id: str) -> str:
    """The id without the suffix that `BaseSupervisor.start` may have given it."""
    return _SUFFIX.sub("", session_id)


class AgentStopped(LoopwardenError):
    """The run was stopped. `decision` has the rule and the calls behind it."""

    def __init__(self, decision: Decision) -> None:
        super().__init__(decision)
        self.decision = decision

    def __str__(self) -> str:
        return f"Stopped by Loopwarden. {self.decision.reason}"


class BaseSupervisor(ABC):
    """Keeps the runs in progress. One serves any number of agents, threads and event loops."""

    def __init__(
        self, agent: str | None, idle_seconds: float, prices: Prices | str | Path | None = None
    ) -> None:
        self.agent = agent
        self.prices = prices_from(prices)
        self._idle_seconds = idle_seconds
        self._runs: dict[str, Run] = {}
        self._swept_at = time.time()
        self._lock = threading.RLock()

    def start(self, name: str | None = None) -> "Run":
        """Begin a run. `name` is its session id, with a suffix while another run has that id."""
        with self._lock:
            session_id = name[:400] if name else uuid.uuid4().hex
            if session_id in self._runs:
                session_id = f"{session_id}/{uuid.uuid4().hex[:8]}"
            return self.run(session_id)

    def run(self, session_id: str) -> "Run":
        """The run in progress with this id, or else a new one."""
        with self._lock:
            self._sweep()
            if session_id not in self._runs:
                self._runs[session_id] = Run(self, session_id)
            return self._runs[session_id]

    def release(self, run: "Run") -> None:
        """Forget a run and its session's state."""
        with self._lock:
            if self._runs.get(run.session_id) is run:
                del self._runs[run.session_id]
                self._forget(run.session_id)

    def new_run_id(self, started_at: float) -> str | None:
        """A run needs no id where its decisions come at once."""
        return None

    @abstractmethod
    def send(self, event: Event) -> None:
        """Have an event judged. This neither waits for anything outside the process nor raises."""

    @abstractmethod
    def standing(self, run: "Run") -> Decision | None:
        """The warning or stop that is in force."""

    @abstractmethod
    def _forget(self, session_id: str) -> None: ...

    def _sweep(self) -> None:
        """Release idle runs, since not every framework reports a run that crashed."""
        now = time.time()
        if now - self._swept_at >= min(_SWEEP_SECONDS, self._idle_seconds):
            self._swept_at = now
            for run in list(self._runs.values()):
                if now - run.active_at > self._idle_seconds:
                    self.release(run)


class Run:
    """A session from its start to its end. As a context manager, it ends itself."""

    def __init__(self, supervisor: BaseSupervisor, session_id: str) -> None:
        self.session_id = session_id
        self.agent = supervisor.agent
        self.started_at = self.active_at = time.time()
        self._supervisor, self._run_id = supervisor, supervisor.new_run_id(self.started_at)
        self._seqs = itertools.count()
        self._replied_at: float | None = None
        self._given = GivenSpend(supervisor.prices)
        self._seen = deque[int](maxlen=_REMEMBERED)
        self._called_last = False
        self._stop: Decision | None = None
        self._ended = False
        self._lock = threading.RLock()  # parallel tools may run on threads

    @property
    def stopped(self) -> Decision | None:
        """The decision that stops the run, once there is one."""
        if self._stop is None and (decision := self._standing) and decision.halts:
            self._stop = decision
        return self._stop

    @property
    def advice(self) -> str | None:
        """What to tell the model, for as long as a warning stands."""
        decision = self._standing
        return ADVICE_PREFIX + decision.advice if decision else None

    @property
    def _standing(self) -> Decision | None:
        return None if self._ended else self._supervisor.standing(self)

    def check(self) -> str | None:
        """Ask before each request to the model. Returns `advice`, or confirms a stop and raises."""
        self._send_given_spend()
        if decision := self.stopped:
            self.end("stopped")
            raise AgentStopped(decision)
        return self.advice

    def model_turn(
        self,
        text: object = None,
        *,
        model: str | None = None,
        provider: str | None = None,
        input_tokens: int | None = None,
        cached_input_tokens: int | None = None,
        output_tokens: int | None = None,
        tokens: int | None = None,
        cost_usd: float | None = None,
        failed: bool = False,
        reply_id: str | None = None,
    ) -> None:
        """Report a model's reply. The calls that follow are one batch.

        An exception as `text` is a failure. A `reply_id` that comes again is ignored. Counts that
        are all zero are unknown, since that is how frameworks say so.
        """
        counted = input_tokens or output_tokens or tokens
        turn = ModelTurn(
            session_id=self.session_id,
            text=_described(text),
            status="error" if failed or isinstance(text, BaseException) else "ok",
            model=_name(model),
            provider=_name(provider),
            input_tokens=input_tokens or None,
            cached_input_tokens=cached_input_tokens or None,
            output_tokens=output_tokens if input_tokens else output_tokens or None,
            tokens=tokens or None,
            cost_usd=cost_usd if counted else cost_usd or None,
        )
        with self._lock:
            if reply_id is None or self._is_new(ModelTurn, reply_id):
                self._replied_at = self.active_at = time.time()
                self._called_last = False
                self._send(self._given.put_on(turn), self._replied_at)

    def user_turn(self, message: str | None = None) -> None:
        """A person spoke, so loop evidence starts afresh.

        Give the `message` if a program may have written it. It then counts only if it follows no
        tool's result and is new in this run, which a fixed nudge such as "Continue" is not.
        """
        with self._lock:
            if message is None or (not self._called_last and self._is_new(UserTurn, message)):
                self._send(UserTurn(session_id=self.session_id))

    def replied(self, tokens: int = 0, cost_usd: float = 0.0) -> None:
        """Give only the spend of a reply. If `model_turn` reports that too, it counts once."""
        with self._lock:
            self._replied_at = self.active_at = time.time()
            self._given.add(tokens, cost_usd)

    def record(
        self, tool: str, args: object = None, output: object = None, failed: bool | None = None
    ) -> None:
        """Report a call with its result. An exception as `output` is a failure."""
        failed = True if isinstance(output, BaseException) else failed
        with self._lock:
            self._send_given_spend()
            self.active_at, self._called_last = time.time(), True
            call = ToolCall(
                session_id=self.session_id,
                tool=_name(tool) or "unnamed",
                args=args,
                output=_described(output),
                status=None if failed is None else "error" if failed else "ok",
            )
            self._send(call, self._replied_at)

    def end(self, outcome: Outcome | None = None) -> None:
        """End the run; later calls do nothing. With no `outcome`, it is recorded as unknown."""
        with self._lock:
            self._send_given_spend()
            self._send(SessionEnd(session_id=self.session_id, outcome=outcome))
            if self._run_id and not self._ended:
                own_runs.end(self._run_id)
            self._ended = True
        self._supervisor.release(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        self.end("failure" if kind and issubclass(kind, Exception) else None)

    def _is_new(self, kind: type[Event], text: str) -> bool:
        is_new = (key := hash((kind, text))) not in self._seen
        if is_new:
            self._seen.append(key)
        return is_new

    def _send_given_spend(self) -> None:
        with self._lock:
            tokens, cost_usd = self._given.uncounted()
            if tokens or cost_usd:
                turn = ModelTurn(session_id=self.session_id, tokens=tokens, cost_usd=cost_usd)
                self._send(turn, self._replied_at)

    def _send(self, event: Event, ts: float | None = None) -> None:
        if not self._ended:
            place = {"run_id": self._run_id, "seq": next(self._seqs), "ts": ts or time.time()}
            self._supervisor.send(replace(event, agent=_name(self.agent), **place))


def _name(text: str | None) -> str | None:
    return text[:256] if text else None


def _described(value: object) -> object:
    return f"{type(value).__name__}: {value}" if isinstance(value, BaseException) else value
