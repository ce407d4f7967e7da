"""The SQL that matches lines must give the same answers as the rules in the model."""

from collections import Counter
from dataclasses import replace
from functools import cache
from itertools import count, product

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from sqlalchemy import bindparam, select

from payonce.db import schema
from payonce.db.port import Statement
from payonce.providers.port import SettlementLine
from payonce.settlement import matching
from payonce.settlement.loading import Listing, load
from payonce.settlement.readers.books import BookRow
from payonce.settlement.readers.files import Reading, in_blocks
from payonce.settlement.worksheet import open_worksheet
from payonce_model.settlement.matching import CAPTURES, OUTGOING, Line, OurRecord, match

EXAMPLES = 150
AMOUNTS, TIMES = (100, 200, 300), (10, 20, 30)
NUMBERS, ASKED = range(3), 300
STATES = {
    "payment": ("processing", "failed", "succeeded", "succeeded", "refunded"),
    "refund": ("pending", "succeeded", "failed", "returned"),
    "dispute": ("inquiry", "open", "won", "lost", "overturned"),
}
KINDS = {
    "payment": (*CAPTURES, "capture", "capture_failure"),
    "refund": ("refund", "refund_return"),
    "dispute": ("chargeback", "chargeback_reversal"),
    "book_row": (*CAPTURES, "capture", "refund", "refund", "refund_return", "chargeback"),
}
CHARGES = (None, *(f"{prefix}_{n}" for prefix in ("pi", "ch") for n in range(4)))
REFERENCES = (None, *(f"pay_{n}" for n in range(4)))
# What can be wrong with a line, or missing from it.
FLAWS = {
    "kind": (
        *KINDS["refund"],
        *KINDS["dispute"],
        "capture",
        "capture_failure",
        "fee",
        "unknown",
        "unreadable",
    ),
    "currency": ("EUR",),
    "amount": (*AMOUNTS, -100),
    "charge_id": CHARGES,
    "settlement_charge_id": CHARGES,
    "source_id": (None, "source_0", "source_1"),
    "payment_id": REFERENCES,
    "reference": REFERENCES,
    "adds_up": (False,),
    "is_ours": (True, False),
}
OF_ANY_LINE = {
    "matched",
    "duplicate",
    "unknown_to_us",
    "unknown_type",
    "unreadable",
    "does_not_add_up",
}
MISMATCHES = {"id_mismatch", "currency_mismatch", "amount_mismatch"}
VERDICTS = {
    "database": {*OF_ANY_LINE, *MISMATCHES, "status_mismatch", "pending", "external"},
    "books": {*OF_ANY_LINE, *MISMATCHES, "ambiguous_reference", "cannot_be_tied"},
}


def database_records(random):
    records = []
    for n in NUMBERS:
        state = random.choice(STATES["payment"])
        is_open = state in ("processing", "failed")
        charge = None if is_open and random.random() < 0.5 else f"pi_{n}"
        ids = f"pay_{n}", charge, random.choice((None, f"ch_{n}"))
        amount = 0 if is_open else random.choice(AMOUNTS)
        at = random.choice(TIMES) if state == "refunded" else None
        asked = ASKED if state == "failed" or (is_open and random.random() < 0.7) else None
        own = OurRecord("payment", f"pay_{n}", "USD", amount, *ids, None, state, at, asked)
        records.append(own)
    charged = [each for each in records if each.charge_id]
    for kind, n in product(("refund", "dispute"), NUMBERS) if charged else ():
        own = {
            "kind": kind,
            "id": f"{kind}_{n}",
            "source_id": f"source_{n}",
            "refunded_at": None,
            "asked": None,
        }
        state, amount = random.choice(STATES[kind]), random.choice(AMOUNTS)
        records.append(replace(random.choice(charged), state=state, amount=amount, **own))
    return records


def book_rows(random):
    ids = [(random.choice(REFERENCES), random.choice((f"pi_{n}", "pi_0", None))) for n in NUMBERS]
    return [OurRecord("book_row", n + 1, "USD", random.choice(AMOUNTS), *ids[n]) for n in NUMBERS]


def lines_about(random, records):
    """Each begins as a true account of a record, so that its flaws reach the later rules."""
    lines = []
    for _ in range(random.randint(1, 24)):
        ours = random.choice(records)
        kind = random.choice(KINDS[ours.kind])
        ids = ours.charge_id, ours.settlement_id, ours.source_id, ours.payment_id, None
        is_itemized = kind != "refunded_capture" and (kind != "capture" or random.random() < 0.7)
        line = Line("", kind, "USD", ours.amount or ASKED, *ids, True, is_itemized, False)
        if is_itemized and random.random() < 0.1:
            strange = {"charge_id": random.choice(("pi_8", None)), "source_id": "source_8"}
            line = replace(line, settlement_charge_id=None, payment_id=None, **strange)
        if ours.kind == "book_row" and is_itemized and random.random() < 0.6:
            line = replace(line, amount=100, source_id="part")
        for name in random.sample(sorted(FLAWS), random.choice((0, 0, 1, 1, 2, 3))):
            if is_itemized or name not in ("kind", "is_ours"):
                line = replace(line, **{name: random.choice(FLAWS[name])})
        own = [each.id for each in lines if each.is_itemized == is_itemized]
        if own and random.random() < 0.05:
            lines.append(replace(line, id=random.choice(own), is_repeat=True))
        else:
            lines.append(replace(line, id=f"line_{len(lines)}"))
    return sorted(lines, key=lambda line: line.is_itemized)


def earlier_lines(random, records):
    """Matched by earlier runs, under an id that this run may or may not have."""
    return {
        (random.choice(KINDS[ours.kind]).removeprefix("refunded_"), ours): f"line_{n}"
        for n, ours in enumerate(records)
        if ours.charge_id and random.random() < 0.2
    }


def listing(file_format, lines, own_install=None):
    def row(line):
        gross = -line.amount if line.kind in OUTGOING else line.amount
        money = line.currency, gross, 0, gross, None, None
        ids = line.charge_id, line.settlement_charge_id, line.source_id, line.payment_id
        start = 1, line.id, line.kind, line.kind
        install_id = {True: own_install, False: "another", None: None}[line.is_ours]
        tags = {"adds_up": line.adds_up, "install_id": install_id}
        return SettlementLine(*start, *money, *ids, line.reference, **tags)

    blocks = in_blocks(map(row, lines))
    return Listing(None, Reading(file_format, blocks, is_itemized=file_format != "plain"))


def rows_of(records, earlier):
    for ours in records:
        common = {"id": ours.id, "state": ours.state, "currency": ours.currency}
        if ours.kind != "payment":
            own = {"payment_id": ours.payment_id, "provider_id": ours.source_id}
            yield getattr(schema, f"{ours.kind}s"), common | own | {"amount": ours.amount}
            continue
        ids = {"provider_charge_id": ours.charge_id, "settlement_id": ours.settlement_id}
        refunded = ours.amount if ours.refunded_at else 0
        money = {"amount": ASKED, "amount_captured": ours.amount, "amount_refunded": refunded}
        money["unknown_since_at"] = None if ours.asked else 1
        yield schema.payments, common | ids | money
        if refunded:
            move = {"movement": "refund", "source": "provider", "amount": refunded}
            yield schema.postings, move | {"payment_id": ours.id, "created_at": ours.refunded_at}
    for (kind, ours), line_id in earlier.items():
        ids = {"id": line_id, "charge_id": ours.charge_id, "part_id": ours.source_id and ours.id}
        yield schema.settlement_lines, ids | {"kind": kind, "is_itemized": 1, "verdict": "matched"}


@cache
def inserting(table):
    return Statement(table.insert().values({each: bindparam(each.name) for each in table.c}))


async def store(database, merchant_id, records, earlier):
    writes = []
    for position, (table, values) in enumerate(rows_of(records, earlier)):
        blank = {each.name: each.type.python_type() for each in table.c if not each.nullable}
        blank |= {"position": position} if "position" in blank else {}
        row = blank | values | {"merchant_id": merchant_id, "provider_account": "default"}
        writes.append((inserting(table), dict.fromkeys(table.c.keys()) | row))
    await database.write(writes)


async def match_in_sql(database, merchant_id, lines, records, cut_at, earlier, is_shared):
    async def ignore(progress):
        pass

    plain = listing("plain", [line for line in lines if not line.is_itemized])
    ((install_id,),) = await database.query(select(schema.installs.c.id))
    itemized = listing("stripe_report", [line for line in lines if line.is_itemized], install_id)
    with open_worksheet() as sheet:
        await load(sheet, [plain, itemized], ignore)
        if records[0].kind == "book_row":
            rows = (BookRow(r.id, r.charge_id, r.payment_id, r.amount, r.currency) for r in records)
            await sheet.add_blocks(0, in_blocks(rows))
            await matching.judge_against_books(sheet)
        else:
            await store(database, merchant_id, records, earlier)
            await matching.find_records(sheet, database, merchant_id, ignore, is_shared=is_shared)
            await matching.judge(sheet, database, merchant_id, cut_at)
        return await sheet.query(
            """SELECT coalesce(book, part_id, m.payment_id), coalesce(e.kind, 'matched')
            FROM lines LEFT JOIN matches m USING (line) LEFT JOIN exceptions e USING (line)
            ORDER BY line"""
        )


def compare(world, source, phases=tuple(Phase)):
    """Gives the number of lines that got each verdict."""
    reached, merchants = Counter(), count()

    @settings(max_examples=max(EXAMPLES, settings().max_examples), phases=phases)
    @given(st.randoms(use_true_random=True))
    def agree(random):
        records = book_rows(random) if source == "books" else database_records(random)
        earlier = {} if source == "books" else earlier_lines(random, records)
        case = lines_about(random, records), records, random.choice((None, *TIMES)), earlier
        is_shared = source == "database" and random.random() < 0.2
        expected = [(ours and ours.id, each) for ours, each in match(*case, is_shared=is_shared)]
        merchant_id = f"m{next(merchants)}"
        found = world.run(match_in_sql(world.service.database, merchant_id, *case, is_shared))
        assert found == expected, f"the SQL and the model disagree on {case}"
        reached.update(verdict for _, verdict in found)

    agree()
    return reached


@pytest.mark.parametrize("source", VERDICTS)
def test_the_sql_gives_each_line_the_models_record_and_verdict(world, source):
    reached = compare(world, source)
    assert set(reached) == VERDICTS[source]
    assert min(reached.values()) >= 5, reached


@pytest.mark.parametrize(
    ("source", "query", "right", "wrong"),
    [
        ("database", "_JUDGE", "m.refunded_at < ?", "m.refunded_at <= ?"),
        ("database", "_JUDGE", "('won', 'overturned')", "('won')"),
        ("database", "_JUDGE", "m.amount = 0", "false"),
        ("database", "_JUDGE", "AND NOT is_undone", ""),
        ("database", "_FOREIGN", "?3 OR", "?3 AND"),
        ("database", "_JUDGE", "l.gross < 0", "false"),
        ("database", "_JUDGE", "HAVING min", "HAVING false AND min"),
        ("database", "_MARK_SECOND_LINES", "part_id, ", ""),
        ("database", "_AGREEING_LINES", "WHERE", "WHERE part_id IS NULL AND"),
        ("books", "_SEARCH_BOOKS", "b.provider_id = l.settlement_charge_id", "b.amount = l.gross"),
        ("books", "_FIND_PARTIAL_CAPTURES", "total = amount", "total >= amount"),
        ("books", "_MARK_BEYOND_PAYMENT", "taken > paid", "taken >= paid"),
    ],
)
def test_a_wrong_edit_to_the_sql_is_caught(world, monkeypatch, source, query, right, wrong):
    sql = getattr(matching, query)
    assert right in sql
    monkeypatch.setattr(matching, query, sql.replace(right, wrong))
    with pytest.raises(AssertionError, match="the SQL and the model disagree"):
        compare(world, source, [Phase.generate])
