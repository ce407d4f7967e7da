"""Erasing a customer, and searching what the database still holds."""

import subprocess
from urllib.parse import quote

from sqlalchemy import select

from payonce.db import schema
from payonce.db.opening import is_sqlite, sqlite_path
from tests.support.shopping import made


def path_of(customer_id):
    return f"/customers/{quote(customer_id, safe='')}/erase"


def erasing(world, customer_id="ada", **options):
    return world.post(path_of(customer_id), **options)


def erase(world, customer_id="ada", **options):
    return made(erasing(world, customer_id, **options), 200)


def obstacles(world, customer_id="ada"):
    problem = made(erasing(world, customer_id), 409)
    assert problem["code"] == "customer_not_erasable"
    return {each["id"]: each["reason"] for each in problem["obstacles"]}


def tables(world):
    database = world.service.database
    return {
        table.name: [tuple(row) for row in world.run(database.query(select(table)))]
        for table in schema.metadata.sorted_tables
    }


def places_of(world, *words):
    """The tables that hold one of these, in any case; on SQLite, also `the file` with its log."""
    held = {name: repr(rows).encode() for name, rows in tables(world).items()}
    if is_sqlite(url := world.settings.database_url):
        # In another process, since closing the file here would drop this one's locks on it.
        files = sqlite_path(url), f"{sqlite_path(url)}-wal"
        held["the file"] = subprocess.run(["cat", *files], capture_output=True, check=True).stdout
    return {
        (place, word)
        for place, content in held.items()
        for word in words
        if word.lower().encode() in content.lower()
    }
