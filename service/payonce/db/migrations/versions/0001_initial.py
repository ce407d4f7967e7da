"""The initial schema. A migration imports nothing from the code, which will move on."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    _table("merchants", [], _text("provider"), _text("mode"), _number("created_at"))
    _table(
        "api_keys",
        ["id"],
        _text("id"),
        _text("digest"),
        _text("hint"),
        _text("mode"),
        _text("role"),
        _number("created_at"),
        _number("revoked_at", null=True),
    )
    op.create_index("api_keys_by_digest", "api_keys", ["digest"], unique=True)
    _table("console_sessions", ["digest"], _text("digest"), _text("key_id"), _number("expires_at"))
    op.create_index("console_sessions_by_digest", "console_sessions", ["digest"], unique=True)
    _table(
        "console_actions",
        ["object_id", "form_key"],
        _text("object_id"),
        _text("form_key"),
        _text("action"),
        _text("actor"),
        _number("created_at"),
    )
    _table(
        "payments",
        ["id"],
        _text("id"),
        _number("position"),
        _number("revision"),
        _text("state"),
        _number("amount"),
        _text("currency"),
        _text("customer_id"),
        _text("reference", null=True),
        _text("provider_charge_id", null=True),
        _text("settlement_id", null=True),
        _number("amount_captured"),
        _number("amount_refunded"),
        _number("amount_owed"),
        _number("amount_disputed"),
        _number("amount_charged_back"),
        _number("created_at"),
        _number("due_at", null=True),
        _number("unknown_since_at", null=True),
        _text("record"),
        sa.CheckConstraint(
            "amount > 0 AND amount_captured <= amount AND amount_refunded <= amount_captured"
            " AND amount_owed BETWEEN 0 AND amount_refunded AND amount_disputed >= 0 AND"
            " amount_charged_back >= 0",
            name="payments_amounts_nest",
        ),
        sa.CheckConstraint(
            "CASE state WHEN 'succeeded' THEN amount_captured > 0 AND amount_refunded = 0 WHEN"
            " 'partially_refunded' THEN amount_refunded > 0 AND amount_refunded <"
            " amount_captured WHEN 'refunded' THEN amount_refunded > 0 AND amount_refunded ="
            " amount_captured ELSE amount_captured = 0 AND amount_disputed = 0 AND"
            " amount_charged_back = 0 END",
            name="payments_state_fits_amounts",
        ),
        wide=True,
    )
    _index(
        "payments_by_charge", "payments", ["provider_charge_id"], "provider_charge_id IS NOT NULL"
    )
    _index("payments_by_customer", "payments", ["customer_id", "position"])
    _index("payments_by_reference", "payments", ["reference", "position"], "reference IS NOT NULL")
    _index("payments_by_settlement", "payments", ["settlement_id"], "settlement_id IS NOT NULL")
    _index("payments_by_state", "payments", ["state", "position"])
    _index("payments_by_time", "payments", ["created_at"])
    _index("payments_due", "payments", ["due_at"], "due_at IS NOT NULL")
    _index(
        "payments_holding_reference",
        "payments",
        ["reference"],
        "reference IS NOT NULL AND state <> 'failed' AND state <> 'canceled'",
        unique=True,
    )
    _index("payments_in_order", "payments", ["position"])
    _index("payments_unknown", "payments", ["unknown_since_at"], "unknown_since_at IS NOT NULL")
    _table("customers", ["id"], _text("id"), _number("revision"), _text("record"), wide=True)
    _table(
        "refunds",
        ["id"],
        _text("id"),
        _number("position"),
        _text("payment_id"),
        _text("provider_id", null=True),
        _text("state"),
        _number("amount"),
        _text("currency"),
        _number("created_at"),
        _text("record"),
        sa.CheckConstraint("amount > 0", name="refunds_amount_positive"),
        wide=True,
    )
    _index("refunds_by_payment", "refunds", ["payment_id", "position"])
    _index(
        "refunds_by_provider_id", "refunds", ["provider_id", "position"], "provider_id IS NOT NULL"
    )
    _index("refunds_by_state", "refunds", ["state", "position"])
    _index("refunds_in_order", "refunds", ["position"])
    _table(
        "disputes",
        ["id"],
        _text("id"),
        _number("position"),
        _text("payment_id"),
        _text("provider_id", null=True),
        _text("state"),
        _number("amount"),
        _text("currency"),
        _number("created_at"),
        _text("record"),
        sa.CheckConstraint("amount > 0", name="disputes_amount_positive"),
        wide=True,
    )
    _index("disputes_by_payment", "disputes", ["payment_id", "position"])
    _index(
        "disputes_by_provider_id",
        "disputes",
        ["provider_id", "position"],
        "provider_id IS NOT NULL",
    )
    _index("disputes_by_state", "disputes", ["state", "position"])
    _index("disputes_in_order", "disputes", ["position"])
    _table(
        "audit_entries",
        ["payment_id", "position"],
        _text("payment_id"),
        _number("position"),
        _text("type"),
        _text("object_id"),
        _text("from_state", null=True),
        _text("to_state", null=True),
        _text("actor"),
        _text("reason"),
        _number("created_at"),
    )
    _table(
        "postings",
        ["position"],
        _number("position"),
        _text("payment_id", null=True),
        _text("movement"),
        _text("source"),
        _text("destination"),
        _number("amount"),
        _text("currency"),
        _text("cause_id"),
        _number("created_at"),
        sa.CheckConstraint("amount > 0 AND source <> destination", name="postings_move_something"),
    )
    _index("postings_by_payment", "postings", ["payment_id", "position"])
    _index("postings_by_source", "postings", ["source", "position"], "payment_id IS NULL")
    _table(
        "events",
        ["id"],
        _text("id"),
        _number("position"),
        _text("type"),
        _text("payment_id", null=True),
        _text("object_id"),
        _number("version"),
        _number("created_at"),
        _text("data"),
        wide=True,
    )
    _index("events_by_object", "events", ["object_id", "position"], "payment_id IS NULL")
    _index("events_by_payment", "events", ["payment_id", "position"])
    _index("events_in_order", "events", ["position"])
    _table(
        "endpoints",
        ["id"],
        _text("id"),
        _number("position"),
        _number("slot", null=True),
        _text("url"),
        _text("description", null=True),
        _text("event_types", null=True),
        _text("secret"),
        _text("state"),
        _number("feed_position"),
        _number("created_at"),
        wide=True,
    )
    _index("endpoints_by_slot", "endpoints", ["slot"], "slot IS NOT NULL", unique=True)
    _table(
        "deliveries",
        ["id"],
        _text("id"),
        _number("position"),
        _text("endpoint_id"),
        _text("event_id"),
        _text("state"),
        _number("attempts"),
        _number("due_at", null=True),
        _number("last_attempt_at", null=True),
        _number("last_status", null=True),
        _text("last_error", null=True),
        _number("created_at"),
        sa.CheckConstraint(
            "(state = 'pending') = (due_at IS NOT NULL)", name="deliveries_pending_is_due"
        ),
        wide=True,
    )
    _index("deliveries_by_endpoint", "deliveries", ["endpoint_id", "position"])
    _index("deliveries_by_event", "deliveries", ["event_id", "position"])
    _index("deliveries_by_state", "deliveries", ["state", "position"])
    _index(
        "deliveries_due", "deliveries", ["endpoint_id", "due_at", "position"], "due_at IS NOT NULL"
    )
    _index("deliveries_in_order", "deliveries", ["position"])
    _table(
        "cases",
        ["id"],
        _text("id"),
        _number("position"),
        _text("kind"),
        _text("subject"),
        _text("payment_id", null=True),
        _text("summary"),
        _text("state"),
        _number("created_at"),
        _number("resolved_at", null=True),
        _text("resolved_by", null=True),
        _text("note", null=True),
        _text("provider_id", null=True),
        _number("charged", null=True),
        _text("currency", null=True),
        wide=True,
    )
    _index("cases_by_kind", "cases", ["kind", "position"])
    _index("cases_by_payment", "cases", ["payment_id", "position"])
    _index("cases_by_provider_id", "cases", ["provider_id", "position"], "provider_id IS NOT NULL")
    _index("cases_by_state", "cases", ["state", "position"])
    _index("cases_in_order", "cases", ["position"])
    _table(
        "idempotency_keys",
        ["key", "scope"],
        _text("key"),
        _text("scope"),
        _text("fingerprint"),
        _text("payment_id", null=True),
        _text("object_id", null=True),
        _number("status"),
        _text("body", null=True),
        _number("created_at"),
        _number("deadline_at"),
        _number("expires_at", null=True),
        _number("replays", null=True),
        _number("last_replayed_at", null=True),
        wide=True,
    )
    _index(
        "idempotency_keys_by_payment", "idempotency_keys", ["payment_id"], "payment_id IS NOT NULL"
    )
    _index("idempotency_keys_with_body", "idempotency_keys", ["created_at"], "body IS NOT NULL")
    _table(
        "webhook_events",
        ["id"],
        _text("id"),
        _number("received_at"),
        _number("provider_created_at", null=True),
    )
    _index("webhook_events_by_time", "webhook_events", ["received_at"])
    _table("rate_windows", [], _number("second"), _number("spent"))
    _table(
        "settlement_lines",
        ["id"],
        _text("id"),
        _text("kind"),
        _text("type"),
        _text("currency"),
        _number("fee"),
        _number("net"),
        _text("charge_id", null=True),
        _text("source_id", null=True),
        _text("part_id", null=True),
        _text("batch", null=True),
        _text("bank_text", null=True),
        _number("occurred_at", null=True),
        _number("is_itemized"),
        _text("verdict"),
        _text("posting", null=True),
        _number("created_at"),
    )
    _index("settlement_lines_by_batch", "settlement_lines", ["batch"], "batch IS NOT NULL")
    _index(
        "settlement_lines_by_charge",
        "settlement_lines",
        ["charge_id", "kind"],
        "charge_id IS NOT NULL",
    )
    _index(
        "settlement_lines_by_posting", "settlement_lines", ["posting", "id"], "posting IS NOT NULL"
    )
    _table(
        "fee_differences",
        ["id"],
        _text("id"),
        _text("currency"),
        _number("amount"),
        _number("line_fee"),
    )
    _table("fee_turns", ["charge_id", "number"], _text("charge_id"), _number("number"))
    _table(
        "bank_entries",
        ["id"],
        _text("id"),
        _text("account"),
        _text("currency"),
        _number("amount"),
        _text("booked_on"),
        _text("text"),
        wide=True,
    )
    _index("bank_entries_by_amount", "bank_entries", ["amount"])
    _index("bank_entries_by_day", "bank_entries", ["booked_on"])
    _table(
        "payouts",
        ["id"],
        _text("id"),
        _number("position"),
        _number("version"),
        _text("state"),
        _number("amount"),
        _text("currency"),
        _text("batch", null=True),
        _text("bank_text", null=True),
        _text("bank_entry_id", null=True),
        _number("created_at"),
        _text("record"),
        sa.CheckConstraint("amount > 0", name="payouts_amount_positive"),
        wide=True,
    )
    _index("payouts_by_batch", "payouts", ["batch"], "batch IS NOT NULL")
    _index(
        "payouts_by_entry", "payouts", ["bank_entry_id"], "bank_entry_id IS NOT NULL", unique=True
    )
    _index("payouts_in_order", "payouts", ["position"])
    _table(
        "reconciliation_runs",
        ["id"],
        _text("id"),
        _number("position"),
        _text("state"),
        _number("start_at", null=True),
        _number("end_at", null=True),
        _number("created_at"),
        _text("record"),
        wide=True,
    )
    _index("reconciliation_runs_in_order", "reconciliation_runs", ["position"])
    _table(
        "reconciliation_pages",
        ["run_id", "number"],
        _text("run_id"),
        _number("number"),
        _text("record"),
        wide=True,
    )
    _table(
        "records",
        ["id"],
        _text("id"),
        _number("position"),
        _text("kind"),
        _number("version"),
        _text("state", null=True),
        _text("parent_id", null=True),
        _text("customer_id", null=True),
        _number("created_at"),
        _number("due_at", null=True),
        _text("record"),
        wide=True,
    )
    _index(
        "records_by_customer",
        "records",
        ["customer_id", "kind", "position"],
        "customer_id IS NOT NULL",
    )
    _index(
        "records_by_parent", "records", ["parent_id", "kind", "position"], "parent_id IS NOT NULL"
    )
    _index("records_by_state", "records", ["kind", "state", "position"], "state IS NOT NULL")
    _index("records_due", "records", ["due_at"], "due_at IS NOT NULL")
    _index("records_in_order", "records", ["kind", "position"])
    _table(
        "record_entries",
        ["object_id", "position"],
        _text("object_id"),
        _number("position"),
        _text("type"),
        _text("from_state", null=True),
        _text("to_state", null=True),
        _text("actor"),
        _text("reason"),
        _number("created_at"),
    )
    _table(
        "balances",
        ["id"],
        _text("id"),
        _number("available"),
        _number("held"),
        _number("spent"),
        _number("overrun"),
        sa.CheckConstraint(
            "available >= 0 AND held >= 0 AND spent >= 0 AND overrun >= 0",
            name="balances_have_floors",
        ),
    )
    _append_only("audit_entries", ["merchant_id", "payment_id", "position"])
    _append_only("record_entries", ["merchant_id", "object_id", "position"])
    _append_only("postings", ["merchant_id", "position"])
    _append_only("events", ["merchant_id", "id"])


def _text(name: str, *, null: bool = False) -> sa.Column[str]:
    return sa.Column(
        name, sa.Text().with_variant(sa.Text(collation="C"), "postgresql"), nullable=null
    )


def _number(name: str, *, null: bool = False) -> sa.Column[int]:
    return sa.Column(name, sa.BigInteger, nullable=null)


def _table(name: str, key: list[str], *parts: Any, wide: bool = False) -> None:
    primary_key = sa.PrimaryKeyConstraint("merchant_id", *key, name=f"{name}_key")
    op.create_table(name, _text("merchant_id"), *parts, primary_key, sqlite_with_rowid=wide)


def _index(
    name: str, table: str, columns: list[str], where: str | None = None, *, unique: bool = False
) -> None:
    condition = None if where is None else sa.text(where)
    partial: dict[str, Any] = {"sqlite_where": condition, "postgresql_where": condition}
    op.create_index(name, table, ["merchant_id", *columns], unique=unique, **partial)


def _append_only(table: str, key: list[str]) -> None:
    if op.get_bind().dialect.name == "postgresql":
        op.execute(
            "CREATE OR REPLACE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$"
            " BEGIN RAISE EXCEPTION USING MESSAGE = TG_TABLE_NAME || ' is append-only'; END $$"
        )
        op.execute(
            f"CREATE TRIGGER {table}_append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON {table}"
            " FOR EACH STATEMENT EXECUTE FUNCTION refuse_change()"
        )
        # Otherwise a session could skip it by calling itself a replica.
        op.execute(f"ALTER TABLE {table} ENABLE ALWAYS TRIGGER {table}_append_only")
        return
    refuse = f"BEGIN SELECT RAISE(ABORT, '{table} is append-only'); END"
    for verb in ("update", "delete"):
        op.execute(f"CREATE TRIGGER {table}_no_{verb} BEFORE {verb} ON {table} {refuse}")
    # REPLACE deletes a row without firing the delete trigger.
    same_key = " AND ".join(f"{column} = NEW.{column}" for column in key)
    op.execute(
        f"CREATE TRIGGER {table}_no_replace BEFORE INSERT ON {table}"
        f" WHEN EXISTS (SELECT 1 FROM {table} WHERE {same_key}) {refuse}"
    )
