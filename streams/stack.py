"""The whole product on this machine: Kafka, a worker, the gateway, the fleet app, a proxy."""

import http.client
import os
import sys
import time
from collections.abc import Mapping
from contextlib import ExitStack, closing
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Self

from ..client.connection import KAFKA_SETTINGS, Connection
from ..client.locks import file_lock
from ..schemas.errors import LoopwardenError
from .broker import HOST, START_SECONDS, LocalBroker, free_port, require_free
from .children import Child
from .jars import OnMessage, cache_folder

USUAL_PORTS = {"Kafka": 9092, "the gateway": 4318, "the dashboard": 8321, "the proxy": 4319}
RESTARTS_A_MINUTE = 3


@dataclass(frozen=True)
class Ports:
    """A port that is not given is the usual one if that is free, and otherwise any."""

    kafka: int | None = None
    gateway: int | None = None
    dashboard: int | None = None
    proxy: int | None = None

    def __post_init__(self) -> None:
        given = [port for port in astuple(self) if port]
        if twice := [port for port in given if given.count(port) > 1]:
            raise LoopwardenError(f"port {twice[0]} is given twice; each service needs its own")


class Stack:
    """A context manager, entered once everything answers. Call `supervise` now and then.

    The services get `env`, and so their `LOOPWARDEN_*` settings, except those for Kafka.
    """

    connection: Connection
    gateway_url: str
    dashboard_url: str
    proxy_url: str | None = None  # if there is an upstream

    def __init__(
        self,
        data_dir: Path,
        *,
        ports: Ports | None = None,
        prefix: str = Connection.prefix,
        policy: str = "default",
        upstream: str | None = None,
        env: Mapping[str, str] = os.environ,
        on_progress: OnMessage = lambda message: None,
        on_notice: OnMessage = lambda message: None,
    ) -> None:
        self.data_dir = data_dir.absolute()
        self.connection = Connection(prefix=prefix)
        self._ports = ports or Ports()
        self._policy, self._upstream = policy, upstream
        ours = {f"LOOPWARDEN_{name.upper()}" for name in KAFKA_SETTINGS}
        self._env = {name: value for name, value in env.items() if name not in ours}
        self._on_progress, self._on_notice = on_progress, on_notice
        self._services: list[Service] = []
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        try:
            self._start()
        except BaseException:
            self._cleanup.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        with self._cleanup:
            self._on_progress("Stopping")

    def supervise(self) -> None:
        """Restart a service that has ended. Raise if one keeps ending, or if Kafka has."""
        self._broker.check()
        for service in self._services:
            if not service.child.running:
                service.restart()
                self._on_notice(f"`loopwarden {service.name}` ended, and was started again")

    def _start(self) -> None:
        kafka = self._port("Kafka", self._ports.kafka)
        gateway = self._port("the gateway", self._ports.gateway)
        dashboard = self._port("the dashboard", self._ports.dashboard)
        proxy = self._port("the proxy", self._ports.proxy) if self._upstream else None
        self._broker = LocalBroker(kafka, self.data_dir, on_progress=self._on_progress)
        self._cleanup.enter_context(self._broker)
        self.connection = Connection(broker=self._broker.address, prefix=self.connection.prefix)
        self.gateway_url = f"http://{HOST}:{gateway}"
        self.dashboard_url = f"http://{HOST}:{dashboard}"
        self._on_progress("Starting the worker, the gateway and the fleet app")
        self._cleanup.callback(self._stop_services)
        self._launch("worker", free_port(), "/readyz", f"--policy={self._policy}")
        self._launch("gateway", gateway, "/healthz", f"--policy={self._policy}")
        self._launch("fleet", dashboard, "/readyz")
        if proxy:
            self.proxy_url = f"http://{HOST}:{proxy}"
            flags = f"--policy={self._policy}", f"--upstream={self._upstream}"
            self._launch("proxy", proxy, "/healthz", *flags)
        self._wait_until_ready()

    def _port(self, purpose: str, given: int | None) -> int:
        if given:
            require_free(given, purpose)
            return given
        usual = USUAL_PORTS[purpose]
        port = free_port(usual if self._reserve(usual) else 0)
        if port != usual:
            self._on_notice(f"Port {usual} is taken, so {purpose} uses {port}")
        return port

    def _reserve(self, port: int) -> bool:
        """Lock the port, or another stack could pick it in the seconds before it is bound."""
        if port in astuple(self._ports):
            return False
        try:
            lock = file_lock(cache_folder() / f"port-{port}.lock", wait=False)
            self._cleanup.enter_context(lock)
        except OSError as error:
            return not isinstance(error, BlockingIOError)
        return True

    def _launch(self, name: str, port: int, ready_path: str, *flags: str) -> None:
        flags = (f"--broker={self.connection.broker}", f"--prefix={self.connection.prefix}", *flags)
        log = self.data_dir / f"{name}.log"
        self._services.append(Service(name, flags, port, ready_path, log, self._env))

    def _wait_until_ready(self) -> None:
        deadline = time.monotonic() + START_SECONDS
        while waiting := [service for service in self._services if not service.is_ready()]:
            self._broker.check()
            for service in waiting:
                if not service.child.running:
                    raise service.failure("did not start")
            if time.monotonic() > deadline:
                raise waiting[0].failure(f"was not ready within {START_SECONDS} s")
            time.sleep(0.1)

    def _stop_services(self) -> None:
        """All at once, while Kafka is still there to take their last checkpoints."""
        with ExitStack() as stopping:
            for service in self._services:
                stopping.callback(service.child.stop)
                service.child.ask_to_stop()


class Service:
    """One `loopwarden` command that serves on a loopback port."""

    def __init__(
        self,
        name: str,
        flags: tuple[str, ...],
        port: int,
        ready_path: str,
        log: Path,
        env: Mapping[str, str],
    ) -> None:
        self.name = name
        loopwarden = (sys.executable, "-P", "-m", "loopwarden.cli")  # -P: not the current folder
        self._command = (*loopwarden, name, f"--host={HOST}", f"--port={port}", *flags)
        self._port, self._ready_path, self._env = port, ready_path, env
        self._restarts: list[float] = []
        self.child = Child(self._command, log, env=env)

    def is_ready(self) -> bool:
        try:
            with closing(http.client.HTTPConnection(HOST, self._port, timeout=5)) as server:
                server.request("GET", self._ready_path)
                return server.getresponse().status == 200
        except (OSError, http.client.HTTPException):
            return False

    def restart(self) -> None:
        now = time.monotonic()
        self._restarts = [*(then for then in self._restarts if now - then < 60), now]
        if len(self._restarts) > RESTARTS_A_MINUTE:
            raise self.failure("keeps ending")
        self.child.kill()
        self.child = Child(self._command, self.child.log, env=self._env)

    def failure(self, what: str) -> LoopwardenError:
        return LoopwardenError(f"`loopwarden {self.name}` {what}{self.child.log_tail()}")
