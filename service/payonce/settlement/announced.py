"""Reconciling a settlement report that a provider's webhook has announced.

The inbox keeps the event, with the report's name, until this is done. A run is safe to repeat, so
after a crash or a failure the event is simply due again.
"""

from functools import partial
from io import BytesIO

from sqlalchemy import update

from payonce.db.paging import read_row
from payonce.db.schema import webhook_events as inbox
from payonce.errors import Problem
from payonce.kernel.execute import CommandContext, Kernel
from payonce.kernel.inbox import FIRST_PAUSE, UNREAD_LIFETIME, retry_kept
from payonce.kernel.merchants import Merchant
from payonce.providers.port import IncompleteListing, Reporting
from payonce.settlement.layouts import saved_layouts
from payonce.settlement.loading import open_files
from payonce.settlement.look_ups import looking_up
from payonce.settlement.readers.files import Source
from payonce.settlement.run import reconcile
from payonce_model.core.time import HOUR, MINUTE, Instant
from payonce_model.payments.decide import report_account_fault

# Longer than a download and a run take, so that no other worker begins the same.
CLAIM_SPAN = 15 * MINUTE
# A shorter failure is not worth a person's time.
CASE_AFTER = HOUR


async def carry_on_kept(kernel: Kernel, merchant: Merchant, event_id: str) -> None:
    """Any other kept event is the inbox's own."""
    row = await read_row(kernel.database, inbox, merchant.id, event_id)
    at_account = merchant.at(row["provider_account"]) if row else merchant
    if not (row and row["body"] and isinstance(at_account.provider, Reporting)):
        await retry_kept(kernel, merchant, event_id)
        return
    name, now, set_due = row["body"], kernel.clock(), partial(_set_due, kernel, merchant, event_id)
    await set_due(now + CLAIM_SPAN)
    if at_account.gate.paused(now, is_asked=False):
        return
    try:
        source = Source(name, BytesIO(await at_account.provider.fetch_report(name)))
        layouts = await saved_layouts(kernel, merchant.id)
        files = await open_files([source], kernel.time_zone(merchant.id), layouts)
        account, look_up = at_account.account_name, looking_up(kernel, merchant)
        await reconcile(kernel, merchant.id, files, provider_account=account, look_up=look_up)
    except (IncompleteListing, Problem) as error:
        age = now - row["received_at"]
        if age >= CASE_AFTER:
            cause = error.detail if isinstance(error, Problem) else str(error)
            reason = f"{name} has not been reconciled, and can be uploaded instead ({cause})"
            reporting = partial(report_account_fault, reason=reason)
            await kernel.execute(CommandContext(at_account, "recovery"), reporting)
        await set_due(now + max(age, FIRST_PAUSE) if age < UNREAD_LIFETIME else None)
    else:
        await set_due(None)


async def _set_due(kernel: Kernel, merchant: Merchant, event_id: str, at: Instant | None) -> None:
    ours = inbox.c.merchant_id == merchant.id, inbox.c.id == event_id
    await kernel.database.change(update(inbox).where(*ours).values(due_at=at).returning(inbox.c.id))
