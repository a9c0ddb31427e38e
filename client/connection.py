"""Where Kafka or the gateway is, how to log in to it, and which set of topics to use."""

import os
import ssl
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self
from urllib.parse import urlsplit

from ..schemas.errors import LoopwardenError
from ..schemas.topics import Topics
from .extras import has_extra, require_extra
from .problems import Refused

SASL_MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")


@dataclass(frozen=True, kw_only=True)
class Connection:
    """Each field is also a `LOOPWARDEN_*` variable.

    With a `url` and no `broker`, a client goes through that gateway, and only `token` and the TLS
    files apply. The other fields are also flags of every Kafka command.
    """

    broker: str = "127.0.0.1:9092"  # several are separated by commas
    prefix: str = "loopwarden"
    tls: bool = False  # implied by `tls_ca` and `tls_cert`
    tls_ca: str | None = None
    tls_cert: str | None = None
    tls_key: str | None = None
    sasl_mechanism: str = "PLAIN"
    sasl_username: str | None = None
    sasl_password: str | None = field(default=None, repr=False)
    url: str | None = None
    token: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        Topics(self.prefix)
        for address in self.brokers:
            host, _, port = address.rpartition(":")
            if not host or "/" in host or not port.isdecimal() or not 0 < int(port) < 65536:
                raise LoopwardenError(f"the broker is {address!r}; expected HOST:PORT")
        if self.sasl_mechanism not in SASL_MECHANISMS:
            raise LoopwardenError(
                f"the SASL mechanism is {self.sasl_mechanism!r}; "
                f"expected one of {', '.join(SASL_MECHANISMS)}"
            )
        if (self.sasl_username is None) != (self.sasl_password is None):
            raise LoopwardenError("SASL needs both a username and a password")
        if self.broker != Connection.broker:  # also one that `dataclasses.replace` has put in
            object.__setattr__(self, "url", None)
        if self.url is not None:
            _check_gateway(self.url, self.token)

    @classmethod
    def from_env(cls, **overrides: Any) -> Self:
        """Take what `overrides` leaves out, or gives as None, from `LOOPWARDEN_*` variables.

        `LOOPWARDEN_URL` is ignored if a `broker` or a `prefix` is given. It also yields to
        `LOOPWARDEN_BROKER`, unless Kafka's client is not installed.
        """
        given = {name: value for name, value in overrides.items() if value is not None}
        found: dict[str, Any] = {
            f.name: value
            for f in fields(cls)
            if (value := os.environ.get(f"LOOPWARDEN_{f.name.upper()}"))
        }
        if "tls" in found:
            found["tls"] = found["tls"].lower() not in ("0", "false", "no", "off")
        if given.keys() & {"broker", "prefix"} or ("broker" in found and has_extra("kafka")):
            found.pop("url", None)
        if "url" in given | found:
            found.pop("broker", None)
        return cls(**found | given)

    @property
    def place(self) -> str:
        """For messages."""
        return f"the gateway at {self.url}" if self.url else f"Kafka at {self.broker}"

    @property
    def brokers(self) -> list[str]:
        return [address.strip() for address in self.broker.split(",")]

    @property
    def topics(self) -> Topics:
        return Topics(self.prefix)

    def ssl_context(self) -> ssl.SSLContext | None:
        if not (self.tls or self.tls_ca or self.tls_cert):
            return None
        try:
            context = ssl.create_default_context(cafile=self.tls_ca)
            if self.tls_cert:
                context.load_cert_chain(self.tls_cert, self.tls_key)
        except OSError as error:
            names = ", ".join(filter(None, (self.tls_ca, self.tls_cert, self.tls_key)))
            raise Refused(f"cannot load the TLS files {names}: {error}") from None
        return context

    def client_options(self) -> dict[str, Any]:
        """Keyword arguments for an aiokafka producer, consumer or admin client."""
        context = self.ssl_context()
        protocol = "SSL" if context else "PLAINTEXT"
        options: dict[str, Any] = {"bootstrap_servers": self.brokers, "ssl_context": context}
        if self.sasl_username is None:
            return options | {"security_protocol": protocol}
        return options | {
            "security_protocol": f"SASL_{protocol}",
            "sasl_mechanism": self.sasl_mechanism,
            "sasl_plain_username": self.sasl_username,
            "sasl_plain_password": self.sasl_password,
        }


KAFKA_SETTINGS = tuple(f.name for f in fields(Connection) if f.name not in ("url", "token"))


def connection_from(connection: Connection | None, **settings: str | None) -> Connection:
    """A client's connection, changed by `settings`. With none, it comes from the variables."""
    given: dict[str, Any] = {name: value for name, value in settings.items() if value}
    if given.keys() >= {"broker", "url"}:
        raise LoopwardenError("both a broker and a gateway's URL are given; expected one of them")
    if connection is None:
        connection = Connection.from_env(**given)
    elif not isinstance(connection, Connection):  # pyright: ignore[reportUnnecessaryIsInstance]
        raise LoopwardenError(
            f"expected a Connection, got {connection!r}; try broker='HOST:PORT' or url='http://…'"
        )
    elif given.keys() & {"broker", "url"}:
        connection = replace(connection, **{"broker": Connection.broker, "url": None} | given)
    else:
        connection = replace(connection, **given)
    if connection.url is None:
        require_extra("kafka", connection.place, "name a gateway in url= or LOOPWARDEN_URL")
    elif connection.token is None:
        connection = replace(connection, token=os.environ.get("LOOPWARDEN_TOKEN") or None)
    return connection


def _check_gateway(url: str, token: str | None) -> None:
    if not (token or "").strip().isprintable():
        raise LoopwardenError("the gateway's token has a line break or a control character in it")
    with suppress(ValueError):
        parts = urlsplit(url)
        if "@" in parts.netloc:
            raise LoopwardenError("the gateway's URL has a login in it; use token= instead")
        has_host = parts.hostname and parts.port != 0 and " " not in parts.netloc
        if parts.scheme in ("http", "https") and has_host and not (parts.query or parts.fragment):
            return
    raise LoopwardenError(f"the gateway's URL is {url!r}; expected http://HOST:PORT or https://…")
