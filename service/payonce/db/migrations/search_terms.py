"""The search index, and its terms for what format 1 stored.

The terms are those of format 2, whatever the service's have become. A test compares the two.
"""

import json
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from hashlib import blake2s
from itertools import groupby
from typing import Any

import sqlalchemy as sa
from alembic import op
from iso4217 import Currency

from payonce.db.migrations.batches import Batches, Values

_COLUMNS = ("merchant_id", "table_name", "id", "added", "removed")
_VIEW = "CREATE VIEW search_changes AS SELECT {} WHERE false".format(
    ", ".join(f"CAST(NULL AS text) AS {name}" for name in _COLUMNS)
)

_POSITION = """CASE NEW.table_name WHEN 'payments'
    THEN (SELECT position FROM payments WHERE merchant_id = NEW.merchant_id AND id = NEW.id)
    ELSE (SELECT position FROM records WHERE merchant_id = NEW.merchant_id AND id = NEW.id) END"""
_ON_SQLITE = (
    f"""CREATE TRIGGER search_changes_add INSTEAD OF INSERT ON search_changes
    WHEN NEW.added IS NOT NULL BEGIN
        INSERT OR IGNORE INTO search_terms
        SELECT NEW.merchant_id, value, {_POSITION} FROM json_each(NEW.added);
    END""",
    f"""CREATE TRIGGER search_changes_remove INSTEAD OF INSERT ON search_changes
    WHEN NEW.removed IS NOT NULL BEGIN
        DELETE FROM search_terms WHERE merchant_id = NEW.merchant_id AND position = {_POSITION}
        AND term IN (SELECT value FROM json_each(NEW.removed));
    END""",
)
# A session keeps these plans, and may make them while the tables are so small that any index
# would do. Only the primary key gives rows in the order of their ids without a sort.
_ON_POSTGRESQL = (
    """CREATE FUNCTION change_search_terms() RETURNS trigger LANGUAGE plpgsql
    SET enable_seqscan = off SET enable_sort = off SET plan_cache_mode = force_generic_plan AS $$
    DECLARE place bigint; named text;
    BEGIN
        IF NEW.table_name = 'payments' THEN
            SELECT position, id INTO place, named FROM payments
            WHERE merchant_id = NEW.merchant_id AND id >= NEW.id ORDER BY id LIMIT 1;
        ELSE
            SELECT position, id INTO place, named FROM records
            WHERE merchant_id = NEW.merchant_id AND id >= NEW.id ORDER BY id LIMIT 1;
        END IF;
        IF named = NEW.id AND NEW.removed IS NOT NULL THEN
            DELETE FROM search_terms WHERE merchant_id = NEW.merchant_id AND position = place
            AND term = ANY (ARRAY(SELECT json_array_elements_text(NEW.removed::json)));
        END IF;
        IF named = NEW.id AND NEW.added IS NOT NULL THEN
            INSERT INTO search_terms
            SELECT NEW.merchant_id, json_array_elements_text(NEW.added::json), place
            ON CONFLICT DO NOTHING;
        END IF;
        RETURN NEW;
    END $$""",
    "CREATE TRIGGER search_changes_apply INSTEAD OF INSERT ON search_changes"
    " FOR EACH ROW EXECUTE FUNCTION change_search_terms()",
)
_NUMBERED = re.compile(r"(?:[^\W\d]+|0)0*([1-9][0-9]*)")
_EXPONENTS = {currency.code: currency.exponent for currency in Currency}


def add_search_index(format_1: Any, batches: Batches) -> None:
    """It comes last: SQLite cannot rebuild a table while a trigger names it."""
    op.drop_index("payments_by_time", "payments")
    format_1._index("payments_by_time", "payments", ["created_at", "position"])
    format_1._index("cases_by_subject", "cases", ["subject", "position"])
    op.create_table(
        "search_terms",
        format_1._text("merchant_id"),
        format_1._text("term"),
        format_1._number("position"),
        sa.PrimaryKeyConstraint("merchant_id", "term", "position", name="search_terms_key"),
        sqlite_with_rowid=False,
    )
    is_sqlite = batches.connection.dialect.name == "sqlite"
    for statement in (_VIEW, *(_ON_SQLITE if is_sqlite else _ON_POSTGRESQL)):
        batches.connection.exec_driver_sql(statement)
    _fill(batches, "payments", _payment_terms)
    _fill(batches, "records", _record_terms)
    if not is_sqlite and batches.connection.scalar(sa.text("SELECT 1 FROM search_terms LIMIT 1")):
        op.execute("ANALYZE search_terms")


def _fill(batches: Batches, table: str, terms_of: Callable[[sa.Row[Any]], Iterable[str]]) -> None:
    def convert(row: sa.Row[Any]) -> Values | None:
        terms = sorted(set(terms_of(row)))
        return {"id": row.id, "added": json.dumps(terms)} if terms else None

    read = (
        f"SELECT id, customer_id, record, {'kind' if table == 'records' else 'amount_captured'}"
        f" FROM {table} WHERE merchant_id = :merchant AND id BETWEEN :first AND :last"
    )
    write = f"INSERT INTO search_changes VALUES (:merchant, '{table}', :id, :added, NULL)"
    batches.convert(f"terms of {table}", table, "id", read, convert, write)


def _payment_terms(row: sa.Row[Any]) -> Iterator[str]:
    params = json.loads(row.record)["params"]
    yield from _customer(row.customer_id)
    yield from _reference(params.get("reference"))
    yield from _words(params.get("description"))
    yield from _words(" ".join(map(" ".join, params.get("metadata", ()))))
    yield _amount("=", params["amount"], params["currency"])
    if 0 < row.amount_captured < params["amount"]:
        yield _amount("+", row.amount_captured, params["currency"])


def _record_terms(row: sa.Row[Any]) -> Iterator[str]:
    record, terms = json.loads(row.record), []
    if row.kind in ("order", "subscription", "wallet"):
        yield from _customer(row.customer_id)
    if row.kind == "order":
        lines = (
            each["quantity"] * each["unit_price"] - each["discount"] for each in record["lines"]
        )
        terms = [_amount("=", sum(lines), record["currency"])]
    elif row.kind == "fulfilment":
        terms = _words(record.get("tracking"))
        terms += _words("".join(terms))
    elif row.kind == "subscription":
        terms = _reference(record.get("reference")) + _words(record["plan"].get("description"))
    elif row.kind == "wallet_entry":
        terms = _reference(record.get("reference"))
    yield from (f"/{term}" for term in terms)


def _amount(sign: str, amount: int, currency: str) -> str:
    exponent = _EXPONENTS.get(currency, 2)
    return f"{sign}{amount}" if exponent == 2 else f"{sign}{amount}e{exponent}"


def _customer(id: str | None) -> list[str]:
    return [f"@{_fold(id)[:64]}\n{id}"] if id and _fold(id) != id else []


def _reference(text: str | None) -> list[str]:
    words = _words(text)
    if text and text.startswith("payonce:"):
        return words
    return words + [f"#{each[1]}" for each in map(_NUMBERED.fullmatch, words) if each]


def _words(text: str | None) -> list[str]:
    runs = groupby(_fold(text or ""), lambda each: unicodedata.category(each)[0] in "LMN")
    return [
        word if len(word) <= 64 else word[:64] + blake2s(word.encode(), digest_size=8).hexdigest()
        for word in ("".join(run) for is_word, run in runs if is_word)
    ]


def _fold(text: str) -> str:
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())
    return folded.replace("i\N{COMBINING DOT ABOVE}", "i").replace("\u0131", "i")
