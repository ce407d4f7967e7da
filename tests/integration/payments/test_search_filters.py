"""`amount` and `q` on the list of payments."""

import random
from contextlib import closing

import pytest

from payonce.clock import to_datetime
from payonce.db import schema, search
from payonce.db.sqlite import SqliteDatabase, connect
from tests.support.restoring import lost
from tests.support.searching import derived_terms, stored_terms


def ids(world, **query):
    return [payment["id"] for payment in world.items("/payments", **query)]


@pytest.mark.each_database
def test_every_word_must_match_in_any_case_and_any_script(world):
    long = "x" * 400
    one = world.pay(
        reference="ORD-2027_00417",
        description=f"Große Café-Tasse, KIRMIZI İzmir ΟΔΟΣ किताब {long}a",
        metadata={"email": "Ada.Lovelace@Example.com"},
        customer_id="Nobody",
    )["id"]
    two = world.pay(reference="ord-2027-00418", description=f"cafe कातिब {long}b")["id"]

    for q in (
        *("00417", "ord 00417", "00417/ORD", "GROSSE", "CAFE\N{COMBINING ACUTE ACCENT}", "οδος"),
        *("k\u0131rm\u0131z\u0131", "izmir", "किताब", "ada.lovelace@example.COM", "email tasse"),
        *("lovelace", '"tasse"*'),
    ):
        assert ids(world, q=q) == [one], q
    assert ids(world, q="Ord") == [two, one]
    for q in ("0041", "417", "00417 00418", "nobody", "4242", "1000", "%", "ord OR x", long[:64]):
        assert ids(world, q=q) == [], q
    assert stored_terms(world) == derived_terms(world)


@pytest.mark.each_database
def test_filters_combine_and_page_as_a_plain_comparison_would(make_world, monkeypatch):
    monkeypatch.setattr(search, "FIRST_BATCH", 1)
    world, draw = make_world(risk_max_attempts=0, sandbox_webhooks="off"), random.Random(1)
    for _ in range(24):
        world.pay(
            draw.choice([1000, 1000, 1002, 2500]),
            currency=draw.choice(["USD", "JPY", "KWD"]),
            customer_id=draw.choice("ab"),
            description=" ".join(draw.sample(["red", "green", "blue"], 2)),
        )
        world.loop.seconds += 1
    everything = world.items("/payments")
    start, end = everything[17]["created_at"], everything[8]["created_at"]
    rules = {
        ("q", "red"): lambda p: "red" in p["description"],
        ("q", "red blue"): lambda p: "green" not in p["description"],
        ("amount", 1000): lambda p: p["amount"] == 1000,
        ("customer_id", "a"): lambda p: p["customer_id"] == "a",
        ("state", "succeeded"): lambda p: p["state"] == "succeeded",
        ("from", start): lambda p: p in everything[:18],
        ("to", end): lambda p: p in everything[9:],
    }

    for _ in range(14):
        query = dict([*draw.sample(list(rules), 2), draw.choice(list(rules)[:3])])
        wanted = [p["id"] for p in everything if all(rules[each](p) for each in query.items())]
        assert ids(world, limit=3, **query) == wanted, query
    assert ids(world, amount=2500, idempotency_key="none") == []


def test_a_search_keeps_to_its_merchant_and_refuses_bad_values(make_world, tmp_path):
    (config := tmp_path / "payonce.toml").write_text("[merchants.other]\n")
    world = make_world(config=config)
    world.pay(description="teapot")

    assert ids(world, q="teapot", api_key=world.new_key("other")) == []
    assert len(ids(world, q=" ".join(["teapot"] * 36))) == 1
    assert ids(world, q=" ".join(chr(0x4E00 + number) for number in range(128))) == []
    for query in ({"amount": "10.00"}, {"amount": 0}, {"q": ""}, {"q": "a\0"}, {"q": "a" * 256}):
        assert world.get("/payments", **query).status_code == 400


@pytest.mark.each_database
def test_payments_that_share_a_commit_each_get_their_own_terms(world):
    bodies = [world.payment_body(description=f"all n{number}") for number in range(12)]
    answers = world.finish(*(world.begin("POST", "/payments", body) for body in bodies))

    assert ids(world, q="n7 all") == [answers[7].json()["id"]]
    assert stored_terms(world) == derived_terms(world)


@pytest.mark.each_database
def test_terms_that_a_record_no_longer_has_are_removed(world):
    payment = world.pay(description="old kept")
    change = search.reindexing("default", schema.payments, payment["id"], {"old"}, {"new"})
    world.run(world.service.database.write([change]))

    assert [ids(world, q=q) for q in ("old", "new kept")] == [[], [payment["id"]]]


@pytest.mark.sqlite
def test_details_that_come_back_after_a_restore_are_found(world):
    body = world.payment_body(customer_id="Ada", metadata={"email": "ada@example.com"})
    world.pay()
    with lost(world, marked=True):
        world.post("/payments", body, key="again")
    payment = world.post("/payments", body, key="again").json()

    assert ids(world, q="ada@example.com") == [payment["id"]]
    assert stored_terms(world) == derived_terms(world)


@pytest.mark.sqlite
def test_a_search_takes_no_more_steps_among_ten_times_the_payments(quiet_world, monkeypatch):
    """SQLite's instructions are counted, since time is noisy."""
    world, asked, read_all = quiet_world, [], SqliteDatabase._read_all
    world.pay(description="common usual rare")
    database, now = world.service.database, world.loop.now()
    (model,) = world.run(database.query(schema.payments.select()))

    def watched(database, sql, values):
        asked.append((sql, values))
        return read_all(database, sql, values)

    def steps(connection, query):
        asked.clear()
        assert world.get("/payments", **query).json()["data"], query
        counted = []
        connection.set_progress_handler(lambda: bool(counted.append(1)), 10)
        for sql, values in asked:
            connection.execute(sql, values).fetchall()
        return len(counted)

    def grow(connection, first, last):
        fixed = {"id": "'pay_' || n", "position": "n", "created_at": f"{now} + n * 1000"}
        cells = ", ".join(fixed.get(column.name, column.name) for column in schema.payments.c)
        connection.execute(
            f"""CREATE TEMP TABLE numbers AS WITH RECURSIVE each (n) AS
                (SELECT {first} UNION ALL SELECT n + 1 FROM each WHERE n < {last})
                SELECT * FROM each;
            INSERT INTO payments SELECT {cells} FROM numbers, payments WHERE id = '{model["id"]}';
            INSERT INTO search_terms SELECT 'default', column1, n
                FROM numbers, (VALUES ('common'), ('usual'), ('=1000'));
            UPDATE positions SET latest = {last}; DROP TABLE numbers"""
        )

    monkeypatch.setattr(SqliteDatabase, "_read_all", watched)
    early = {"from": to_datetime(now + 200_000), "to": to_datetime(now + 220_000)}
    queries = [
        *({"q": q} for q in ("common", "common usual", "common rare usual")),
        {"q": "rare", "amount": 1000, "state": "succeeded"},
        {"q": "common"} | {name: time.isoformat() for name, time in early.items()},
    ]
    with closing(connect(database.path)) as connection:
        grow(connection, 100, 1000)
        few = [steps(connection, query) for query in queries]
        grow(connection, 1001, 10_000)
        assert [steps(connection, query) for query in queries] == pytest.approx(few, rel=0.1)
