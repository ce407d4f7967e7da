"""What is owed is always due, pending or an open case, whatever is done with its cases."""

from contextlib import closing

import pytest

from payonce.db.sqlite import connect
from tests.support.books import (
    DAY,
    at_provider,
    audit,
    decide,
    movements,
    on_charge,
    refund,
    refusal,
    script,
    send_back,
    shown,
)
from tests.support.console import bounced_refund, signed_in, text_of
from tests.support.shopping import (
    check_out,
    invalid,
    made,
    now,
    order,
    payment_of,
    product,
    race,
    returning,
)
from tests.support.subscribing import subscribe

NOTE = {"name": "Ada", "note": "Looked into it."}


def resolving(world, case, **fields):
    return world.post(f"/cases/{case['id']}/resolve", NOTE | fields)


def resolve(world, case, **fields):
    assert made(resolving(world, case, **fields), 200)["state"] == "resolved"


def open_cases(world):
    return world.items("/cases", state="open")


def the_case(world, kind, amount):
    (case,) = open_cases(world)
    assert (case["kind"], amount in case["summary"]) == (kind, True), case
    return case


def failed_return(world):
    """Three units at 10.00, of which one was returned and not refunded."""
    item = product(world)
    paid = check_out(world, order(world, item, quantity=3))
    payment = payment_of(world, paid)
    script(world, payment, "refund", "decline")
    returned = made(returning(world, paid, item))
    world.advance(5)
    return item, paid, payment, returned


def missed_period(world):
    subscribe(world, interval="week")
    world.jump(15 * DAY)
    world.advance(5)
    return the_case(world, "renewal_missed", "15.00 USD")


@pytest.mark.each_database
def test_a_failed_refund_keeps_a_case_for_its_whole_amount_until_it_is_paid(shop):
    item, paid, payment, _ = failed_return(shop)
    first = the_case(shop, "order_refund_failed", "10.00 USD")

    resolve(shop, first)
    further = the_case(shop, "order_refund_failed", "10.00 USD")
    assert now(shop, paid, "case_id") == further["id"] != first["id"]
    assert "retry-refund" in further["summary"]
    assert "paid_elsewhere" in further["summary"]
    assert refusal(resolving(shop, first)) == "illegal_transition"

    made(returning(shop, paid, item))
    shop.advance(5)
    the_case(shop, "order_refund_failed", "20.00 USD")
    assert refusal(resolving(shop, further, paid_elsewhere=True)) == "illegal_transition"
    assert at_provider(shop, payment) == (3000, 0)

    made(refund(shop, payment, 500))
    the_case(shop, "order_refund_failed", "15.00 USD")
    made(shop.post(f"/orders/{paid['id']}/retry-refund"), 200)
    assert (at_provider(shop, payment), open_cases(shop)) == ((3000, 2000), [])


def test_a_direct_refund_that_fails_too_brings_the_case_back_and_nothing_is_sent(shop):
    _, _, payment, _ = failed_return(shop)
    script(shop, payment, "refund", "decline")

    assert made(refund(shop, payment, 1000))["state"] == "failed"
    shop.advance(5)

    the_case(shop, "order_refund_failed", "10.00 USD")
    assert at_provider(shop, payment) == (3000, 0)


@pytest.mark.each_database
def test_a_failed_refund_that_was_paid_elsewhere_is_never_sent(shop):
    item, paid, payment, returned = failed_return(shop)
    posted = movements(shop, payment)

    resolve(shop, open_cases(shop)[0], paid_elsewhere=True)

    assert (open_cases(shop), movements(shop, payment)) == ([], posted)
    assert now(shop, paid, "amount_owed", "amount_repaid", "case_id") == (0, 1000, None)
    assert now(shop, returned, "state") == "completed"
    assert shown(shop, payment, "amount_paid_elsewhere", "amount_refundable") == (1000, 2000)
    assert refusal(shop.post(f"/orders/{paid['id']}/retry-refund")) == "illegal_transition"
    assert refusal(refund(shop, payment, 2001)) == "refund_exceeds_payment"
    made(returning(shop, paid, item, quantity=2))
    assert at_provider(shop, payment) == (3000, 2000)


@pytest.mark.each_database
def test_of_a_retry_and_resolutions_that_race_one_pays(shop):
    _, paid, payment, _ = failed_return(shop)
    path = f"/cases/{open_cases(shop)[0]['id']}/resolve"
    says_paid = "POST", path, NOTE | {"paid_elsewhere": True}

    answers = race(shop, says_paid, ("POST", f"/orders/{paid['id']}/retry-refund"), says_paid)

    assert sorted(answer.status_code for answer in answers) == [200, 409, 409]
    assert sum(shown(shop, payment, "amount_refunded", "amount_paid_elsewhere")) == 1000


def test_a_returned_refund_keeps_a_case_for_what_is_left_until_it_is_reissued(shop):
    bounced = bounced_refund(shop)

    resolve(shop, bounced.case)
    further = the_case(shop, "refund_returned", "4.00 USD")
    assert f"/refunds/{bounced.refund['id']}/reissue" in further["summary"]
    assert len(shop.items("/refunds")) == 1

    on_charge(shop, bounced.payment, "refund", amount=150)
    the_case(shop, "refund_returned", "2.50 USD")
    assert made(shop.post(f"/refunds/{bounced.refund['id']}/reissue"))["amount"] == 250
    assert open_cases(shop) == []


def test_a_reissue_that_comes_back_too_leaves_one_case(shop):
    bounced = bounced_refund(shop)
    again = made(shop.post(f"/refunds/{bounced.refund['id']}/reissue"))

    send_back(shop, again)

    assert the_case(shop, "refund_returned", "4.00 USD")["subject"] == again["id"]


def test_a_returned_refund_that_was_paid_elsewhere_is_never_reissued(shop):
    bounced = bounced_refund(shop)
    other = made(refund(shop, bounced.payment, 100))
    send_back(shop, other)
    posted = movements(shop, bounced.payment)

    resolve(shop, bounced.case, paid_elsewhere=True)

    the_case(shop, "refund_returned", "1.00 USD")
    assert movements(shop, bounced.payment) == [*posted, ("refund_cleared", 400)]
    assert refusal(shop.post(f"/refunds/{bounced.refund['id']}/reissue")) == "illegal_transition"
    assert made(shop.post(f"/refunds/{other['id']}/reissue"))["amount"] == 100
    assert open_cases(shop) == []
    assert shown(shop, bounced.payment, "amount_owed", "amount_paid_elsewhere") == (0, 400)

    # A later refund at the provider is a new one, and does not pay that debt again.
    on_charge(shop, bounced.payment, "refund", amount=200)
    assert shown(shop, bounced.payment, "amount_refundable") == (300,)


def test_a_returns_refund_that_came_back_and_was_paid_elsewhere_is_not_owed(shop):
    item = product(shop)
    paid = check_out(shop, order(shop, item, quantity=2))
    returned = made(returning(shop, paid, item))
    send_back(shop, shop.items("/refunds")[0])

    resolve(shop, open_cases(shop)[0], paid_elsewhere=True)

    assert now(shop, paid, "amount_owed") == now(shop, returned, "amount_owed") == 0
    made(returning(shop, paid, item))
    assert [each["amount"] for each in shop.items("/refunds", state="succeeded")] == [1000]
    assert now(shop, paid, "amount_repaid") == 2000


def test_a_debt_that_is_on_its_way_cannot_be_paid_elsewhere(shop):
    bounced = bounced_refund(shop)
    script(shop, bounced.payment, "refund", "pending")
    made(shop.post(f"/refunds/{bounced.refund['id']}/reissue"))

    assert refusal(resolving(shop, bounced.case, paid_elsewhere=True)) == "refund_exceeds_payment"
    assert open_cases(shop) == [bounced.case]


def test_the_rest_of_a_debt_can_be_reissued_once_a_chargeback_is_overturned(shop):
    bounced = bounced_refund(shop)
    path = f"/refunds/{bounced.refund['id']}/reissue"
    dispute = on_charge(shop, bounced.payment, "dispute", amount=300)
    decide(shop, dispute, "lost")
    assert made(shop.post(path))["amount"] == 100

    decide(shop, dispute, "won")

    the_case(shop, "refund_returned", "3.00 USD")
    assert (made(shop.post(path))["amount"], open_cases(shop)) == (300, [])


@pytest.mark.parametrize("verb", ["waive", "collect"])
def test_a_missed_period_keeps_a_case_until_it_is_waived_or_collected(shop, verb):
    first = missed_period(shop)
    assert "paid_elsewhere" in invalid(resolving(shop, first, paid_elsewhere=True))
    charges = shop.items("/payments")

    resolve(shop, first)

    further = the_case(shop, "renewal_missed", "15.00 USD")
    assert (further["subject"], shop.items("/payments")) == (first["subject"], charges)
    made(shop.post(f"/renewals/{first['subject']}/{verb}"), 200)
    assert open_cases(shop) == []


@pytest.mark.parametrize("owe", [failed_return, bounced_refund])
def test_the_console_resolves_a_debt_in_the_same_two_ways(shop, owe):
    owe(shop)
    person = signed_in(shop, "finance")

    def send_form(**fields):
        here = f"/cases/{open_cases(shop)[0]['id']}"
        assert 'name="paid_elsewhere"' in person.get(here).text
        said = text_of(person.do(here, "resolve", **NOTE, **fields))
        assert "Resolved by Ada" in said
        return said

    assert "a further case is open" in send_form()
    assert len(open_cases(shop)) == 1
    assert "a further case is open" not in send_form(paid_elsewhere="true")

    assert open_cases(shop) == []
    page = person.read(f"/payments/{shop.items('/payments')[0]['id']}")
    assert "Paid elsewhere" in page
    assert not [words for words in ("refund owed", "still owed", "Send it again") if words in page]


RESOLVED = """
    UPDATE cases SET state = 'resolved', resolved_at = 1, resolved_by = 'Ada', note = 'Seen.';
    UPDATE payments SET record = json_set(record, '$.cases[0].resolved', json('true'))
    WHERE json_extract(record, '$.cases[0]') IS NOT NULL;
"""
DEBTS = {
    "order_refund_failed": (failed_return, {"what_is_owed_is_pursued"}),
    "refund_returned": (bounced_refund, {"a_debt_has_an_open_case"}),
    "renewal_missed": (missed_period, {"a_debt_has_an_open_case", "what_is_owed_is_pursued"}),
}


@pytest.mark.sqlite
@pytest.mark.parametrize("kind", DEBTS)
def test_the_audit_finds_a_debt_without_a_case(world, kind):
    owe, invariants = DEBTS[kind]
    owe(world)
    # Not the standard library's SQLite: two copies in one process do not see each other's locks.
    with closing(connect(world.service.database.path)) as connection:
        connection.execute(RESOLVED)

    assert sorted(finding.check for finding in audit(world)[0]) == sorted(invariants)
