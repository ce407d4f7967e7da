"""From format 1 to format 2. A migration imports nothing from the code, which will move on."""

import json
import re
from collections.abc import Iterator
from importlib import import_module
from typing import Any

import sqlalchemy as sa
from alembic import op

from payonce.db.migrations.standing_debts import pursue_standing_debts

revision = "0002"
down_revision = "0001"

format_1: Any = import_module("payonce.db.migrations.versions.0001_initial")

BATCH_ROWS = 1000

_STRING = r'"(?:[^"\\]|\\.)*"'
_CLIENT_SECRET = re.compile(
    rf'("next_action":\{{"type":{_STRING}),"url":(?:null|{_STRING}),"client_secret":{_STRING}\}}'
)
_WITHOUT_CLIENT_SECRET = r'\1,"url":null,"client_secret":null}'
_SIGNING_SECRET = re.compile(rf',"secret":{_STRING}\}}$')


def upgrade() -> None:
    op.create_table(
        "provider_accounts",
        _text("merchant_id"),
        _text("name"),
        _text("provider_account_id", null=True),
        _text("credentials_digest"),
        sa.PrimaryKeyConstraint("merchant_id", "name", name="provider_accounts_key"),
        sqlite_with_rowid=False,
    )
    _remove_secrets_from_replies()
    pursue_standing_debts(op.get_bind())
    _name_each_payments_account()
    _create_journal()
    for table in ("audit_entries", "record_entries", "events"):
        op.drop_table(table)
    _change_columns()


def _create_journal() -> None:
    op.create_table(
        "journal",
        _text("merchant_id"),
        _number("position"),
        _text("subject_id"),
        _text("actor"),
        _number("created_at"),
        _text("entries", null=True),
        _text("events", null=True),
        _number("event_count"),
        _text("event_id", null=True),
        sa.PrimaryKeyConstraint("merchant_id", "position", name="journal_key"),
    )
    format_1._index("journal_by_subject", "journal", ["subject_id", "position"])
    format_1._index("journal_by_event", "journal", ["event_id"], "event_id IS NOT NULL")
    format_1._append_only("journal", ["merchant_id", "position"])


def _change_columns() -> None:
    for table in ("payouts", "records"):
        op.execute(f"ALTER TABLE {table} RENAME COLUMN version TO revision")
    op.add_column("idempotency_keys", _text("rendering", null=True))
    for table in ("payments", "postings", "webhook_events", "settlement_lines", "payouts"):
        account = sa.Column(
            "provider_account",
            _text("").type,
            nullable=table == "postings",
            server_default="default",
        )
        op.add_column(table, account)
    for column in (
        _text("body", null=True),
        _text("report", null=True),
        _number("due_at", null=True),
    ):
        op.add_column("webhook_events", column)
    format_1._index("webhook_events_due", "webhook_events", ["due_at"], "due_at IS NOT NULL")


def _name_each_payments_account() -> None:
    payments, merchants = _table("payments", "record"), _table("merchants", "provider", "mode")
    for merchant_id, provider, mode in op.get_bind().execute(sa.select(merchants)).all():
        account = {"provider": provider, "name": "default", "livemode": mode == "live"}
        opening = sa.literal(f'{{"account":{json.dumps(account)},')
        named = opening.concat(sa.func.substr(payments.c.record, 2))
        op.execute(
            payments.update().where(payments.c.merchant_id == merchant_id).values(record=named)
        )


def _remove_secrets_from_replies() -> None:
    """A replay takes a client secret from its payment, for as long as that has it."""
    keys = _table("idempotency_keys", "key", "scope", "object_id", "body")
    endpoints = _table("endpoints", "id", "state")
    is_of_deleted_endpoint = sa.exists().where(
        endpoints.c.merchant_id == keys.c.merchant_id,
        endpoints.c.id == keys.c.object_id,
        endpoints.c.state == "deleted",
    )
    key = keys.c["merchant_id", "key", "scope"]
    for condition, secret, rest in (
        (keys.c.body.contains('"client_secret":"'), _CLIENT_SECRET, _WITHOUT_CLIENT_SECRET),
        (keys.c.body.is_not(None) & is_of_deleted_endpoint, _SIGNING_SECRET, "}"),
    ):
        for *values, body in _each(sa.select(*key, keys.c.body).where(condition), list(key)):
            is_this = (column == value for column, value in zip(key, values, strict=True))
            op.execute(keys.update().where(*is_this).values(body=secret.sub(rest, body)))


def _each(query: sa.Select[Any], key: list[Any]) -> Iterator[Any]:
    """The query's rows, which begin with `key`, a batch at a time."""
    batch = query = query.order_by(*key).limit(BATCH_ROWS)
    while rows := op.get_bind().execute(batch).all():
        yield from rows
        batch = query.where(sa.tuple_(*key) > tuple(rows[-1][: len(key)]))


def _table(name: str, *columns: str) -> sa.TableClause:
    return sa.table(name, *(sa.column(each, sa.Text) for each in ("merchant_id", *columns)))


_text, _number = format_1._text, format_1._number
