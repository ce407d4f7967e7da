"""What must be true once the faults have stopped. Each check yields what it finds wrong."""

import time
from collections import Counter, defaultdict

from tests.support.processes import run_payonce

# A backlog may take as long as it needs, but must not stand still for this long.
STANDSTILL_SECONDS = 90
AUDIT_SECONDS = 1800
UNFINISHED = """
    SELECT (SELECT count(*) FROM payments WHERE state IN ('created', 'processing')) AS payments,
        (SELECT count(*) FROM refunds WHERE state = 'pending') AS refunds,
        (SELECT count(*) FROM deliveries WHERE state = 'pending') AS deliveries,
        (SELECT count(*) FROM journal, endpoints WHERE journal.position > feed_position) AS feed
"""
PAID = {"succeeded", "partially_refunded", "refunded"}
# What an acknowledged state may have become.
LATER = {"succeeded": PAID, "failed": {"failed"}, "canceled": {"canceled"}}


def settle(deployment):
    least, progressed_at = float("inf"), time.monotonic()
    while left := sum((unfinished := dict(deployment.sql(UNFINISHED)[0])).values()):
        if left < least:
            least, progressed_at = left, time.monotonic()
        elif time.monotonic() - progressed_at > STANDSTILL_SECONDS:
            yield f"stuck: {unfinished}"
            return
        time.sleep(0.5)


def listed(shop, path, *fields):
    """By id. Only some fields are kept, since a long run has very many objects."""
    found, cursor = {}, {}
    while True:
        page = shop.get(path, limit=100, **cursor)
        found.update({item["id"]: {name: item[name] for name in fields} for item in page["data"]})
        if not page["has_more"]:
            return found
        cursor = {"starting_after": page["data"][-1]["id"]}


def check_acknowledged(heard, stored):
    acknowledged = set()
    for key, answers in heard.items():
        if len(ids := {object_id for object_id, _ in answers}) > 1:
            yield f"the key {key} had different outcomes: {answers}"
        acknowledged |= ids - {None}
        for object_id, state in answers:
            now = stored.get(object_id, {}).get("state")
            if now and state in LATER and now not in LATER[state]:
                yield f"{object_id} was acknowledged as {state}, and is {now}"
    yield from (
        f"{object_id} was acknowledged, and is lost" for object_id in acknowledged - stored.keys()
    )
    yield from (f"{object_id} answers to no key" for object_id in stored.keys() - acknowledged)


def check_money(payments, refunds, charges):
    taken, refunded = defaultdict(list), Counter()
    for charge in charges.values():
        if charge["amount_captured"]:
            taken[charge["payment_id"]] += [(charge["amount_captured"], charge["amount_refunded"])]
    for refund in refunds.values():
        refunded[refund["payment_id"]] += refund["amount"] * (refund["state"] == "succeeded")
    for payment_id, payment in payments.items():
        given_back, theirs = refunded[payment_id], taken.pop(payment_id, [])
        ours = [(payment["amount"], given_back)] if payment["state"] in PAID else []
        if theirs != ours or payment["amount_refunded"] != given_back:
            yield f"{payment_id} is {payment}, refunds {given_back}; the provider has {theirs}"
    yield from (f"the provider charged for {stranger}, which we do not have" for stranger in taken)


def check_logs(deployment):
    for server in (deployment.sandbox, *deployment.instances):
        if (start := server.output.find("Traceback")) >= 0:
            yield f"the server on port {server.port} logged {server.output[start : start + 6000]}"


def check_audit(instance):
    audit = run_payonce(instance.folder, "audit", patience=AUDIT_SECONDS, **instance.settings)
    if audit.returncode:
        yield f"payonce audit exited {audit.returncode}: {audit.stdout[:3000]}{audit.stderr}"


def judge(deployment, load, endpoint):
    """Returns what was counted, and what is wrong."""
    shop, began = deployment.shop, time.monotonic()
    backlog = dict(deployment.sql(UNFINISHED)[0])
    findings = [*load.findings, *settle(deployment)]
    settling_seconds = round(time.monotonic() - began)
    payments = listed(shop, "/payments", "state", "amount", "amount_refunded", "provider_account")
    refunds = listed(shop, "/refunds", "state", "amount", "payment_id")
    charges = listed(shop, "/sandbox/charges", "payment_id", "amount_captured", "amount_refunded")
    events = listed(shop, "/events")
    findings += [
        *check_acknowledged(load.payments, payments),
        *check_acknowledged(load.refunds, refunds),
        *check_money(payments, refunds, charges),
        *(f"{object_id} was not delivered" for object_id in events.keys() - endpoint.event_ids),
        *(
            f"{object_id} was delivered, and is lost"
            for object_id in endpoint.event_ids.copy() - events.keys()
        ),
        *(f"a case was opened: {case}" for case in listed(shop, "/cases", "summary").values()),
        *check_audit(deployment.instances[0]),
        *check_logs(deployment),
    ]
    counts = {
        "payments": dict(Counter(payment["state"] for payment in payments.values())),
        "at each account": dict(Counter(each["provider_account"] for each in payments.values())),
        "refunds": dict(Counter(refund["state"] for refund in refunds.values())),
        "events": len(events),
        "answers": dict(load.outcomes),
        "unfinished when the load ended": backlog,
        "seconds to settle": settling_seconds,
    }
    return counts, findings
