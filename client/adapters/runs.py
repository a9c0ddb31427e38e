"""One run of an agent, as every adapter reports it and asks about it."""

import itertools
import re
import threading
import time
import uuid
from abc import ABC, abstractmethod
from typing import Any, Literal, Self

from ...schemas.decisions import Decision
from ...schemas.errors import LoopwardenError
from ...schemas.events import Event, SessionEnd, ToolCall
from .. import own_runs

Outcome = Literal["success", "failure", "stopped"]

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

    def __init__(self, agent: str | None, idle_seconds: float) -> None:
        self.agent = agent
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
        self._tokens, self._cost_usd = 0, 0.0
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
        return f"[Loopwarden] {decision.advice}" if decision else None

    @property
    def _standing(self) -> Decision | None:
        return None if self._ended else self._supervisor.standing(self)

    def check(self) -> str | None:
        """Ask before each request to the model. Returns `advice`, or confirms a stop and raises."""
        if decision := self.stopped:
            self.end("stopped")
            raise AgentStopped(decision)
        return self.advice

    def replied(self, tokens: int = 0, cost_usd: float = 0.0) -> None:
        """The model has answered. The calls that follow are one batch; the first has the cost."""
        with self._lock:
            self._replied_at = self.active_at = time.time()
            self._tokens += tokens
            self._cost_usd += cost_usd

    def record(
        self, tool: str, args: object = None, output: object = None, failed: bool | None = None
    ) -> None:
        """Report a call with its result. An exception as `output` is a failure."""
        if isinstance(output, BaseException):
            output, failed = f"{type(output).__name__}: {output}", True
        with self._lock:
            self.active_at = time.time()
            tokens, cost_usd, self._tokens, self._cost_usd = self._tokens, self._cost_usd, 0, 0.0
            self._send(
                ToolCall,
                ts=self._replied_at or self.active_at,
                tool=tool[:256] or "unnamed",
                args=args,
                output=output,
                status=None if failed is None else "error" if failed else "ok",
                tokens=tokens or None,
                cost_usd=cost_usd or None,
            )

    def end(self, outcome: Outcome | None = None) -> None:
        """End the run; later calls do nothing. With no `outcome`, it is recorded as unknown."""
        with self._lock:
            self._send(SessionEnd, ts=time.time(), outcome=outcome)
            if self._run_id and not self._ended:
                own_runs.end(self._run_id)
            self._ended = True
        self._supervisor.release(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        self.end("failure" if kind and issubclass(kind, Exception) else None)

    def _send(self, kind: type[Event], **fields: Any) -> None:
        if not self._ended:
            agent = self.agent[:256] if self.agent else None
            fields |= {"run_id": self._run_id, "seq": next(self._seqs), "agent": agent}
            self._supervisor.send(kind(session_id=self.session_id, **fields))
