"""The tables that closing the books adds in format 2. Workers fill them."""

from typing import Any

import sqlalchemy as sa
from alembic import op


def add_tables_of_books(format_1: Any) -> None:
    text, number = format_1._text, format_1._number

    def create(table: str, key: list[sa.Column[Any]], *others: sa.Column[Any]) -> None:
        names = ["merchant_id", *(column.name for column in key)]
        constraint = sa.PrimaryKeyConstraint(*names, name=f"{table}_key")
        columns = text("merchant_id"), *key, *others
        op.create_table(table, *columns, constraint, sqlite_with_rowid=False)

    route = ("provider_account", "currency", "movement", "source", "destination")
    create(
        "daily_sums",
        [number("block"), text("accounting_date"), *map(text, route)],
        *map(number, ("amount", "postings", "first_position", "last_position")),
        *map(number, ("first_created_at", "last_created_at")),
    )
    create(
        "daily_pulls",
        [text("id")],
        number("pulled_until_at", null=True),
        number("due_at"),
        number("failures"),
        text("error", null=True),
    )
    create(
        "balance_checks",
        [text("provider_account"), number("created_at")],
        number("agrees"),
        text("record"),
    )
