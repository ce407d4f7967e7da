"""What payonce writes on a provider's object, so that a restored database can rebuild it."""

from dataclasses import dataclass, field
from hashlib import blake2s

from payonce_model.core.time import Instant


@dataclass(frozen=True)
class Install:
    """One database, with all of its backups and copies."""

    id: str = ""
    # Changes when the database is found somewhere else, so that a copy's work can be told apart.
    site_id: str = ""
    secret: bytes = field(default=b"", repr=False)
    created_at: Instant = 0

    def digest(self, *parts: str) -> str:
        """Stands for something that the provider must not learn, such as a customer's id."""
        text = "\0".join(parts).encode(errors="surrogatepass")
        return blake2s(text, key=self.secret, digest_size=13).hexdigest()


@dataclass(frozen=True)
class Cause:
    """A client's request, as digests of its Idempotency-Key with its route, and of its body."""

    key: str
    request: str


@dataclass(frozen=True)
class Provenance:
    install_id: str
    site_id: str
    cause: Cause | None = None
    # Digests.
    customer: str | None = None
    reference: str | None = None
    # Of a charge, its order or renewal. Of a refund, the returned one that it replaces.
    parent_id: str | None = None
    # What that order or renewal needs to take the payment back in. Only it reads them.
    terms: tuple[str, ...] = ()
