"""Which tables have their blocks summarized, and by what labels. `db/blocks.py` says why."""

import re

from payonce.db import schema
from payonce.db.blocks import Summarized, labels_for, summarize_block
from payonce.db.port import Database

# Some other text may look like the start of an event, and a label too many does no harm.
_EVENT_TYPE = re.compile(r'\["([a-z_]+\.[a-z_]+)",')


def _of_events(events: str | None) -> list[str]:
    return [label for each in _EVENT_TYPE.findall(events or "") for label in labels_for(type=each)]


def _of_posting(source: str, destination: str, currency: str, account: str | None) -> list[str]:
    """One of a pool has no provider account, and is in no list that asks for a label."""
    ours = labels_for(account=source, currency=currency, provider_account=account)
    return [*ours, *labels_for(account=destination)] if account else []


SUMMARIZED = (
    Summarized(schema.journal, ("events",), _of_events),
    Summarized(
        schema.postings, ("source", "destination", "currency", "provider_account"), _of_posting
    ),
    *map(Summarized, (schema.payments, schema.records)),
    Summarized(schema.deliveries, rows=512),
    *(Summarized(each, rows=256) for each in (schema.refunds, schema.disputes, schema.cases)),
    *(Summarized(each, rows=32) for each in (schema.payouts, schema.reconciliation_runs)),
)


async def summarize(database: Database, merchant_id: str) -> bool:
    """A block of each table that has a full one. Returns whether there may be more."""
    return any([await summarize_block(database, each, merchant_id) for each in SUMMARIZED])
