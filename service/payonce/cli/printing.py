"""How commands print. One that needs no settings imports this, and not `common.py`."""

import click

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def inert(text: str) -> str:
    """Escapes control characters, so that a file or a damaged row cannot control the terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
