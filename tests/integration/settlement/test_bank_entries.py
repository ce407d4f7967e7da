"""A bank's entry counts once, in whatever files and formats it comes. True twins stay two."""

from hashlib import sha256
from itertools import permutations

import pytest
from sqlalchemy import select

from payonce.db.schema import bank_entries
from payonce.settlement import worksheet
from tests.support.export_files import DAY, IBAN, PAYOUTS, bai2, camt, mt940, zipped
from tests.support.settlements import act_on, upload

PAID, OTHER = (9650, "STRIPE po_1", "REF1"), (9650, "STRIPE po_9", "REF9")
TWIN = (500, "DONATION")


@pytest.fixture
def world(quiet_world):
    return quiet_world


def entries_after(world, *files):
    for each in files:
        upload(world, each.encode() if isinstance(each, str) else each)
    query = select(bank_entries.c.text).order_by(bank_entries.c.text)
    return [row[0] for row in world.run(world.service.database.query(query))]


COUNTS = {
    "every format": (
        1,
        camt(PAID),
        camt((9650, "Fuller text", "REF1"), kind="054"),
        camt((9650, "Other text"), kind="052"),
        mt940((9650, "SHORT")),
        bai2(PAID),
    ),
    "twins in every format": (2, camt(TWIN, TWIN), mt940(TWIN, TWIN), bai2(TWIN, TWIN)),
    "one twin, and then both": (2, camt(TWIN, kind="054"), mt940(TWIN, TWIN)),
    "a statement twice": (2, camt(TWIN, TWIN) * 2, camt(TWIN, TWIN)),
    "twins on three pages": (3, "".join(mt940(TWIN, opening=n) for n in (0, 500, 1000))),
    "twins in statements that adjoin": (2, camt(TWIN), camt(TWIN, opening=500), camt(TWIN, TWIN)),
    "statements that overlap": (2, camt(PAID), camt(TWIN, PAID, opening=70)),
    "two notifications": (2, camt(PAID, kind="054"), camt(OTHER, kind="054"), camt(OTHER, PAID)),
    "other references": (2, camt(PAID, kind="052"), camt(OTHER, kind="054")),
    "other accounts": (2, camt(PAID), mt940(PAID, account="37040044/0532013001")),
    "other days": (2, camt(PAID), mt940(PAID, day="2027-01-16")),
    "an IBAN with its currency": (1, camt(PAID), mt940(PAID, account=f"{IBAN} USD")),
}


@pytest.mark.parametrize("at_once", [False, True], ids=["in turn", "in one archive"])
@pytest.mark.parametrize("name", COUNTS)
def test_an_entry_counts_once_and_twins_stay_two(world, name, at_once):
    count, *files = COUNTS[name]
    files = [zipped({str(n): each for n, each in enumerate(files)})] if at_once else files
    first = entries_after(world, *files)
    assert len(first) == count
    assert entries_after(world, *reversed(files)) == first


@pytest.mark.parametrize(
    "files",
    list(permutations([camt(PAID, kind="054"), mt940(OTHER[:2], PAID[:2]), camt(PAID, OTHER)])),
    ids=range(6),
)
def test_equal_amounts_are_paired_by_their_words_in_any_order(world, monkeypatch, files):
    monkeypatch.setattr(worksheet, "BATCH_LINES", 2)
    found = entries_after(world, *files)
    assert sorted(("po_1" in text, "po_9" in text) for text in found) == [(0, 1), (1, 0)]


def test_an_entry_whose_id_has_two_parts_is_not_counted_again(world):
    identity = f"{IBAN}\n{DAY}\nUSD\n500\nDONATION"
    row = {"merchant_id": "default", "account": IBAN, "currency": "USD", "amount": 500}
    row |= {"id": f"{sha256(identity.encode()).hexdigest()[:32]}/1", "booked_on": DAY}
    world.run(world.service.database.change(bank_entries.insert().values(**row, text="DONATION")))
    assert len(entries_after(world, camt(TWIN), mt940(TWIN))) == 1
    assert len(entries_after(world, camt(TWIN, TWIN), bai2(TWIN, TWIN))) == 2


@pytest.mark.each_database
def test_either_format_can_prove_a_payout_and_both_do_not_spoil_it(world):
    def bank_proof():
        (payout,) = world.items("/payouts", state="paid")
        return world.get(f"/payouts/{payout['id']}").json()["proofs"]["bank"]["status"]

    upload(world, PAYOUTS.encode())
    first = upload(world, mt940((9650, "STRIPE")).encode())
    assert bank_proof() == "suggested"
    assert len(entries_after(world, camt(PAID), bai2(PAID))) == 1
    assert bank_proof() == "proven"
    act_on(world, first, "withdraw")
    assert bank_proof() == "proven"
