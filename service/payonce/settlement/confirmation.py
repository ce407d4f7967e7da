"""A file that may be somebody else's posts nothing until a person confirms it.

Its run keeps the worksheet's rows in the database meanwhile, so that any worker can go on with it.
"""

from collections import defaultdict
from collections.abc import Sequence

from sqlalchemy import ColumnElement, bindparam, delete, select

from payonce.codec import decode, to_text
from payonce.db.bulk import Columns, Given
from payonce.db.paging import matching, view_row
from payonce.db.port import Database, Statement, inserting
from payonce.db.schema import bank_entries, held_rows, settlement_lines
from payonce.settlement import accounts, history, posting, proofs
from payonce.settlement.matching import ask_about
from payonce.settlement.payout_queries import BankEntryView
from payonce.settlement.results import FileRead
from payonce.settlement.worksheet import IS_OF_PAYMENT, Worksheet
from payonce_model.settlement.payouts import Payout

MAX_NAMED = 5
# What `loading` fills. All else in a worksheet is worked out from these.
_TABLES = ("files", "repeats", "lines", "entries")
ROWS_PER_PAGE = 1000

_IN_FILE = "line BETWEEN first AND last"
_MATCHING_NOTHING = f"""SELECT file, first, last,
        EXISTS (SELECT * FROM lines l WHERE {_IN_FILE} AND {IS_OF_PAYMENT}) AS has_payments
    FROM files WHERE NOT EXISTS (SELECT * FROM matches WHERE {_IN_FILE})
        AND NOT EXISTS (SELECT * FROM ownership WHERE {_IN_FILE} AND is_ours)
        AND (has_payments OR is_itemized AND EXISTS (SELECT * FROM lines WHERE {_IN_FILE}))"""
_NAMES = """SELECT payout_id FROM lines WHERE {0} AND payout_id NOT NULL
    UNION SELECT source_id FROM lines WHERE {0} AND source_id NOT NULL"""
_SHARES_A_NAME = f"""SELECT * FROM ({_NAMES.format("line BETWEEN ?1 AND ?2")})
    WHERE payout_id IN ({_NAMES.format("file IN (SELECT value FROM json_each(?3))")})
    UNION ALL SELECT line FROM repeats WHERE line BETWEEN ?1 AND ?2 AND rank > 1 LIMIT 1"""
_GIVEN, _stored = select(Given().text(0)), settlement_lines.c


def _any_stored(*conditions: ColumnElement[bool]) -> Statement:
    query = select(_stored.id).where(_stored.merchant_id == bindparam("merchant"), *conditions)
    return Statement(query.where(_stored.provider_account == bindparam("account")).limit(1))


_BY_ID = _any_stored(_stored.id.in_(_GIVEN))
_BY_BATCH = _any_stored(_stored.batch.is_not(None), _stored.batch.in_(_GIVEN))
_BY_SOURCE = _any_stored(
    _stored.charge_id.is_(None), _stored.source_id.is_not(None), _stored.source_id.in_(_GIVEN)
)
_ENTRIES_FOR = Statement(
    select(bank_entries).where(
        bank_entries.c.merchant_id == bindparam("merchant"),
        bank_entries.c.amount.in_(select(Given().number(0))),
    )
)
_ADD_PAGE = Statement(inserting(held_rows))


async def doubts(
    sheet: Worksheet, database: Database, merchant_id: str, files: Sequence[FileRead]
) -> list[str]:
    """A sentence for each reason to think that a file is not the merchant's."""
    ours, found, untied = (sheet, database, merchant_id), [], {}
    of_merchant = await accounts.accounts_of(database, merchant_id)
    at = f" at the account {sheet.account}" if len(of_merchant) > 1 else ""
    for index, first, last, has_payments in await sheet.query(_MATCHING_NOTHING):
        file, ids = files[index], f"SELECT id FROM lines WHERE line BETWEEN {first} AND {last}"
        # A listing from the API came with the merchant's own credentials.
        if file.is_complete or await _is_on_record(*ours, ids, _BY_ID):
            continue
        if has_payments:
            found.append(f"Nothing in {file.title} matches a payment of yours{at}.")
        elif not await _has_known_payout(*ours, first, last):
            untied[index] = first, last
    if not untied and not any(file.accounts for file in files):
        return found
    earlier = await history.standing_files(database, merchant_id, sheet.account)
    known = of_merchant[sheet.account].known_as(earlier)
    with_lines = await sheet.query("SELECT file FROM files WHERE first <= last")
    beside = [index for (index,) in with_lines if index not in untied]
    trusted = [*earlier, *(files[n] for n in beside)]
    for index, file in enumerate(files):
        if known and (others := sorted({*file.accounts} - known)):
            named, own = (", ".join(each[:MAX_NAMED]) for each in (others, sorted(known)))
            found.append(f"The account in {file.title} is {named}, and yours is {own}.")
        elif index in untied and not (
            _is_of_known_account(file, known, trusted)
            or (beside and await sheet.query(_SHARES_A_NAME, *untied[index], to_text(beside)))
        ):
            found.append(
                f"Nothing in {file.title} can be tied to a payout, bank entry or account of yours."
            )
    return found


def _is_of_known_account(file: FileRead, known: set[str], trusted: Sequence[FileRead]) -> bool:
    """A report that names no account and has no payment is a quiet day's, if others came before.

    That cannot be said of a list of payouts, which has no payment whoever's it is.
    """
    if file.accounts:
        return {*file.accounts} <= known.union(*(each.accounts for each in trusted))
    return file.lists_payments and any(
        each.format.partition("_")[0] == file.format.partition("_")[0]
        for each in trusted
        if each.rows and each.lists_payments and not each.is_complete
    )


async def _is_on_record(
    sheet: Worksheet, database: Database, merchant_id: str, ids: str, *asked: Statement
) -> bool:
    """Whether a stored line has one of the ids that this query of the worksheet gives."""
    async for batch in sheet.batches(ids):
        for query in asked:
            if await ask_about(sheet, database, merchant_id, query, batch):
                return True
    return False


async def _has_known_payout(
    sheet: Worksheet, database: Database, merchant_id: str, first: int, last: int
) -> bool:
    """Whether it names a payout or batch that a stored line names, or that the bank quotes."""
    names = _NAMES.format(f"line BETWEEN {first} AND {last}")
    if await _is_on_record(sheet, database, merchant_id, names, _BY_BATCH, _BY_SOURCE):
        return True
    texts: defaultdict[int, list[str]] = defaultdict(list)
    for line, seen in await posting.payouts_seen(sheet):
        if first <= line <= last:
            name, text = seen.provider_payout_id, seen.bank_text
            payout = Payout(id=name, provider_payout_id=name, money=seen.money, bank_text=text)
            texts[seen.money.amount] += proofs.references(payout, has_own_text=True)
    if not texts:
        return False
    rows = await database.query(_ENTRIES_FOR, Given.values([[*texts]]) | {"merchant": merchant_id})
    return any(proofs.quotes(view_row(row, BankEntryView), texts[row["amount"]]) for row in rows)


async def hold(sheet: Worksheet, database: Database, merchant_id: str, run_id: str) -> None:
    number = 0
    for table in _TABLES:
        names = ", ".join(row[1] for row in await sheet.query(f"PRAGMA table_info({table})"))
        async for columns in sheet.batches(f"SELECT * FROM {table}", ROWS_PER_PAGE):
            page = {"merchant_id": merchant_id, "run_id": run_id, "number": number}
            record = to_text([f"{table} ({names})", columns])
            await database.write([(_ADD_PAGE, page | {"record": record})])
            number += 1


async def resume(sheet: Worksheet, database: Database, merchant_id: str, run_id: str) -> None:
    pages = select(held_rows.c.record).where(*matching(held_rows, merchant_id=merchant_id))
    pages, number = pages.where(held_rows.c.run_id == run_id), 0
    while rows := await database.query(pages.where(held_rows.c.number == number)):
        await sheet.add(*decode(rows[0][0], tuple[str, Columns]))
        number += 1


async def discard(database: Database, merchant_id: str, run_id: str) -> None:
    own = matching(held_rows, merchant_id=merchant_id, run_id=run_id)
    await database.change(delete(held_rows).where(*own))
