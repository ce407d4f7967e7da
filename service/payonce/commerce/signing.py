"""Ed25519 signatures on catalogs, and whose a merchant accepts."""

from dataclasses import replace

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from payonce.engine.merchants import Merchant
from payonce_model.commerce import nanos
from payonce_model.commerce.catalogs import Document, Rate, Trust

# No merchant can have this name, and the private key was not kept.
STARTER = Document(
    merchant="(sandbox)",
    effective_at=0,
    rates=(
        Rate("demo-call", "USD", nanos.from_text("1")),
        Rate("demo-token", "USD", nanos.from_text("0.0003")),
    ),
    public_key="38b981e715f08e220865ade4d4bf4ce499183ad962b99c22307f81a6a81b718f",
    signature="d8412063874ec3273da85c9569141a6d8aa234c984011f915a1bb951f447c29b"
    "519a94e14ed6b45d1555a7458383f0bf0b1f263666ad659732d24a731f579e06",
)


def public_key_of(key: Ed25519PrivateKey) -> str:
    return key.public_key().public_bytes_raw().hex()


def signed(document: Document, key: Ed25519PrivateKey) -> Document:
    document = replace(document, public_key=public_key_of(key))
    return replace(document, signature=key.sign(document.canonical).hex())


def is_authentic(document: Document) -> bool:
    try:
        key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(document.public_key or ""))
        key.verify(bytes.fromhex(document.signature or ""), document.canonical)
    except (InvalidSignature, ValueError):
        return False
    return True


def trust_of(merchant: Merchant) -> Trust:
    starter = STARTER if merchant.is_sandbox else None
    return Trust(merchant.id, merchant.catalog_keys, is_authentic, starter)
