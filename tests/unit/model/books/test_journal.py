import pytest

from payonce_model.books.journal import TYPES, account_names, wallet_route
from payonce_model.core.ledger import Account
from payonce_model.core.pools import Flow
from payonce_model.orders.wallets import WalletKind

OWED = {"gift_card": "gift_cards", "credit": "store_credit", "points": "points"}


def test_every_account_has_a_type():
    assert set(Account) < TYPES.keys()
    assert {TYPES[name] for name in OWED.values()} == {"liability"}


@pytest.mark.parametrize("kind", WalletKind)
@pytest.mark.parametrize("is_for_order", [False, True])
def test_a_wallet_is_owed_from_its_grant_until_it_is_spent_or_expires(kind, is_for_order):
    routes = {flow: wallet_route(flow, kind, is_for_order=is_for_order) for flow in Flow}
    owed, redeemed = OWED[kind], "stored_value_redeemed"
    assert {flow: route for flow, route in routes.items() if route} == {
        "grant": (owed, redeemed if is_for_order else "stored_value_issued"),
        "restore": (owed, redeemed),
        "post": (redeemed, owed),
        "spend": (redeemed, owed),
        "expire": ("stored_value_expired", owed),
    }


def test_names_are_read_without_their_spaces():
    text = f" sales = 4000 Erlöse, ,fees=a=b,bank={'x' * 100}"
    assert account_names(text) == {"sales": "4000 Erlöse", "fees": "a=b", "bank": "x" * 100}
    assert account_names("") == {}


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("sale=4000", "'sale' is none of the accounts adjustments, bank, "),
        ("x" * 81, f"'{'x' * 80}' is none"),
        ("sales=1,sales=2", "sales is given twice"),
        *(
            (f"sales{name}", "sales needs a name of up to 100 characters, the first a letter")
            for name in ("", "=", "==1", "=-1", "=@a", "=_a", "=a\tb", "=" + "x" * 101)
        ),
    ],
)
def test_a_bad_name_is_refused(text, why):
    with pytest.raises(ValueError, match=why):
        account_names(text)
