"""From format 1 to format 2. A migration imports nothing from the code, which will move on."""

import re
from collections.abc import Callable
from importlib import import_module
from typing import Any

import msgspec
import sqlalchemy as sa
from alembic import op
from sqlalchemy.exc import DBAPIError

from payonce.db.migrations.batches import Batches, Values, log
from payonce.db.migrations.books import add_tables_of_books
from payonce.db.migrations.personal_data import keep_earlier_methods, mark, reason_in
from payonce.db.migrations.search_terms import add_search_index
from payonce.db.migrations.settlement_lines import complete_lines
from payonce.db.migrations.standing_debts import pursue_standing_debts

revision = "0002"
down_revision = "0001"

format_1: Any = import_module("payonce.db.migrations.versions.0001_initial")
_text, _number = format_1._text, format_1._number

HISTORY = ("audit_entries", "record_entries", "events")
# Format 1's other tables. They begin in the order in which a commit locks them.
KEPT = (
    *("idempotency_keys", "webhook_events", "customers", "payments", "refunds", "disputes"),
    *("records", "balances", "payouts", "postings", "cases", "fee_turns", "fee_differences"),
    *("settlement_lines", "bank_entries", "reconciliation_runs", "reconciliation_pages"),
    *("endpoints", "deliveries", "rate_windows", "console_actions", "console_sessions"),
    *("api_keys", "merchants"),
)
DEADLOCK = "40P01"

_OURS = "merchant_id = :merchant"
_IN_BATCH = "BETWEEN :first AND :last"


def upgrade() -> None:
    connection = op.get_bind()
    batches = Batches(connection)
    if _is_postgresql():
        _lock_tables()
    is_in_use = connection.scalar(sa.text("SELECT count(*) FROM merchants"))
    if is_in_use:
        log.info("migration_started", to_format=2)
    pursue_standing_debts(batches)
    _remove_secrets_from_replies(batches)
    _convert_records(batches)
    keep_earlier_methods(batches)
    _move_history_to_journal(batches)
    add_tables_of_books(format_1)
    _change_schema()
    _change_settlement_schema()
    _add_queues_and_summaries()
    _complete_postings(batches)
    complete_lines(batches)
    add_search_index(format_1, batches)
    if is_in_use and _is_postgresql():
        _refuse_earlier_sessions()
        op.execute("ANALYZE journal")
    if is_in_use:
        log.info("migration_committing", to_format=2)


def _is_postgresql() -> bool:
    return op.get_bind().dialect.name == "postgresql"


# Keeping out format 1's workers. On SQLite, `sqlite_setup.py` does that.


def _lock_tables() -> None:
    """A commit after its table has been converted would be lost, or stay in format 1."""
    while True:
        try:
            with op.get_bind().begin_nested():
                op.execute(f"LOCK TABLE {', '.join(KEPT + HISTORY)} IN ACCESS EXCLUSIVE MODE")
            return
        except DBAPIError as error:
            if getattr(error.orig, "sqlstate", None) != DEADLOCK:
                raise


def _refuse_earlier_sessions() -> None:
    """Format 1 takes this error to mean that the database is away, so its `/health` fails."""
    op.execute(
        "CREATE FUNCTION refuse_format_1() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN"
        " RAISE read_only_sql_transaction USING"
        " MESSAGE = 'this database is in format 2, so upgrade this payonce',"
        " HINT = 'To write by hand, first SET payonce.format = 2.'; END $$"
    )
    for table in KEPT:
        op.execute(
            f"CREATE TRIGGER {table}_format BEFORE INSERT OR UPDATE OR DELETE ON {table}"
            " FOR EACH STATEMENT WHEN (current_setting('payonce.format', true) IS NULL)"
            " EXECUTE FUNCTION refuse_format_1()"
        )


# Stored replies.

_STRING = r'"(?:[^"\\]|\\.)*"'
_CLIENT_SECRET = re.compile(
    rf'("next_action":\{{"type":{_STRING}),"url":(?:null|{_STRING}),"client_secret":{_STRING}\}}'
)
_WITHOUT_CLIENT_SECRET = r'\1,"url":null,"client_secret":null}'
_SIGNING_SECRET = re.compile(rf',"secret":{_STRING}\}}$')
_REPLIES_WITH_SECRETS = f"""
    SELECT key, scope, body FROM idempotency_keys
    WHERE {_OURS} AND key {_IN_BATCH} AND body IS NOT NULL AND (
        body LIKE '%"client_secret":"%'
        OR object_id IN (SELECT id FROM endpoints WHERE {_OURS} AND state = 'deleted')
    )
"""


def _remove_secrets_from_replies(batches: Batches) -> None:
    """A replay takes a client secret from its payment, for as long as that has it."""

    def convert(row: sa.Row[Any]) -> Values:
        body = _SIGNING_SECRET.sub("}", _CLIENT_SECRET.sub(_WITHOUT_CLIENT_SECRET, row.body))
        return {"key": row.key, "scope": row.scope, "body": body}

    write = (
        f"UPDATE idempotency_keys SET body = :body WHERE {_OURS} AND key = :key AND scope = :scope"
    )
    batches.convert("replies", "idempotency_keys", "key", _REPLIES_WITH_SECRETS, convert, write)


# Records.

_RENAMED = {"terms": "params", "concerns": "cases", "doubts": "unverified"}
_OF_THE_ATTEMPT = {
    "provider_charge_id": "charge_id",
    "settlement_id": "settlement_id",
    "charge_status": "status",
}


def _convert_records(batches: Batches) -> None:
    merchants = batches.connection.execute(sa.text("SELECT * FROM merchants"))
    accounts = {
        row.merchant_id: {
            "provider": row.provider,
            "name": "default",
            "livemode": row.mode == "live",
        }
        for row in merchants
    }
    _rewrite(batches, "payments", lambda old, merchant: _payment(old, accounts[merchant]))
    _rewrite(batches, "customers", lambda old, _: {"id": old["id"], "attempts": old["attempts"]})
    # These have only gained fields, each of which has a default.
    for table in ("refunds", "disputes", "records", "payouts"):
        marked = """'{"format"\\:2,' || substr(record, 2)"""
        statement = f"UPDATE {table} SET record = {marked} WHERE {_OURS} AND id {_IN_BATCH}"
        batches.run(table, table, "id", statement)


def _rewrite(batches: Batches, table: str, change: Callable[[Values, str], Values]) -> None:
    def convert(row: sa.Row[Any]) -> Values:
        changed = change(msgspec.json.decode(row.record), row.merchant_id)
        return {"id": row.id, "record": _to_text({"format": 2} | changed)}

    read = f"SELECT id, merchant_id, record FROM {table} WHERE {_OURS} AND id {_IN_BATCH}"
    write = f"UPDATE {table} SET record = :record WHERE {_OURS} AND id = :id"
    batches.convert(table, table, "id", read, convert, write)


def _payment(old: Values, account: Values) -> Values:
    """Format 1 derived a case's id from other parts, so no `cases_opened` can repeat one."""
    is_ended = old["state"] in ("failed", "canceled")
    state = "captured" if old["amount_captured"] else "ended" if is_ended else "open"
    attempt = {"account": account, "state": state}
    attempt |= {new: old.pop(name) for name, new in _OF_THE_ATTEMPT.items()}
    del old["revision"]
    old["terms"] = _without_empty(old["terms"])
    payment = {_RENAMED.get(name, name): value for name, value in _without_empty(old).items()}
    return payment | {"attempts": [attempt], "cases_opened": len(old["concerns"])}


def _without_empty(fields: Values) -> Values:
    """These are the defaults. Leaving them out keeps a row from outgrowing its page."""
    return {name: value for name, value in fields.items() if value not in (None, [])}


def _to_text(value: object) -> str:
    return msgspec.json.encode(value).decode()


# History.

_read_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def _move_history_to_journal(batches: Batches) -> None:
    """Each row keeps its position. All tables drew them from one counter, so none is repeated."""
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
    insert = "INSERT INTO journal (merchant_id, position, subject_id, actor, created_at"
    as_json = (
        "array_to_json(ARRAY[[{}]])::text" if _is_postgresql() else "json_array(json_array({}))"
    )
    # Each table is dropped once it is copied, so that SQLite can use its pages for the next.
    for table, subject in (("audit_entries", "payment_id"), ("record_entries", "object_id")):
        reason = reason_in(table, subject)
        entries = as_json.format(
            f"type, {reason}, to_state, from_state, nullif(object_id, {subject})"
        )
        copy = (
            f"{insert}, entries, event_count)"
            f" SELECT merchant_id, position, {subject}, actor, created_at, {entries}, 0"
            f" FROM {table} WHERE {_OURS} AND {subject} {_IN_BATCH}"
        )
        batches.run(table, table, subject, copy)
        op.drop_table(table)
    read = (
        "SELECT id, position, coalesce(payment_id, object_id) AS subject, created_at, type, data"
        f" FROM events WHERE {_OURS} AND id {_IN_BATCH}"
    )
    # Format 1 did not say who caused an event. Only audit entries show an actor.
    write = (
        f"{insert}, events, event_count, event_id)"
        " VALUES (:merchant, :position, :subject, '', :created_at, :events, 1, :id)"
    )
    batches.convert("events", "events", "id", read, _event, write)
    op.drop_table("events")
    format_1._append_only("journal", ["merchant_id", "position"])


def _event(row: sa.Row[Any]) -> Values:
    fields: Values = _read_fields(row.data)
    mark(row.type, fields)
    return row._asdict() | {"events": _to_text([[row.type, *fields.values()]])}


# The rest of the schema.


def _change_schema() -> None:
    op.create_table(
        "provider_accounts",
        _text("merchant_id"),
        _text("name"),
        _text("provider_account_id", null=True),
        _text("credentials_digest", null=True),
        _text("provider", null=True),
        sa.PrimaryKeyConstraint("merchant_id", "name", name="provider_accounts_key"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "installs",
        _number("slot"),
        _text("id"),
        _text("secret"),
        _number("created_at"),
        _text("home", null=True),
        _text("site_id"),
        _number("copied_at", null=True),
        sa.PrimaryKeyConstraint("slot", name="installs_key"),
        sa.CheckConstraint("slot = 1", name="installs_has_one_row"),
    )
    op.create_table(
        "clocks",
        *map(_number, ("slot", "ahead", "goal", "leased_until_at")),
        sa.PrimaryKeyConstraint("slot", name="clocks_key"),
        sa.CheckConstraint("slot = 1", name="clocks_has_one_row"),
    )
    _create("catch_ups", _number("listed_until_at"), _number("due_at"))
    _create("period_locks", _number("revision"), _text("open_from"), _text("record"))
    if _is_postgresql():
        # Volatile, so that it sees a lock that was committed after its statement began.
        op.execute(
            "CREATE FUNCTION first_open_date(merchant text, day text) RETURNS text"
            " LANGUAGE plpgsql VOLATILE AS $$ BEGIN RETURN (SELECT greatest(day, max(open_from))"
            " FROM period_locks WHERE merchant_id = merchant); END $$"
        )
    for table in ("payouts", "records"):
        op.execute(f"ALTER TABLE {table} RENAME COLUMN version TO revision")
    # A format 1 worker then fails to read a key, where it would replay a snapshot as a reply.
    op.execute("ALTER TABLE idempotency_keys RENAME COLUMN status TO status_code")
    op.add_column("idempotency_keys", _text("rendering", null=True))
    op.add_column("api_keys", _text("name", null=True))
    names_a_record = "payment_id IS NULL AND object_id IS NOT NULL"
    format_1._index("idempotency_keys_by_record", "idempotency_keys", ["object_id"], names_a_record)
    for table in (
        *("payments", "postings", "webhook_events"),
        *("settlement_lines", "payouts", "reconciliation_runs"),
    ):
        account = sa.Column(
            "provider_account",
            _text("").type,
            nullable=table in ("postings", "reconciliation_runs"),
            server_default="default",
        )
        op.add_column(table, account)
    for name, kind, default in (
        ("occurred_at", _number("").type, "0"),
        ("accounting_date", _text("").type, ""),
    ):
        op.add_column("postings", sa.Column(name, kind, nullable=False, server_default=default))
    for column in (
        _text("body", null=True),
        _text("report", null=True),
        _number("due_at", null=True),
    ):
        op.add_column("webhook_events", column)
    by_account = ["provider_account", "position"]
    format_1._index("payments_by_account", "payments", by_account, "provider_account <> ''")
    format_1._index("webhook_events_due", "webhook_events", ["due_at"], "due_at IS NOT NULL")


def _change_settlement_schema() -> None:
    for column in (
        _number("amount", null=True),
        _text("amount_currency", null=True),
        _number("is_ours", null=True),
        *(_text(name, null=True) for name in ("runs", "versions", "posted")),
        sa.Column("revision", _number("").type, nullable=False, server_default="0"),
    ):
        op.add_column("settlement_lines", column)
    has_only_a_source = "charge_id IS NULL AND source_id IS NOT NULL"
    format_1._index(
        "settlement_lines_by_source", "settlement_lines", ["source_id"], has_only_a_source
    )
    op.add_column("bank_entries", _text("runs", null=True))
    op.add_column("bank_entries", _text("texts", null=True))
    with op.batch_alter_table("payouts") as payouts:
        payouts.drop_constraint("payouts_amount_positive", type_="check")
        payouts.create_check_constraint("payouts_move_something", "amount <> 0")
    op.create_table(
        "held_rows",
        _text("merchant_id"),
        _text("run_id"),
        _number("number"),
        _text("record"),
        sa.PrimaryKeyConstraint("merchant_id", "run_id", "number", name="held_rows_key"),
    )


def _add_queues_and_summaries() -> None:
    account = sa.Column("provider_account", _text("").type, nullable=False, server_default="")
    op.add_column("records", account)
    for table, *kind in (["payments"], ["webhook_events"], ["records", "kind"]):
        columns = [*kind, "provider_account", "due_at"]
        format_1._index(f"{table}_queued", table, columns, "due_at IS NOT NULL")
    format_1._index(
        "payouts_by_text", "payouts", ["bank_text", "position"], "bank_text IS NOT NULL"
    )
    format_1._index("daily_sums_by_day", "daily_sums", ["accounting_date"])
    route = "provider_account", "currency", "movement", "source", "destination"
    op.create_table(
        "running_sums",
        _text("merchant_id"),
        _number("block"),
        *map(_text, route),
        *map(_number, ("amount", "postings")),
        sa.PrimaryKeyConstraint("merchant_id", "block", *route, name="running_sums_key"),
        sqlite_with_rowid=False,
    )
    key = "merchant_id", "table_name", "label"
    op.create_table(
        "block_summaries",
        *map(_text, key),
        *map(_number, ("block", "first_position", "last_position")),
        *map(_number, ("first_created_at", "last_created_at")),
        sa.PrimaryKeyConstraint(*key, "block", name="block_summaries_key"),
        sqlite_with_rowid=False,
    )


def _create(table: str, *columns: sa.Column[Any]) -> None:
    key = sa.PrimaryKeyConstraint("merchant_id", "id", name=f"{table}_key")
    op.create_table(
        table, _text("merchant_id"), _text("id"), *columns, key, sqlite_with_rowid=False
    )


def _complete_postings(batches: Batches) -> None:
    """Only the new columns are set. Format 1 reported by UTC days, and those figures stand."""
    if _is_postgresql():
        op.execute("DROP TRIGGER postings_append_only ON postings")
    else:
        for verb in ("update", "delete", "replace"):
            op.execute(f"DROP TRIGGER postings_no_{verb}")
    day = (
        "to_char(to_timestamp(created_at / 1000) AT TIME ZONE 'UTC', 'YYYY-MM-DD')"
        if _is_postgresql()
        else "date(created_at / 1000, 'unixepoch')"
    )
    # Only a pool's accounts have a colon in their names.
    complete = (
        f"UPDATE postings SET occurred_at = created_at, accounting_date = {day},"
        " provider_account = CASE WHEN source NOT LIKE '%:%' THEN provider_account END"
        f" WHERE {_OURS} AND position {_IN_BATCH}"
    )
    batches.run("postings", "postings", "position", complete)
    format_1._append_only("postings", ["merchant_id", "position"])
