"""A World whose merchant has further provider accounts."""

import json

from tests.support.world import WEBHOOK_SECRET


def config_with(folder, **accounts):
    """Each account is a table of its settings; an empty one is a sandbox."""
    lines = []
    for name, settings in accounts.items():
        given = {"provider": "sandbox", "webhook_secret": WEBHOOK_SECRET, **settings}
        lines += [
            f"[merchants.default.accounts.{name}]",
            *(f"{k} = {json.dumps(v)}" for k, v in given.items()),
        ]
    path = folder / "payonce.toml"
    path.write_text("\n".join(lines) + "\n")
    return path


def way(behaviour, account="backup"):
    return {"provider_account": account, "payment_method": f"pm_sandbox_{behaviour}"}


def route_of(payment):
    return [(each["provider_account"], each["state"]) for each in payment["attempts"]]


def taken(world, payment):
    """What the providers' own books say was captured, and where."""
    charges = (each for each in world.charges(payment) if each["amount_captured"])
    return [(each["provider_account"], each["amount_captured"]) for each in charges]
