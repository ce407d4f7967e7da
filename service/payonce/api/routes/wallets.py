from functools import partial

from payonce.api.commerce import deciding, listing, showing, trail, transfers
from payonce.api.exchange import Exchange
from payonce.api.operations import KeyUse
from payonce.api.shapes import ListQuery, Strict, currency, instant
from payonce.commerce.loop import Decision
from payonce.commerce.views import WalletEntryView, WalletView
from payonce.fields import Amount, CurrencyText, Name, Time, Total
from payonce_model.commerce import wallets
from payonce_model.commerce.wallets import EntryType, Wallet, WalletEntry, WalletKind
from payonce_model.lifecycles.wallet import WalletState


class NewWallet(Strict):
    kind: WalletKind
    currency: CurrencyText
    amount: Total
    customer_id: Name | None = None
    expires_at: Time | None = None

    def __post_init__(self) -> None:
        self.currency = currency(self.currency)


class NewWalletEntry(Strict):
    type: EntryType
    amount: Amount
    reference: Name | None = None

    def __post_init__(self) -> None:
        if self.type is EntryType.EARN and self.reference is None:
            raise ValueError(
                "An earn needs a `reference` to what earned it, so that it counts once"
            )


class WalletQuery(ListQuery):
    customer_id: Name | None = None
    state: WalletState | None = None


@deciding("/wallets", WalletView, body=NewWallet, status=201, key=KeyUse.REQUIRED)
def create_wallet(exchange: Exchange) -> Decision[Wallet]:
    """Issue a gift card, credit or points."""
    body = exchange.body(NewWallet)
    wallet = Wallet(
        id=exchange.engine.new_id("wal"),
        kind=body.kind,
        currency=body.currency,
        customer_id=body.customer_id,
        expires_at=instant(body.expires_at),
    )
    return partial(wallets.create, wallet=wallet, amount=body.amount)


list_wallets = listing("/wallets", Wallet, WalletView, WalletQuery)
get_wallet = showing("/wallets/{wallet_id}", Wallet, WalletView)
list_wallet_postings = transfers("/wallets/{wallet_id}/postings", Wallet)
list_wallet_trail = trail("/wallets/{wallet_id}/events", Wallet)


@deciding(
    "/wallets/{wallet_id}/entries",
    WalletEntryView,
    "insufficient_balance",
    "illegal_transition",
    "already_exists",
    body=NewWalletEntry,
    status=201,
    key=KeyUse.REQUIRED,
)
def create_wallet_entry(exchange: Exchange) -> Decision[WalletEntry]:
    """Earn, top up or spend. A `reference` counts once, under any key."""
    body, wallet_id = exchange.body(NewWalletEntry), exchange.path("wallet_id")
    new_id = exchange.engine.new_id("went")
    return lambda draft: wallets.enter(
        draft, wallet_id, new_id, body.type, body.amount, body.reference
    )


list_entries = listing("/wallets/{wallet_id}/entries", WalletEntry, WalletEntryView, parent=Wallet)
