"""Where Kafka is, how to log in to it, and which set of topics to use."""

import os
import ssl
from dataclasses import dataclass, field, fields
from typing import Any, Self

from ..schemas.errors import LoopwardenError
from ..schemas.topics import Topics

SASL_MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")


@dataclass(frozen=True, kw_only=True)
class Connection:
    """Each field is also a flag of every Kafka command, and a `LOOPWARDEN_*` variable."""

    broker: str = "127.0.0.1:9092"  # several are separated by commas
    prefix: str = "loopwarden"
    tls: bool = False  # implied by `tls_ca` and `tls_cert`
    tls_ca: str | None = None
    tls_cert: str | None = None
    tls_key: str | None = None
    sasl_mechanism: str = "PLAIN"
    sasl_username: str | None = None
    sasl_password: str | None = field(default=None, repr=False)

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

    @classmethod
    def from_env(cls, **overrides: Any) -> Self:
        """Take what `overrides` leaves out, or gives as None, from `LOOPWARDEN_*` variables."""
        found: dict[str, Any] = {
            f.name: value
            for f in fields(cls)
            if (value := os.environ.get(f"LOOPWARDEN_{f.name.upper()}"))
        }
        if "tls" in found:
            found["tls"] = found["tls"].lower() not in ("0", "false", "no", "off")
        return cls(
            **found | {name: value for name, value in overrides.items() if value is not None}
        )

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
            raise LoopwardenError(f"cannot load the TLS files {names}: {error}") from None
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
