"""A file that may be somebody else's posts nothing until a person confirms it.

Its run keeps the worksheet's rows in the database meanwhile, so that any worker can go on with it.
"""

from collections.abc import Sequence

from sqlalchemy import bindparam, delete, select

from payonce.codec import decode, to_text
from payonce.db.bulk import Columns, Given
from payonce.db.paging import matching
from payonce.db.port import Database, Statement, inserting
from payonce.db.schema import held_rows, provider_accounts, settlement_lines
from payonce.settlement import history
from payonce.settlement.results import FileRead
from payonce.settlement.worksheet import IS_OF_PAYMENT, Worksheet

MAX_NAMED = 5
# What `loading` fills. All else in a worksheet is worked out from these.
_TABLES = ("files", "repeats", "lines", "entries")
ROWS_PER_PAGE = 1000

_IN_FILE = "line BETWEEN first AND last"
_MATCHING_NOTHING = f"""SELECT file, first, last FROM files
    WHERE NOT EXISTS (SELECT * FROM matches WHERE {_IN_FILE})
        AND NOT EXISTS (SELECT * FROM ownership WHERE {_IN_FILE} AND is_ours)
        AND EXISTS (SELECT * FROM lines l WHERE {_IN_FILE} AND {IS_OF_PAYMENT})"""
_ANY_STORED = Statement(
    select(settlement_lines.c.id)
    .where(settlement_lines.c.merchant_id == bindparam("merchant"))
    .where(settlement_lines.c.id.in_(select(Given().text(0))))
    .limit(1)
)
_ADD_PAGE = Statement(inserting(held_rows))


async def doubts(
    sheet: Worksheet, database: Database, merchant_id: str, files: Sequence[FileRead]
) -> list[str]:
    """A sentence for each reason to think that a file is not the merchant's."""
    found = []
    for index, first, last in await sheet.query(_MATCHING_NOTHING):
        file = files[index]
        # A listing from the API came with the merchant's own credentials.
        if not file.is_complete and not await _is_on_record(
            sheet, database, merchant_id, first, last
        ):
            found.append(f"Nothing in {file.title} matches a payment of yours.")
    if any(file.accounts for file in files):
        known = await _known_accounts(database, merchant_id)
        for file in files:
            if known and (others := sorted({*file.accounts} - known)):
                named, own = (", ".join(each[:MAX_NAMED]) for each in (others, sorted(known)))
                found.append(f"The account in {file.title} is {named}, and yours is {own}.")
    return found


async def _is_on_record(
    sheet: Worksheet, database: Database, merchant_id: str, first: int, last: int
) -> bool:
    """Whether it shares a line with a file that was accepted."""
    async for ids in sheet.batches(f"SELECT id FROM lines WHERE line BETWEEN {first} AND {last}"):
        if await database.query(_ANY_STORED, Given.values(ids) | {"merchant": merchant_id}):
            return True
    return False


async def _known_accounts(database: Database, merchant_id: str) -> set[str]:
    """The one that the provider's API names, and those in the files of standing runs."""
    query = select(provider_accounts.c.provider_account_id)
    bound = await database.query(query.where(provider_accounts.c.merchant_id == merchant_id))
    files = await history.standing_files(database, merchant_id)
    return {row[0] for row in bound if row[0]} | {each for file in files for each in file.accounts}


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
