"""Moving money after a payment is made, from the merchant's side and from the provider's."""

from payonce.audit.run import audit_database

DAY = 24 * 3600


def play(world, path, **body):
    """Make something happen at the provider, and give its webhook time to arrive."""
    played = world.post(f"/sandbox/{path}", body).raise_for_status().json()
    world.advance(1)
    return played


def on_charge(world, payment, verb, **body):
    return play(world, f"charges/{payment['provider_charge_id']}/{verb}", **body)


def script(world, payment, operation, behaviour):
    on_charge(world, payment, "script", operation=operation, behaviour=behaviour)


def decide(world, dispute, outcome):
    play(world, f"disputes/{dispute['id']}/decide", outcome=outcome)


def send_back(world, refund):
    play(world, f"refunds/{refund['provider_refund_id']}/return")


def refund(world, payment, amount, **options):
    return world.post("/refunds", {"payment_id": payment["id"], "amount": amount}, **options)


def refusal(response):
    assert response.status_code == 409, response.text
    return response.json()["code"]


def shown(world, payment, *names):
    current = world.reload(payment)
    return tuple(current[name] for name in names)


def listed(world, path, payment, *names):
    """Oldest first."""
    items = reversed(world.items(path, payment_id=payment["id"]))
    return [tuple(item[name] for name in names) for item in items]


def movements(world, payment):
    """All but the fees."""
    postings = listed(world, "/ledger/postings", payment, "movement", "amount")
    return [posting for posting in postings if not posting[0].startswith("fee")]


def at_provider(world, payment):
    (charge,) = world.charges(payment)
    return charge["amount_captured"], charge["amount_refunded"]


def audit(world, merchant_id=None):
    """The findings, and a summary for each merchant."""
    findings = []
    auditing = audit_database(
        world.service.database,
        merchant_id,
        world.loop.now(),
        lambda merchant_id, finding: findings.append(finding),
    )
    return findings, world.run(auditing)


def forgetting(column, word):
    """SQL that takes from the journal the `entries` or `events` of each commit with this word."""
    return f"""UPDATE journal SET {column} = NULL WHERE {column} LIKE '%"{word}"%'"""
