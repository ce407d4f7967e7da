"""Format 1 kept whole copies in its events, replies and trails. None outlasts an erasure."""

import pytest

from tests.support.erasing import erase, places_of
from tests.support.shopping import assert_audited


@pytest.mark.each_database
def test_what_format_1_stored_of_a_customer_can_be_erased(upgrade):
    shop = upgrade()
    words = '"cus_1"', '"order-1"', "café"
    assert {word for _, word in places_of(shop, *words)} == set(words)

    erase(shop, "cus_1")

    assert places_of(shop, *words) == set()
    assert_audited(shop)


@pytest.mark.each_database
def test_the_migration_leaves_no_personal_text_in_the_journal(upgrade):
    words = '"ada"', '"review"', '"order-1"', "pm_sandbox", "Zoë"

    assert [found for found in places_of(upgrade(), *words) if found[0] == "journal"] == []
