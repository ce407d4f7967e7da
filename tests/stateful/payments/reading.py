"""Requests that must change nothing: reads, bad requests, and those about another merchant."""

import json
from dataclasses import replace

from payonce.kernel.api_keys import Role
from payonce_model.core.calls import ChargeSeen, ChargeStatus
from payonce_spec.invariants.merchants import ForeignRequest, ForeignWebhook, Listing
from payonce_spec.invariants.responses import Answer, Effect

CASE_FIELDS = ("id", "kind", "state", "subject", "payment_id", "summary")
LISTS = ("payments", "refunds", "disputes", "cases", "events", "ledger/postings")


def check_list(simulation, name, via="A", limit=100, **filters):
    """Returns what was listed."""
    oracle = simulation.witness
    path = f"/{name}?" + "&".join(f"{field}={value}" for field, value in filters.items())
    listed = simulation.items(path.removesuffix("?"), via, limit)
    committed = [
        each
        for each in _committed(oracle, name)
        if all(each[field] == value for field, value in filters.items())
    ]
    fields = committed[0].keys() if committed else ("id",)
    both = [[{field: each[field] for field in fields} for each in listed], committed]
    if name == "ledger/postings":
        # The oracle keeps them by payment.
        both = [sorted(each, key=lambda posting: posting.get("payment_id", "")) for each in both]
    oracle.check(Listing(f"GET {path} by {oracle.merchant_id}", *map(tuple, both)))
    simulation.settle()
    return listed


def _committed(oracle, name):
    match name:
        case "cases":
            return [{field: case[field] for field in CASE_FIELDS} for case in oracle.cases.values()]
        case "events":
            return [
                {"type": event.type, "payment_id": event.payment_id, "data": event.data}
                for event in oracle.events
            ]
        case "ledger/postings":
            return [
                {
                    "payment_id": payment_id,
                    "movement": entry.movement,
                    "amount": entry.posting.amount,
                }
                for payment_id, entries in oracle.entries.items()
                for entry in entries
            ]
    return oracle.views(name.removesuffix("s"))


def read_back(simulation, via, payment_id):
    """The payment and each of its parts, by id."""
    oracle = simulation.witness
    for noun, part in oracle.ours(payment_id).objects:
        path = f"/{noun}s/{part.id}"
        told, _ = simulation.fetch(via, "GET", path, role=Role.SUPPORT)
        oracle.check(Listing(f"GET {path}", (json.loads(told.body),), (oracle.view(part.id),)))
    simulation.settle()


def send_bad_requests(simulation, via, payment_id, key):
    """None is stored, so the key stays as it was."""
    new = {"amount": 100, "currency": "USD", "customer_id": "cus", "payment_method": "pm_card_visa"}
    refund, one = {"payment_id": payment_id, "amount": 1}, f"/payments/{payment_id}"
    for path, body, options, code in (
        ("/payments", new | {"amount": 0}, {}, "invalid_request"),
        ("/payments", new | {"currency": "XYZ"}, {}, "invalid_request"),
        ("/payments", new | {"reference": "payonce:1"}, {}, "invalid_request"),
        ("/payments", new, {"key": None}, "idempotency_key_required"),
        ("/payments", new, {"role": None}, "unauthorized"),
        ("/payments", new, {"role": Role.FINANCE}, "forbidden"),
        ("/refunds", refund | {"amount": -1}, {}, "invalid_request"),
        ("/refunds", refund, {"key": None}, "idempotency_key_required"),
        ("/refunds", refund, {"role": Role.SUPPORT}, "forbidden"),
        (f"{one}/refund", {"amount": 1}, {}, "invalid_request"),
        (f"{one}/refund", {}, {"role": Role.SUPPORT}, "forbidden"),
        (f"{one}/capture", {}, {"key": None}, "idempotency_key_required"),
        (f"{one}/capture", {}, {"role": Role.FINANCE}, "forbidden"),
        (f"{one}/cancel", {}, {"role": Role.FINANCE}, "forbidden"),
    ):
        told, wrote = simulation.fetch(via, "POST", path, body, **{"key": key, **options})
        request = f"POST {path} {body} {options}"
        simulation.witness.check(Answer(request, told.code, frozenset({code})))
        simulation.witness.check(Effect(request, {"wrote": False}, {"wrote": wrote}))
    simulation.settle()


def ask_for_foreign_objects(simulation, via, payment_id):
    """Everything that the other merchant has of this payment, and its endpoints."""
    theirs, ours = simulation.other.witness, simulation.witness
    payment, one = theirs.ours(payment_id), f"/payments/{payment_id}"
    resolution = {"name": "finance", "note": "not ours"}
    requests = [("GET", f"/{noun}s/{part.id}", None) for noun, part in payment.objects]
    requests += [("GET", f"{one}/events", None)]
    requests += [("POST", f"{one}/{verb}", {}) for verb in ("confirm", "capture", "cancel")]
    requests += [("POST", f"{one}/{verb}", {}) for verb in ("sync", "refund")]
    requests += [("POST", "/refunds", {"payment_id": payment_id, "amount": 1})]
    requests += [("POST", f"/refunds/{refund.id}/reissue", {}) for refund in payment.refunds]
    for case_id in theirs.prediction(payment_id).open_cases:
        requests += [("GET", f"/cases/{case_id}", None)]
        requests += [("POST", f"/cases/{case_id}/resolve", resolution)]
    for endpoint in simulation.receivers.endpoints.values():
        if endpoint.oracle is theirs:
            path = f"/endpoints/{endpoint.id}"
            requests += [("GET", path, None), ("POST", f"{path}/disable", None)]
            requests += [("DELETE", path, None)]
            requests += [("GET", f"/events/{each}", None) for each in list(endpoint.statuses)[:1]]
            listed = tuple(simulation.items(f"/deliveries?endpoint_id={endpoint.id}"))
            ours.check(Listing(f"the deliveries of {endpoint.id}", listed, ()))
    for method, path, body in requests:
        key = simulation.new_id("key") if body is not None else None
        told, _ = simulation.fetch(via, method, path, body, key=key)
        ours.check(ForeignRequest(f"{method} {path}", told))
        simulation.settle()
    for name in LISTS[1:]:
        check_list(simulation, name, via, payment_id=payment_id)
    check_list(simulation, "payments", via, customer_id=theirs.view(payment_id)["customer_id"])


def deliver_foreign_webhooks(simulation, via, payment_id):
    """By the payment's id, by its charge's alone, and under the other merchant's signature."""
    ours, other = simulation.witness, simulation.other
    charge_id = other.witness.ours(payment_id).provider_charge_id or "ch_unknown"
    named = ChargeSeen(payment_id, charge_id, ChargeStatus.CAPTURED, 100, "USD")
    unnamed = replace(named, payment_id=None)
    for seen, secret in ((named, None), (unnamed, None), (named, other.network.secret)):
        event_id = simulation.new_id("evt_foreign")

        def judge(told, secret=secret):
            ours.check(ForeignWebhook(secret is None, told))

        body = simulation.network.write_event(event_id, seen)
        simulation.post_webhook(via, event_id, body, judge, secret=secret)
        simulation.finish(simulation.task_of(event_id))
