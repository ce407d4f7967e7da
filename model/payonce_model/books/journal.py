"""The ledger in an accountant's terms: the type of each account, and what wallets owe."""

import re
from enum import StrEnum

from payonce_model.core.ledger import Account
from payonce_model.core.pools import Flow
from payonce_model.orders.wallets import WalletKind


class AccountType(StrEnum):
    ASSET = "asset"
    LIABILITY = "liability"
    EQUITY = "equity"
    INCOME = "income"
    EXPENSE = "expense"


LIABILITIES = {
    WalletKind.GIFT_CARD: "gift_cards",
    WalletKind.CREDIT: "store_credit",
    WalletKind.POINTS: "points",
}
ISSUED, REDEEMED, EXPIRED = "stored_value_issued", "stored_value_redeemed", "stored_value_expired"

TYPES: dict[str, AccountType] = {
    **dict.fromkeys(
        (
            *(Account.PROVIDER, Account.BANK, Account.IN_TRANSIT, Account.RESERVE),
            *(Account.DISPUTED, Account.SUSPENSE, Account.REFUNDS_CLEARED),
        ),
        AccountType.ASSET,
    ),
    **dict.fromkeys(
        (Account.REFUNDS_OWED, Account.UNEXPLAINED, Account.EXTERNAL, *LIABILITIES.values()),
        AccountType.LIABILITY,
    ),
    Account.CONVERSION: AccountType.EQUITY,
    **dict.fromkeys((Account.SALES, Account.REFUNDS, REDEEMED, EXPIRED), AccountType.INCOME),
    **dict.fromkeys(
        (Account.FEES, Account.CHARGEBACKS, Account.ADJUSTMENTS, ISSUED), AccountType.EXPENSE
    ),
}

# It begins with a letter or a digit, so a spreadsheet cannot take it for a formula.
_NAME = re.compile(r"[^\W_].{0,99}")


def wallet_route(flow: Flow, kind: WalletKind, *, is_for_order: bool) -> tuple[str, str] | None:
    """The accounts to credit and to debit. What a checkout holds is still owed, so it has none."""
    owed = LIABILITIES[kind]
    return {
        # An order grants only what it gives back, to a wallet that stands in for an expired one.
        Flow.GRANT: (owed, REDEEMED if is_for_order else ISSUED),
        Flow.RESTORE: (owed, REDEEMED),
        Flow.POST: (REDEEMED, owed),
        Flow.SPEND: (REDEEMED, owed),
        Flow.EXPIRE: (EXPIRED, owed),
    }.get(flow)


def account_names(text: str) -> dict[str, str]:
    """Reads `sales=4000,fees=Bank charges`. Raises ValueError."""
    names = {}
    for item in filter(str.strip, text.split(",")):
        account, _, name = (part.strip() for part in item.partition("="))
        if account not in TYPES:
            raise ValueError(f"{account[:80]!r} is none of the accounts {', '.join(sorted(TYPES))}")
        if account in names:
            raise ValueError(f"{account} is given twice")
        if not _NAME.fullmatch(name) or not name.isprintable():
            rule = "up to 100 characters, the first a letter or a digit"
            raise ValueError(f"{account} needs a name of {rule}, as in sales=4000")
        names[account] = name
    return names
