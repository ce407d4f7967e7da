"""How things are named to people and to providers, and what an adapter need not declare."""

from hashlib import blake2s

import pytest

from payonce_model.core.money import Money
from payonce_model.core.policy import ProviderAccount
from payonce_model.core.provenance import Install
from payonce_model.core.time import in_words
from tests.support.changes import POLICY


def test_a_case_gives_its_times_in_gmt():
    assert in_words(86_400_999) == "Fri, 02 Jan 1970 00:00:00 GMT"


@pytest.mark.parametrize(("name", "shown"), [("default", "stripe"), ("eu", "eu (stripe)")])
def test_only_a_further_account_is_called_by_its_name(name, shown):
    assert str(ProviderAccount("stripe", name)) == shown


@pytest.mark.parametrize(("text", "encoded"), [("é", b"\xc3\xa9"), ("\ud800", b"\xed\xa0\x80")])
def test_a_digest_of_any_text_stays_as_providers_already_hold_it(text, encoded):
    held = blake2s(b"customer\0" + encoded, key=b"secret", digest_size=13).hexdigest()

    assert Install(secret=b"secret").digest("customer", text) == held


def test_unless_its_adapter_says_so_a_provider_takes_any_amount_and_holds_no_method():
    assert POLICY.can_charge(Money(1, "JPY"))
    assert not POLICY.traits.can_hold("pm_1")
