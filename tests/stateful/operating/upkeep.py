"""Scenes of the service's own workings: crowds, clocks, holds, clearing away, and damage."""

from contextlib import contextmanager
from itertools import pairwise
from unittest.mock import patch

from sqlalchemy import delete, func, insert, update

from payonce.db import schema
from payonce.db.paging import Window
from payonce.db.port import Conflict, Unavailable
from payonce.kernel.execute import CommandContext
from payonce.kernel.records import list_transfers
from payonce_model.core.records import Record
from payonce_model.core.refusals import illegal
from tests.stateful.ports import action_of, rows_of
from tests.support import books, restoring, shopping, subscribing
from tests.support.books import DAY
from tests.support.shopping import in_seconds
from tests.support.stripe_double import faults
from tests.support.stripe_world import PAYS

MINUTE, HOUR = 60, 3600


def _change(site, clause):
    site.run(site.service.database.change(clause))


def _due_in(site, table, row_id):
    (row,) = (row for row in site.rows(table) if row["id"] == row_id)
    return row["due_at"] and (row["due_at"] - site.loop.now()) / 1000


def _announced(site, record):
    return [event["type"] for event in site.items("/events", object_id=record["id"])][::-1]


# Crowds.


def a_writer_always_loses(machine):
    """It tries again at once twice, then after pauses that grow, for about half a minute."""
    site, times = machine.site, []
    database, write = site.service.database, site.service.database.write

    async def losing(writes):
        if not rows_of(writes, "insert payments"):
            return await write(writes)
        times.append(site.loop.seconds)
        if len(times) > 100:
            raise AssertionError("it never gives up")
        raise Conflict

    with (
        patch.object(database, "write", losing),
        patch("payonce.kernel.execute.uniform", lambda *ends: sum(ends) / 2),
    ):
        site.expect("a loser", 503, site.post("/payments", site.payment_body()).status_code)
    pauses = [round(later - earlier, 4) for earlier, later in pairwise(times)]
    site.expect("its first pauses", [0, 0, 0.005, 0.01], pauses[:4])
    site.expect("its pauses", sorted(pauses), pauses)
    site.expect("half a minute", True, 25 < sum(pauses) < 35)


def a_rival_commits_between_two_reads(machine):
    """What the two then seem to say together is no reason for a refusal."""
    site = machine.site
    kernel, database = site.service.kernel, site.service.database
    ids, get = [shopping.product(site)["id"] for _ in range(2)], database.get

    def execute(decision):
        return kernel.execute(CommandContext("default", "operator"), decision)

    def revise_both(draft):
        for each in ids:
            draft.revise(draft.read(Record, each), "together")

    def compare(draft):
        first, second = (draft.read(Record, each).version for each in ids)
        if first != second:
            raise illegal("They differ.")
        return first

    async def interrupted(statement, values):
        if values.get("id") == ids[1]:
            database.get = get
            await execute(revise_both)
        return await get(statement, values)

    with patch.object(database, "get", interrupted):
        site.expect("what both say", 2, site.run(execute(compare)))


# Clocks.


def a_clock_is_wrong(machine):
    """What only time would bring about waits. What was asked for goes on."""
    site = machine.site
    wallet = shopping.wallet(site, 500, expires_at=in_seconds(site, 200))
    for error, cases in ((-295, []), (-305, ["clocks_disagree"]), (305, ["clocks_disagree"])):
        site.clock_error = error * 1000
        site.advance(2)
        site.expect("open cases", cases, subscribing.open_cases(site))
    site.expect("a wallet", "active", shopping.now(site, wallet, "state"))
    site.expect("its row", True, 0 < _due_in(site, schema.records, wallet["id"]) <= 200)
    site.clock_error = 0
    with site.counting_turns() as turns:
        site.jump(200)
    site.expect("its events", ["wallet.created", "wallet.expired"], _announced(site, wallet))
    site.expect("turns taken without a call", 0, turns.await_count)


def a_fast_clock_has_put_things_off(machine):
    site, stripe = machine.site, machine.stripe
    site.clock_error = 400 * DAY * 1000
    site.advance(2)
    body = site.payment_body(payment_method=PAYS, capture="manual")
    held = site.post("/payments", body).json()
    machine.pay()
    stripe.fail("refund.create", faults.silent)
    site.begin("POST", f"/payments/{machine.paid[0]['id']}/refund")
    site.advance(0.5)
    site.expect("refunds sent", 1, len(stripe.received("refund.create")))
    site.crash()
    site.clock_error = 0
    stripe.calls.clear()
    site.start()
    site.advance(3)
    looked_up = {each for call in stripe.received("intent.retrieve") for each in call.ids}
    site.expect("the hold is looked up", True, held["provider_charge_id"] in looked_up)
    site.expect_fields(site.reload(machine.paid.pop()), state="refunded")
    machine.left_alone += 1


def only_what_is_too_far_off_is_woken(machine):
    """As soon as the clock has gone back. Replays are counted again from then, too."""
    site, inbox = machine.site, schema.webhook_events
    site.clock_error = 2 * HOUR * 1000
    site.advance(1)
    now = site.loop.now()
    for days in (3.9, 4.1):
        due_at = now + round(days * DAY * 1000)
        report = '{"payment_id":null}'
        _change(
            site,
            insert(inbox).values(_event(f"evt_{days}", now) | {"due_at": due_at, "report": report}),
        )
    with patch("payonce.kernel.scheduler.claim_due", return_value=[]):
        site.clock_error = 0
        site.advance(1)
        woken = [_due_in(site, inbox, f"evt_{days}") <= 0 for days in (3.9, 4.1)]
        _change(site, delete(inbox))
    site.expect("what is woken", [False, True], woken)
    machine.issue_a_wallet()
    machine.retry_all()


def a_resend_waits_its_turn(machine):
    """A look-up does not: the adapter rations those itself."""
    site = machine.site
    machine.pay()
    machine.stripe.fail("refund.create", faults.bad_gateway)
    with site.counting_turns() as turns:
        site.post("/payments", site.payment_body(payment_method=PAYS, capture="manual"))
        site.advance(4)
        site.expect("turns for look-ups", 0, turns.await_count)
        refund = books.refund(site, machine.paid[0], 10).json()
        site.advance(3)
    site.expect("turns for the resend", True, turns.await_count > 0)
    site.expect_fields(site.get(f"/refunds/{refund['id']}").json(), state="succeeded")


# Restores.


def a_hold_stops_only_renewals_and_wallets(machine):
    site = machine.site
    plan = subscribing.subscribe(site, anchor_at=in_seconds(site, 100))
    expiring = shopping.wallet(site, 500, expires_at=in_seconds(site, 100))
    order, wallet = shopping.order(site, shopping.product(site)), shopping.wallet(site, 5000)
    checkout = shopping.checkout_request(site, order, wallet)
    restoring.restore(site, restoring.copy_of(site, marked=True), catches_up=False)
    began = site.loop.seconds
    invalid = site.post(
        "/orders", {"customer_id": "ada", "lines": [{"sku": "none", "quantity": 1}]}
    )
    site.expect("a bad request", (400, began), (invalid.status_code, site.loop.seconds))
    spending = site.begin(*checkout)
    site.advance(1)
    site.expect("spending is answered early", False, spending.done())
    site.advance(restoring.CATCHING_UP_SECONDS)
    site.expect_fields(site.run(site.begin(*checkout)).json(), code="recovery_hold")
    site.jump(100)
    site.expect("a wallet", ["wallet.created", "wallet.expired"], _announced(site, expiring))
    site.expect("a renewal is left due", True, _due_in(site, schema.records, plan["id"]) < 0)
    restoring.resume(site)
    site.expect("a subscription", ("active",), subscribing.standing(site, plan, "state"))
    machine.left_alone += 1


def the_provider_cannot_be_read_after_a_restore(machine):
    site = machine.site
    held = site.post("/payments", site.payment_body(payment_method=PAYS, capture="manual")).json()
    machine.stripe.fail("intent.list", faults.bad_gateway, times=100)
    restoring.restore(site, restoring.copy_of(site, marked=True), catches_up=False)
    began = site.loop.seconds
    refused = site.post("/payments", site.payment_body(payment_method=PAYS))
    waited = round(site.loop.seconds - began, 3)
    site.expect("a payment", (503, 503, 5), (refused.status_code, refused.json()["status"], waited))
    site.expect("work is left due", True, _due_in(site, schema.payments, held["id"]) < 0)


def the_provider_cannot_be_read_at_start(machine):
    """After 30 seconds requests go on, and nothing else does."""
    site = machine.site
    wallet = shopping.wallet(site, 500, expires_at=in_seconds(site, 10))
    machine.stripe.fail("intent.list", faults.bad_gateway, times=1000)
    site.restart()
    site.jump(30)
    machine.pay()
    site.expect("a wallet's events", ["wallet.created"], _announced(site, wallet))
    machine.stripe.recover()
    site.advance(3)
    site.expect("later", ["wallet.created", "wallet.expired"], _announced(site, wallet))


def the_database_is_elsewhere(machine):
    """It may be a copy, so it does what it is asked and nothing else."""
    site = machine.site
    machine.register_endpoint()
    waiting = site.pay(1003)
    wallet = shopping.wallet(site, 500, expires_at=in_seconds(site, 100))
    _change(site, update(schema.installs).values(home="another path"))
    site.restart()
    site.advance(restoring.CATCHING_UP_SECONDS)
    machine.pay()
    machine.refund()
    site.jump(2 * HOUR)

    def standing():
        delivered = site.items("/deliveries", state="succeeded")
        return site.reload(waiting)["state"], len(_announced(site, wallet)), len(delivered)

    site.expect("a challenge, a wallet, deliveries", ("requires_action", 1, 0), standing())
    restoring.resume(site)
    site.advance(6)
    site.expect("the same, at home", ("failed", 2, 1), standing())


def a_reissue_is_lost(machine):
    site = machine.site
    machine.pay()
    payment = machine.paid.pop()
    returned = books.refund(site, payment, 300).json()
    books.send_back(site, returned)
    with restoring.lost(site):
        reissue = site.post(f"/refunds/{returned['id']}/reissue", key="again").json()
        further = books.refund(site, payment, 100).json()
    for refund, origin, replaced in ((reissue, "reissue", returned["id"]), (further, "api", None)):
        rebuilt = site.get(f"/refunds/{refund['id']}").json()
        site.expect_fields(rebuilt, origin=origin, reissue_of=replaced, state="succeeded")
    again = site.post(f"/refunds/{returned['id']}/reissue", key="again")
    site.expect("its key", (201, reissue["id"]), (again.status_code, again.json().get("id")))
    site.expect_fields(site.reload(payment), amount_owed=0, amount_refunded=400)
    machine.left_alone += 1


def a_refund_beside_a_debt_is_lost(machine):
    """Only on an order's payment does it pay that debt."""
    site, order = machine.site, shopping.order(machine.site, shopping.product(machine.site))
    shopping.check_out(site, order)
    payments = site.pay(), shopping.payment_of(site, order)
    for payment in payments:
        books.send_back(site, books.refund(site, payment, 300).json())
    with restoring.lost(site):
        for payment in payments:
            books.refund(site, payment, 100).raise_for_status()
    site.expect("debts", [300, 200], [site.reload(each)["amount_owed"] for each in payments])
    machine.left_alone += 2


def an_old_database_has_no_identity(machine):
    """It gets the same one each time that it is restored."""
    site, found = machine.site, []
    for _ in range(2):
        _change(site, delete(schema.installs))
        site.restart()
        (row,) = site.rows(schema.installs)
        found.append((row["id"], row["site_id"], row["secret"], row["created_at"]))
    site.expect("its identity", found[0], found[1])


# Clearing away.


def _event(event_id, received_at, merchant_id="default"):
    names = {"merchant_id": merchant_id, "id": event_id, "provider_account": "default"}
    return names | {"received_at": received_at}


@contextmanager
def _noting_writes(site):
    database, actions = site.service.database, []
    change, write = database.change, database.write

    async def changing(clause, *values):
        actions.append(action_of(clause))
        return await change(clause, *values)

    async def writing(writes):
        actions.extend(action_of(statement) for statement, _ in writes)
        await write(writes)

    with patch.multiple(database, change=changing, write=writing):
        yield actions


def much_is_cleared_away(machine):
    site, now = machine.site, machine.site.loop.now()
    site.new_key("other")
    old = [
        _event(f"evt_{n}", now - 31 * DAY * 1000, m)
        for m in ("default", "other")
        for n in range(450)
    ]
    _change(site, insert(schema.webhook_events).values([*old, _event("evt_new", now)]))
    with _noting_writes(site) as actions:
        site.advance(3)
        site.expect("what an idle service clears away", [], [a for a in actions if "delete" in a])
        site.jump(HOUR)
        site.advance(3)
    site.expect(
        "what is kept", ["evt_new"], [row["id"] for row in site.rows(schema.webhook_events)]
    )
    site.expect("batches", 6, actions.count("delete webhook_events"))


# Reading.


def records_are_read_as_they_are_now(machine):
    """Even before the worker has come to them."""
    site = machine.site
    wallet = shopping.wallet(site, 500, expires_at=in_seconds(site, 10))
    lasting = shopping.wallet(site, 700)
    plan = subscribing.subscribe(site, anchor_at=in_seconds(site, 100))
    with patch("payonce.kernel.scheduler.claim_due", return_value=[]):
        site.jump(100)
        listed = [(each["state"], each["balance"]) for each in site.items("/wallets")]
        site.expect("wallets", [("active", 700), ("expired", 0)], listed)
        site.expect(
            "a read charges nobody", ("pending",), subscribing.standing(site, plan, "state")
        )
    site.advance(1)
    listing = list_transfers(site.service.database, "default", wallet["id"], Window(100))
    site.expect("its transfers", [500, 500], [each.amount for each in site.run(listing).data])
    site.expect("another kind's id", 404, site.get(f"/wallets/{plan['id']}").status_code)
    customers = {event["data"].get("customer_id") for event in site.items("/events")}
    site.expect("the customers in all events", {None, "ada"}, customers)
    (event,) = site.items("/events", object_id=lasting["id"])
    site.expect_fields(event, payment_id=None, data=lasting)
    # It is well formed, but no restore can have lost it.
    unknown = f"{event['id'][:-1]}9"
    site.expect("a cursor", 400, site.get("/events", starting_after=unknown).status_code)
    machine.left_alone += 1


def strangers_make_no_merchant(machine):
    site = machine.site
    site.new_key("other")
    for name, status in (("nobody", 404), ("other", 401), ("other", 401)):
        answer = site.post(f"/webhooks/provider/{name}", {}, key=None, api_key=None)
        site.expect(f"a webhook for {name}", status, answer.status_code)
    names = sorted(row["merchant_id"] for row in site.rows(schema.merchants))
    site.expect("merchants", ["default", "other"], names)


def the_provider_has_limits(machine):
    site = machine.site
    order = shopping.order(site, shopping.product(site, 10))
    _, path, body = shopping.checkout_request(site, order)
    for refused, words in (
        (site.post("/payments", site.payment_body(10, payment_method=PAYS)), "0.50"),
        (site.post("/payments", site.payment_body()), "payment_method"),
        (site.post(path, body | {"payment_method": PAYS}), "The card would pay 0.10 USD"),
    ):
        site.expect(words, (400, True), (refused.status_code, words in refused.text))
    site.expect("payments", [], site.items("/payments"))


def health_needs_a_write(machine):
    site = machine.site
    site.expect("health", 200, site.get("/health").status_code)
    with patch.object(site.service.database, "write", side_effect=Unavailable("it is locked")):
        site.expect("health, while it is locked", 503, site.get("/health").status_code)


# Damage.


def records_are_damaged(machine):
    site, payments = machine.site, schema.payments
    machine.pay()
    machine.refund()
    payment_id = machine.paid[0]["id"]
    for old, new, check, status in (
        ('"format":2', '"format":3', "readable", 503),
        ('"amount_refunded":10', '"amount_refunded":1001', "amounts_add_up", 200),
    ):
        _change(site, update(payments).values(record=func.replace(payments.c.record, old, new)))
        site.expect("a read", status, site.get(f"/payments/{payment_id}").status_code)
        found = {f.check: f for f in books.audit(site)[0] if f.object_id == payment_id}
        site.expect(check, True, check in found and bool(found[check].stored))
        _change(site, update(payments).values(record=func.replace(payments.c.record, new, old)))
    case = {"id": "case_1", "kind": "overdue", "subject": "ref_1", "summary": "", "state": "open"}
    site.new_key("other")
    case |= {"merchant_id": "other", "payment_id": payment_id, "created_at": 0, "position": 10**6}
    _change(site, insert(schema.cases).values(case))
    findings, (ours, _) = books.audit(site)
    site.expect("another merchant's case", ["no_orphans"], [each.check for each in findings])
    _change(site, delete(schema.cases))
    lists = {
        "events": "/events",
        "audit_entries": f"/payments/{payment_id}/events",
        "refunds": "/refunds",
    }
    site.expect_fields(
        ours.checked, **{name: len(site.items(path)) for name, path in lists.items()}
    )
