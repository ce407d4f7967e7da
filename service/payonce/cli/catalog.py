import os
from dataclasses import replace
from pathlib import Path

import click
import msgspec
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from payonce.billing.catalogs import CatalogFile, file_of, public_key_of, signed
from payonce.cli.printing import inert
from payonce.codec import decode_request, encode
from payonce.errors import CannotRun, Problem
from payonce.settings import check_merchant_id
from payonce_model.billing import nanos
from payonce_model.billing.catalogs import Document

# Several times the largest catalog that the API takes, to allow for indentation.
MAX_FILE_BYTES = 4 << 20

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.group()
def catalog() -> None:
    """Make a signing key, and sign price catalogs. Neither needs a database."""


@catalog.command()
@click.argument("file", type=_FILE)
def keygen(file: Path) -> None:
    """Write a private key to a new FILE, and print its public key."""
    key = Ed25519PrivateKey.generate()
    pem = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    try:
        with open(file, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as new:
            new.write(pem)
    except FileExistsError:
        raise CannotRun(f"{file} exists, and a key is never written over anything.") from None
    except OSError as error:
        raise CannotRun(f"{file}: {error.strerror}") from None
    click.echo(public_key_of(key))


@catalog.command()
@click.argument("file", type=_FILE)
@click.option("--key", "key_file", type=_FILE, required=True, help="The private key's file.")
def sign(file: Path, key_file: Path) -> None:
    """Print the catalog in FILE with its signature, and its prices in major units on stderr."""
    document = signed(_document_in(file), _key_in(key_file))
    for rate in document.rates:
        price = nanos.to_major(nanos.to_text(rate.unit_price), rate.currency)
        click.echo(f"{rate.sku}: {price} {rate.currency} each", err=True)
    click.echo(msgspec.json.format(encode(file_of(document))))


def _read(file: Path) -> bytes:
    try:
        with file.open("rb") as opened:
            content = opened.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise CannotRun(f"{file}: {error.strerror}") from None
    if len(content) > MAX_FILE_BYTES:
        raise CannotRun(f"{file} is over the limit of {MAX_FILE_BYTES >> 20} MiB.")
    return content


def _document_in(file: Path) -> Document:
    try:
        document = decode_request(_read(file), CatalogFile).document()
    except Problem as problem:
        cause = problem.detail.replace("The body is not JSON", "It is not JSON in UTF-8")
        raise CannotRun(f"{file}: {inert(cause)}") from None
    check_merchant_id(document.merchant)
    return replace(document, rates=tuple(sorted(document.rates)))


def _key_in(file: Path) -> Ed25519PrivateKey:
    try:
        key = serialization.load_pem_private_key(_read(file), password=None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise CannotRun(f"{file} is not an unencrypted Ed25519 private key in PEM.")
    return key
