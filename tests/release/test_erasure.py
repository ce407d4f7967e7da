"""Format 1 kept whole copies in its events, replies and trails. None outlasts an erasure."""

import pytest

from tests.support.erasing import erasing, places_of
from tests.support.shopping import assert_audited


@pytest.mark.each_database
def test_what_format_1_stored_of_a_customer_can_be_erased(upgrade):
    shop = upgrade()
    customers = {each["customer_id"] for each in shop.items("/payments")}
    elsewhere = shop.items("/payments", api_key=shop.old.keys["second"])
    customers -= {each["customer_id"] for each in elsewhere}
    before = places_of(shop, *(f'"{each}"' for each in customers))

    statuses = {f'"{each}"': erasing(shop, each).status_code for each in sorted(customers)}
    erased = [word for word, status in statuses.items() if status == 200]

    assert set(statuses.values()) == {200, 409}
    assert "idempotency_keys" in {place for place, word in before if word in erased}
    assert places_of(shop, *erased, '"order-2"') == set()
    assert_audited(shop)


@pytest.mark.each_database
def test_the_migration_leaves_no_personal_text_in_the_journal(upgrade):
    words = '"ada"', '"review"', '"order-1"', "pm_sandbox", "in hand"

    assert [found for found in places_of(upgrade(), *words) if found[0] == "journal"] == []
