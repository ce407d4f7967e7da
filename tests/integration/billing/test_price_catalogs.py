"""Signing a price catalog, and who trusts it."""

import json
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import pytest
from click.testing import CliRunner
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from payonce.billing.catalogs import STARTER, file_of, is_authentic
from payonce.cli import main
from payonce.codec import encode
from payonce.db.sqlite import connect
from payonce.errors import CannotRun
from payonce.settings import load_settings
from tests.support.books import refusal
from tests.support.metering import TRUSTED, budget, reserve, reserving, settle, sign, unsigned
from tests.support.shopping import invalid, made


@pytest.fixture
def trusting(make_world):
    return make_world(catalog_keys=TRUSTED)


def restart(world, **environ):
    world.stop()
    world.environ |= {f"PAYONCE_{name.upper()}": value for name, value in environ.items()}
    world.start()


def catalog(*arguments):
    return CliRunner().invoke(main, ["catalog", *map(str, arguments)])


def test_each_refusal_gives_its_reason(trusting):
    good, older = sign(unsigned("2", 2022)), sign(unsigned("1", 2021))
    for each in (older, good, good):
        made(trusting.post("/catalogs", each))
    refused = [
        ("catalog_unsigned", unsigned(year=2023)),
        ("catalog_untrusted", sign(unsigned(year=2023), Ed25519PrivateKey.generate())),
        ("catalog_tampered", good | {"prices": unsigned("0")["prices"]}),
        ("catalog_tampered", older | {"effective_at": "2023-01-01T00:00:00Z"}),
        ("catalog_tampered", sign(unsigned(year=2023, merchant="other")) | {"merchant": "default"}),
        ("catalog_tampered", good | {"signature": "not hexadecimal"}),
        ("catalog_for_another_merchant", sign(unsigned(year=2023, merchant="other"))),
        ("catalog_not_effective", sign(unsigned(year=2099))),
        ("catalog_outdated", older),
        ("catalog_outdated", sign(unsigned("3", 2022))),
        ("catalog_outdated", encode(file_of(STARTER))),
    ]

    for code, each in refused:
        assert refusal(trusting.post("/catalogs", each)) == code
    assert [each["state"] for each in trusting.items("/catalogs")] == ["current", "superseded"]
    assert reserve(trusting, budget(trusting), 1)["unit_price"] == "2"


def test_a_price_is_never_rounded_or_guessed(trusting):
    for price in (0.1, "0.0000000001", "1e-3", "-1", "1,5", "1\n"):
        assert "prices[0]" in invalid(trusting.post("/catalogs", unsigned(price)))
    twice = unsigned() | {"prices": unsigned()["prices"] * 2}
    assert "2 prices" in invalid(trusting.post("/catalogs", twice))


def test_removing_a_key_stops_reservations_but_not_settlements(trusting):
    made(trusting.post("/catalogs", sign(unsigned("0.5"))))
    dollar = budget(trusting)
    call = reserve(trusting, dollar, 1)

    restart(trusting, catalog_keys="")

    assert refusal(trusting.post(*reserving(dollar, 1))) == "catalog_untrusted"
    assert made(settle(trusting, call, 3), 200)["charge_exact"] == "1.5"


@pytest.mark.sqlite
def test_a_catalog_changed_in_the_database_admits_nothing(trusting):
    made(trusting.post("/catalogs", sign(unsigned())))
    free = "json_set(record, '$.document.rates[0].unit_price', 0)"

    with closing(connect(trusting.service.database.path)) as live:
        live.execute(f"UPDATE records SET record = {free} WHERE kind = 'catalog'")

    assert refusal(trusting.post(*reserving(budget(trusting), 1))) == "catalog_tampered"


def test_the_starter_is_signed_and_never_admits_live_spend(world, monkeypatch):
    assert is_authentic(STARTER)
    assert not is_authentic(replace(STARTER, merchant="default"))
    dollar = budget(world)
    idle = SimpleNamespace(traits=world.provider().traits)
    monkeypatch.setattr("payonce.wiring.provider_for", lambda *_: idle)

    restart(world, provider="stripe", stripe_api_key="sk_live_x")
    world.key = world.new_key()
    assert refusal(world.post(*reserving(dollar, 1))) == "catalog_untrusted"

    restart(world, catalog_keys=f"mistake={STARTER.public_key}")
    assert refusal(world.post(*reserving(dollar, 1))) == "catalog_for_another_merchant"


def test_the_commands_make_a_catalog_that_is_accepted(tmp_path, make_world):
    key, file = tmp_path / "finance.pem", tmp_path / "prices.json"
    file.write_text(json.dumps(unsigned("0.00030")), encoding="utf-8-sig")
    public_key, private = catalog("keygen", key).stdout.strip(), key.read_bytes()

    signing = catalog("sign", file, "--key", key)

    assert key.stat().st_mode & 0o777 == 0o600
    assert (catalog("keygen", key).exit_code, key.read_bytes()) == (2, private)
    assert catalog("sign", file, "--key", file).exit_code == 2
    assert signing.stderr == "demo-call: 0.000003 USD each\n"
    world = make_world(catalog_keys=f"finance={public_key}")
    relaid = json.loads(signing.stdout) | {"effective_at": "2020-01-01T09:00:00+09:00"}
    assert made(world.post("/catalogs", relaid))["approved_by"] == "finance"
    with pytest.raises(CannotRun, match="PAYONCE_CATALOG_KEYS: item 1 is not NAME=KEY"):
        load_settings({"PAYONCE_CATALOG_KEYS": private.decode()})
