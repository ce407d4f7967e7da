"""Which of a merchant's provider accounts a run is of, and a case.

A run's lines are all of one account, and meet only that account's payments, lines and payouts.
Bank entries are the merchant's, and serve every account.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from sqlalchemy import ColumnElement, Text, bindparam, case, func, literal, select

from payonce.db.bulk import Given
from payonce.db.port import Database, Statement
from payonce.db.schema import cases, merchants, payments, payouts, provider_accounts
from payonce.errors import invalid_request
from payonce.settlement import history
from payonce.settlement.queries import named_by_case
from payonce.settlement.readers.files import BUILT_IN
from payonce.settlement.readers.table import column_key
from payonce.settlement.results import FileRead
from payonce.settlement.worksheet import CHARGE, IS_OF_PAYMENT, Worksheet
from payonce_model.core.cases import CaseKind
from payonce_model.core.policy import DEFAULT_ACCOUNT
from payonce_model.settlement.matching import at_account

# The sandbox, or an adapter of the merchant's own, may write its lines in these providers' formats.
_BORROWED = ("stripe", "adyen")


class Account(NamedTuple):
    name: str
    provider: str
    # What the provider's API calls it.
    provider_account_id: str | None = None

    def may_write(self, format_of: str | None) -> bool:
        own = column_key(self.provider)
        return format_of in (None, own) or (format_of in _BORROWED and own not in BUILT_IN)

    def known_as(self, earlier: Sequence[FileRead]) -> set[str]:
        """The provider's names for it: from its API, and from the files of its earlier runs."""
        names = {each for file in earlier for each in file.accounts}
        return names | {*filter(None, [self.provider_account_id])}


async def accounts_of(database: Database, merchant_id: str) -> dict[str, Account]:
    """By name, with `default` first. The database has them, so no command needs the settings."""
    bound = provider_accounts.c
    rows = await database.query(
        select(merchants.c.provider, bound.name, bound.provider, bound.provider_account_id)
        .outerjoin_from(merchants, provider_accounts, bound.merchant_id == merchants.c.merchant_id)
        .where(merchants.c.merchant_id == merchant_id)
        .order_by(bound.name)
    )
    own = rows[0][0] if rows else ""
    found = {row[1]: Account(row[1], row[2] or own, row[3]) for row in rows if row[1]}
    return {DEFAULT_ACCOUNT: Account(DEFAULT_ACCOUNT, own)} | found


async def require_account(database: Database, merchant_id: str, name: str | None) -> list[str]:
    """If one is named. Gives the names of all."""
    names = [*await accounts_of(database, merchant_id)]
    if name is not None and name not in names:
        raise invalid_request(f"There is no provider account {name}. Yours: {', '.join(names)}.")
    return names


# A run's account.

_GIVEN = select(Given().text(0))
_HOLDERS = [
    Statement(
        select(payments.c.provider_account)
        .where(payments.c.merchant_id == bindparam("merchant"), key.in_(_GIVEN))
        .distinct()
    )
    for key in payments.c["provider_charge_id", "settlement_id"]
]
_CHARGES = f"""SELECT {CHARGE} FROM lines l
    WHERE file = {{}} AND {IS_OF_PAYMENT} AND {CHARGE} NOT NULL"""


async def choose(
    sheet: Worksheet,
    database: Database,
    merchant_id: str,
    files: Sequence[FileRead],
    providers: Sequence[str | None],
    named: str | None,
) -> str:
    """The one account that the files can be of. Those of a provider at which the merchant has no
    account are set apart.

    `providers` has, for each file, the provider whose format it is in.
    """
    accounts = await accounts_of(database, merchant_id)
    left, narrowed_by = [*accounts], None
    for index, (file, provider) in enumerate(zip(files, providers, strict=True)):
        fitting = [name for name, account in accounts.items() if account.may_write(provider)]
        if not fitting:
            file.set_apart()
        if file.is_statement or not fitting:
            continue
        if named and named not in fitting:
            raise invalid_request(
                f"The account {named} is at {accounts[named].provider}, and {file.title} is from "
                f"{provider}. Nothing was imported."
            )
        if not named and len(fitting) > 1:
            choices = [accounts[name] for name in fitting]
            fitting = await _by_name(database, merchant_id, file, choices)
        if not named and len(fitting) > 1:
            fitting = await _by_charges(sheet, database, merchant_id, index, fitting)
        if not named and not {*fitting} & {*left}:
            raise invalid_request(
                f"These files are of different provider accounts: {narrowed_by} is of "
                f"{' or '.join(left)}, and {file.title} of {' or '.join(fitting)}. Reconcile each "
                "account's files by themselves. Nothing was imported."
            )
        if narrowed_by is None or not {*left} <= {*fitting}:
            left, narrowed_by = [name for name in left if name in fitting], file.title
    if not named and narrowed_by and len(left) > 1:
        raise invalid_request(
            f"Nothing in {narrowed_by} shows which provider account it is of: "
            f"{' or '.join(left)}. Name it, with --account or provider_account. "
            "Nothing was imported."
        )
    return named or left[0]


async def _by_name(
    database: Database, merchant_id: str, file: FileRead, choices: Sequence[Account]
) -> list[str]:
    """An account that is known by other names stays only if there is nothing else."""
    if not file.accounts:
        return [each.name for each in choices]
    known = {
        each.name: each.known_as(await history.standing_files(database, merchant_id, each.name))
        for each in choices
    }
    same = [name for name, names in known.items() if names & {*file.accounts}]
    return same or [name for name, names in known.items() if not names] or [*known]


async def _by_charges(
    sheet: Worksheet, database: Database, merchant_id: str, file: int, choices: list[str]
) -> list[str]:
    """The first few thousand lines in which any charge is ours decide."""
    async for batch in sheet.batches(_CHARGES.format(file)):
        values = Given.values(batch) | {"merchant": merchant_id}
        holders = {row[0] for query in _HOLDERS for row in await database.query(query, values)}
        if found := [name for name in choices if name in holders]:
            return found
    return choices


# A case's account.


def account_of_case(names: Collection[str]) -> ColumnElement[str | None]:
    """Null for one that is about no account's money. `names` are all of the merchant's."""
    # The id of a line or a batch begins with its account.
    beginnings = [
        (func.substr(cases.c.subject, 1, len(start)) == start, name)
        for name in names
        if (start := at_account(name, ""))
    ]
    default = literal(DEFAULT_ACCOUNT, Text)
    by_subject = case(*beginnings, else_=default) if beginnings else default
    of_reconciliation = {
        CaseKind.SETTLEMENT_MISMATCH.value: by_subject,
        CaseKind.PAYOUT_MISMATCH.value: func.coalesce(
            named_by_case(payouts.c.provider_account, cases.c.subject), by_subject
        ),
    }
    return case(
        of_reconciliation,
        value=cases.c.kind,
        else_=named_by_case(payments.c.provider_account, cases.c.payment_id),
    )


def concerns(account: str | None, names: Collection[str]) -> list[ColumnElement[bool]]:
    """Selects that account's cases, and those of no account. None selects all."""
    return [] if account is None else [func.coalesce(account_of_case(names), account) == account]
