"""The whole schema. A test shows that the migrations produce it.

Keys and indexes lead with the merchant. Times are milliseconds since the epoch. `position` is the
order of listing. `record` is an object whole, as JSON; the columns beside it are copies for
indexes and constraints, which `payonce audit` compares with it.
"""

from typing import Any

from sqlalchemy import (
    BigInteger,
    CheckConstraint,
    Column,
    Index,
    MetaData,
    PrimaryKeyConstraint,
    Table,
    text,
)

from payonce.db.port import TEXT

metadata = MetaData()


def _text(name: str, *, null: bool = False) -> Column[str]:
    return Column(name, TEXT, nullable=null)


def _number(name: str, *, null: bool = False) -> Column[int]:
    return Column(name, BigInteger, nullable=null)


def _account(*, null: bool = False) -> Column[str]:
    """Which of the merchant's accounts at its providers."""
    return Column("provider_account", TEXT, nullable=null, server_default="default")


def _table(name: str, key: tuple[str, ...], *parts: Any, wide: bool = False) -> Table:
    """SQLite stores narrow rows best inside their primary key, and wide ones apart from it."""
    primary_key = PrimaryKeyConstraint("merchant_id", *key, name=f"{name}_key")
    return Table(name, metadata, _text("merchant_id"), *parts, primary_key, sqlite_with_rowid=wide)


def _index(name: str, *columns: str, where: str | None = None, unique: bool = False) -> Index:
    condition = None if where is None else text(where)
    return Index(
        name,
        "merchant_id",
        *columns,
        unique=unique,
        sqlite_where=condition,
        postgresql_where=condition,
    )


merchants = _table("merchants", (), _text("provider"), _text("mode"), _number("created_at"))

# Which of the provider's accounts holds the merchant's money, and the credentials that showed it.
# The provider of the account `default` is the merchant's own.
provider_accounts = _table(
    "provider_accounts",
    ("name",),
    _text("name"),
    _text("provider_account_id", null=True),
    _text("credentials_digest", null=True),
    _text("provider", null=True),
)

# One row: what tells this install's objects at a provider from any others.
installs = Table(
    "installs",
    metadata,
    _number("slot"),
    _text("id"),
    _text("secret"),
    _number("created_at"),
    # Where the database lives, and an id that changes whenever it is found somewhere else.
    _text("home", null=True),
    _text("site_id"),
    # Set only in a copy that `payonce backup` made, until that is started.
    _number("copied_at", null=True),
    PrimaryKeyConstraint("slot", name="installs_key"),
    CheckConstraint("slot = 1", name="installs_has_one_row"),
)

# One row, once a sandbox's clock is to be moved: how far it is ahead, and how far it is to go.
clocks = Table(
    "clocks",
    metadata,
    *map(_number, ("slot", "ahead", "goal", "leased_until_at")),
    PrimaryKeyConstraint("slot", name="clocks_key"),
    CheckConstraint("slot = 1", name="clocks_has_one_row"),
)

# How far each provider account's listings have been read, by the provider's clock.
catch_ups = _table("catch_ups", ("id",), _text("id"), _number("listed_until_at"), _number("due_at"))

api_keys = _table(
    "api_keys",
    ("id",),
    _text("id"),
    _text("digest"),
    _text("hint"),
    _text("mode"),
    _text("role"),
    _number("created_at"),
    _number("revoked_at", null=True),
    _text("name", null=True),
    # The one index without the merchant: a key is how we learn who the merchant is.
    Index("api_keys_by_digest", "digest", unique=True),
)

console_sessions = _table(
    "console_sessions",
    ("digest",),
    _text("digest"),
    _text("key_id"),
    _number("expires_at"),
    # Like a key, a cookie is how we learn who the merchant is.
    Index("console_sessions_by_digest", "digest", unique=True),
)

# Who asked for what, in the console or the API, where no payment's trail would say.
console_actions = _table(
    "console_actions",
    ("object_id", "form_key"),
    _text("object_id"),
    _text("form_key"),
    _text("action"),
    _text("actor"),
    _number("created_at"),
)

HOLDS_REFERENCE = "reference IS NOT NULL AND state <> 'failed' AND state <> 'canceled'"
NAMES_A_RECORD = "payment_id IS NULL AND object_id IS NOT NULL"
# Always true, so that only a query which says so can use that index. SQLite takes an account for a
# few rows, and would read all of its payments for each row of a join.
LISTED_BY_ACCOUNT = "provider_account <> ''"
HAS_PROVIDER_ID = "provider_id IS NOT NULL"
IS_OPEN_ABOUT_A_LINE = "state = 'open' AND kind = 'settlement_mismatch'"

payments = _table(
    "payments",
    ("id",),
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
    _account(),
    CheckConstraint(
        "amount > 0 AND amount_captured <= amount AND amount_refunded <= amount_captured"
        " AND amount_owed BETWEEN 0 AND amount_refunded"
        " AND amount_disputed >= 0 AND amount_charged_back >= 0",
        name="payments_amounts_nest",
    ),
    CheckConstraint(
        "CASE state"
        " WHEN 'succeeded' THEN amount_captured > 0 AND amount_refunded = 0"
        " WHEN 'partially_refunded' THEN amount_refunded > 0 AND amount_refunded < amount_captured"
        " WHEN 'refunded' THEN amount_refunded > 0 AND amount_refunded = amount_captured"
        " ELSE amount_captured = 0 AND amount_disputed = 0 AND amount_charged_back = 0 END",
        name="payments_state_fits_amounts",
    ),
    _index("payments_in_order", "position"),
    _index("payments_by_time", "created_at", "position"),
    _index("payments_by_state", "state", "position"),
    _index("payments_by_customer", "customer_id", "position"),
    _index("payments_by_account", "provider_account", "position", where=LISTED_BY_ACCOUNT),
    _index("payments_by_reference", "reference", "position", where="reference IS NOT NULL"),
    _index("payments_holding_reference", "reference", where=HOLDS_REFERENCE, unique=True),
    _index("payments_by_charge", "provider_charge_id", where="provider_charge_id IS NOT NULL"),
    _index("payments_by_settlement", "settlement_id", where="settlement_id IS NOT NULL"),
    _index("payments_unknown", "unknown_since_at", where="unknown_since_at IS NOT NULL"),
    _index("payments_due", "due_at", where="due_at IS NOT NULL"),
    _index("payments_queued", "provider_account", "due_at", where="due_at IS NOT NULL"),
    wide=True,
)

# Wide, though its rows are short: ids arrive scattered, and a bare index of them has fewer pages.
customers = _table(
    "customers", ("id",), _text("id"), _number("revision"), _text("record"), wide=True
)


def _child_table(name: str) -> Table:
    """Copies of what is inside a payment's record, for listing."""
    return _table(
        name,
        ("id",),
        _text("id"),
        _number("position"),
        _text("payment_id"),
        _text("provider_id", null=True),
        _text("state"),
        _number("amount"),
        _text("currency"),
        _number("created_at"),
        _text("record"),
        CheckConstraint("amount > 0", name=f"{name}_amount_positive"),
        _index(f"{name}_in_order", "position"),
        _index(f"{name}_by_payment", "payment_id", "position"),
        _index(f"{name}_by_state", "state", "position"),
        _index(f"{name}_by_provider_id", "provider_id", "position", where=HAS_PROVIDER_ID),
        wide=True,
    )


refunds = _child_table("refunds")
disputes = _child_table("disputes")

# Audit trails and the event feed. `kernel/journal.py` says what `entries` and `events` hold.
journal = _table(
    "journal",
    ("position",),
    _number("position"),
    _text("subject_id"),
    _text("actor"),
    _number("created_at"),
    _text("entries", null=True),
    _text("events", null=True),
    _number("event_count"),
    # For a row whose one event was given its id in format 1.
    _text("event_id", null=True),
    _index("journal_by_subject", "subject_id", "position"),
    _index("journal_by_event", "event_id", where="event_id IS NOT NULL"),
    wide=True,
)

postings = _table(
    "postings",
    ("position",),
    _number("position"),
    _text("payment_id", null=True),
    _text("movement"),
    _text("source"),
    _text("destination"),
    _number("amount"),
    _text("currency"),
    _text("cause_id"),
    _number("created_at"),
    _account(null=True),  # a pool has none
    Column("occurred_at", BigInteger, nullable=False, server_default="0"),
    # The merchant's day on which that was, or the first that was not locked. As 2027-01-31.
    Column("accounting_date", TEXT, nullable=False, server_default=""),
    CheckConstraint("amount > 0 AND source <> destination", name="postings_move_something"),
    _index("postings_by_payment", "payment_id", "position"),
    _index("postings_by_source", "source", "position", where="payment_id IS NULL"),
)

# No posting is dated before the latest `open_from`.
period_locks = _table(
    "period_locks", ("id",), _text("id"), _number("revision"), _text("open_from"), _text("record")
)

_ROUTE = ("provider_account", "currency", "movement", "source", "destination")

# Sums of postings, which `payments/daily_sums.py` describes.
daily_sums = _table(
    "daily_sums",
    ("block", "accounting_date", *_ROUTE),
    _number("block"),
    *map(_text, ("accounting_date", *_ROUTE)),
    *map(_number, ("amount", "postings", "first_position", "last_position")),
    *map(_number, ("first_created_at", "last_created_at")),
    _index("daily_sums_by_day", "accounting_date"),
)
running_sums = _table(
    "running_sums",
    ("block", *_ROUTE),
    _number("block"),
    *map(_text, _ROUTE),
    *map(_number, ("amount", "postings")),
)

# Where in each listed table the rows of a time or a label lie. See `db/blocks.py`.
block_summaries = _table(
    "block_summaries",
    ("table_name", "label", "block"),
    *map(_text, ("table_name", "label")),
    *map(_number, ("block", "first_position", "last_position")),
    *map(_number, ("first_created_at", "last_created_at")),
)

# How far each provider account's settlement lines have been pulled, and why not further.
daily_pulls = _table(
    "daily_pulls",
    ("id",),
    _text("id"),
    _number("pulled_until_at", null=True),
    _number("due_at"),
    _number("failures"),
    _text("error", null=True),
)

# Each comparison of the ledger with the provider's own balance. See `settlement/stated_balance.py`.
balance_checks = _table(
    "balance_checks",
    ("provider_account", "created_at"),
    _text("provider_account"),
    _number("created_at"),
    _number("agrees"),
    _text("record"),
)

endpoints = _table(
    "endpoints",
    ("id",),
    _text("id"),
    _number("position"),
    # One of a fixed few, so that the limit holds under concurrency. Null once deleted.
    _number("slot", null=True),
    _text("url"),
    _text("description", null=True),
    _text("event_types", null=True),
    _text("secret"),
    _text("state"),
    # Every event at or below this position has its delivery.
    _number("feed_position"),
    _number("created_at"),
    _index("endpoints_by_slot", "slot", where="slot IS NOT NULL", unique=True),
    wide=True,
)

deliveries = _table(
    "deliveries",
    ("id",),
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
    CheckConstraint("(state = 'pending') = (due_at IS NOT NULL)", name="deliveries_pending_is_due"),
    _index("deliveries_in_order", "position"),
    _index("deliveries_by_endpoint", "endpoint_id", "position"),
    _index("deliveries_by_event", "event_id", "position"),
    _index("deliveries_by_state", "state", "position"),
    _index("deliveries_due", "endpoint_id", "due_at", "position", where="due_at IS NOT NULL"),
    wide=True,
)

cases = _table(
    "cases",
    ("id",),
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
    # For a provider's line: its id for the charge, refund or dispute, and the money of a charge
    # that no payment accounts for.
    _text("provider_id", null=True),
    _number("charged", null=True),
    _text("currency", null=True),
    _index("cases_in_order", "position"),
    _index("cases_by_state", "state", "position"),
    _index("cases_by_kind", "kind", "position"),
    _index("cases_by_subject", "subject", "position"),
    _index("cases_by_payment", "payment_id", "position"),
    _index("cases_by_provider_id", "provider_id", "position", where=HAS_PROVIDER_ID),
    wide=True,
)

idempotency_keys = _table(
    "idempotency_keys",
    ("key", "scope"),
    _text("key"),
    _text("scope"),
    _text("fingerprint"),
    _text("payment_id", null=True),
    _text("object_id", null=True),
    _number("status_code"),
    _text("body", null=True),
    _number("created_at"),
    _number("deadline_at"),
    # Null for a key that made something: it is bound for good.
    _number("expires_at", null=True),
    _number("replays", null=True),
    _number("last_replayed_at", null=True),
    _text("rendering", null=True),
    _index("idempotency_keys_with_body", "created_at", where="body IS NOT NULL"),
    _index("idempotency_keys_by_payment", "payment_id", where="payment_id IS NOT NULL"),
    _index("idempotency_keys_by_record", "object_id", where=NAMES_A_RECORD),
    wide=True,
)

# The inbox.
webhook_events = _table(
    "webhook_events",
    ("id",),
    _text("id"),
    _number("received_at"),
    _number("provider_created_at", null=True),
    _account(),
    # While it cannot be applied yet: its body if it could not be read, or else what it reports.
    _text("body", null=True),
    _text("report", null=True),
    _number("due_at", null=True),
    _index("webhook_events_due", "due_at", where="due_at IS NOT NULL"),
    _index("webhook_events_queued", "provider_account", "due_at", where="due_at IS NOT NULL"),
    _index("webhook_events_by_time", "received_at"),
)

# The requests that a merchant with a rate limit has made in the current second.
rate_windows = _table("rate_windows", (), _number("second"), _number("spent"))

# Each movement that the provider has listed, once, however many files repeat it. A line is deleted,
# in the commit that reverses its postings, when every run that listed it has been withdrawn.
settlement_lines = _table(
    "settlement_lines",
    ("id",),
    # The provider's. At any account but `default`, the account's name and a colon come first.
    _text("id"),
    _text("kind"),
    _text("type"),
    _text("currency"),
    _number("fee"),
    _number("net"),
    # As our payment has it, where a provider's id tied the line to one.
    _text("charge_id", null=True),
    _text("source_id", null=True),
    # Our refund or dispute.
    _text("part_id", null=True),
    _text("batch", null=True),
    _text("bank_text", null=True),
    _number("occurred_at", null=True),
    # 0 for the plain format, which lists charges and not movements of a balance.
    _number("is_itemized"),
    # `matched`, `external` and `pending` are no exceptions.
    _text("verdict"),
    # `due` until its postings are up to date. Then `done`, or `unexplained` while a payment could
    # still explain it. Null where its payment has posted all of it.
    _text("posting", null=True),
    _number("created_at"),
    _account(),
    # What the customer paid or got back, where that is not the line's own gross or currency.
    _number("amount", null=True),
    _text("amount_currency", null=True),
    # 1 if the provider's object has this install's and this merchant's tags.
    _number("is_ours", null=True),
    # The runs that list it with these figures, by their positions, as `#12,#40,`.
    _text("runs", null=True),
    # JSON: the other figures that runs have given for it.
    _text("versions", null=True),
    # JSON: what its own postings come to, as [account, currency, amount given to `provider`].
    _text("posted", null=True),
    Column("revision", BigInteger, nullable=False, server_default="0"),
    _index("settlement_lines_by_charge", "charge_id", "kind", where="charge_id IS NOT NULL"),
    _index(
        "settlement_lines_by_source",
        "source_id",
        where="charge_id IS NULL AND source_id IS NOT NULL",
    ),
    _index("settlement_lines_by_batch", "batch", where="batch IS NOT NULL"),
    _index("settlement_lines_by_posting", "posting", "id", where="posting IS NOT NULL"),
)

# What is posted for a line because its fee is not the one that its payment or dispute booked.
fee_differences = _table(
    "fee_differences",
    ("id",),
    _text("id"),
    _text("currency"),
    _number("amount"),
    _number("line_fee"),
)

# Whoever posts for the lines of a charge, refund, dispute or payout adds its next number. Only
# one writer can. A run that stores lines does the same, under an empty id. Ids are as a line's.
fee_turns = _table("fee_turns", ("charge_id", "number"), _text("charge_id"), _number("number"))

# A credit is positive. A debit can take a payout back.
bank_entries = _table(
    "bank_entries",
    ("id",),
    _text("id"),
    _text("account"),
    _text("currency"),
    _number("amount"),
    _text("booked_on"),
    _text("text"),
    # As on a settlement line.
    _text("runs", null=True),
    # What each run said, once they differ, so that withdrawing one takes its words out of `text`.
    _text("texts", null=True),
    _index("bank_entries_by_amount", "amount"),
    _index("bank_entries_by_day", "booked_on"),
    wide=True,
)

payouts = _table(
    "payouts",
    ("id",),
    _text("id"),
    _number("position"),
    _number("revision"),
    _text("state"),
    _number("amount"),
    _text("currency"),
    _text("batch", null=True),
    _text("bank_text", null=True),
    _text("bank_entry_id", null=True),
    _number("created_at"),
    _text("record"),
    _account(),
    # Negative where the provider debited the bank.
    CheckConstraint("amount <> 0", name="payouts_move_something"),
    _index("payouts_in_order", "position"),
    _index("payouts_by_batch", "batch", where="batch IS NOT NULL"),
    _index("payouts_by_text", "bank_text", "position", where="bank_text IS NOT NULL"),
    _index("payouts_by_entry", "bank_entry_id", where="bank_entry_id IS NOT NULL", unique=True),
    wide=True,
)

reconciliation_runs = _table(
    "reconciliation_runs",
    ("id",),
    _text("id"),
    _number("position"),
    _text("state"),
    _number("start_at", null=True),
    _number("end_at", null=True),
    _number("created_at"),
    _text("record"),
    _account(null=True),  # a run of bank statements has none
    _index("reconciliation_runs_in_order", "position"),
    wide=True,
)

# A run's exceptions, some hundreds to a row, so that no write is long.
reconciliation_pages = _table(
    "reconciliation_pages",
    ("run_id", "number"),
    _text("run_id"),
    _number("number"),
    _text("record"),
    wide=True,
)

# The rows of a run that waits for confirmation.
held_rows = _table(
    "held_rows",
    ("run_id", "number"),
    _text("run_id"),
    _number("number"),
    _text("record"),
    wide=True,
)

# Every kind of record of orders and billing.
records = _table(
    "records",
    ("id",),
    _text("id"),
    _number("position"),
    _text("kind"),
    _number("revision"),
    _text("state", null=True),
    _text("parent_id", null=True),
    _text("customer_id", null=True),
    _number("created_at"),
    _number("due_at", null=True),
    _text("record"),
    # Set by the scheduler, while the record waits its turn to call this account.
    Column("provider_account", TEXT, nullable=False, server_default=""),
    _index("records_in_order", "kind", "position"),
    _index("records_by_state", "kind", "state", "position", where="state IS NOT NULL"),
    _index("records_by_parent", "parent_id", "kind", "position", where="parent_id IS NOT NULL"),
    _index(
        "records_by_customer", "customer_id", "kind", "position", where="customer_id IS NOT NULL"
    ),
    _index("records_due", "due_at", where="due_at IS NOT NULL"),
    _index("records_queued", "kind", "provider_account", "due_at", where="due_at IS NOT NULL"),
    wide=True,
)

# What payments and records are found by, with their positions. See `db/search.py`.
search_terms = _table("search_terms", ("term", "position"), _text("term"), _number("position"))
# A view that holds nothing. For a row that is inserted, a trigger adds and removes terms, given as
# JSON lists. So one plain insert serves both databases, and PostgreSQL can group it with others.
search_changes = Table(
    "search_changes",
    MetaData(),
    *map(_text, ("merchant_id", "table_name", "id", "added", "removed")),
)

# The accounts that have a floor, a row for each pool. `payonce audit` sums their postings again.
balances = _table(
    "balances",
    ("id",),
    _text("id"),
    _number("available"),
    _number("held"),
    _number("spent"),
    _number("overrun"),
    CheckConstraint(
        "available >= 0 AND held >= 0 AND spent >= 0 AND overrun >= 0", name="balances_have_floors"
    ),
)

# The database refuses to update, delete or replace their rows.
APPEND_ONLY = (journal, postings)
OF_MERCHANTS = [table for table in metadata.sorted_tables if "merchant_id" in table.c]
