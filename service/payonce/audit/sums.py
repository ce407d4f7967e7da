"""The ledger's stored sums are those of its postings."""

from collections.abc import AsyncIterator

from payonce.kernel.audit import Finding, Scope
from payonce.payments.daily_sums import summed_again


async def check(scope: Scope) -> AsyncIterator[Finding]:
    async for block, found, expected in summed_again(scope.snapshot, scope.merchant_id):
        if found != expected:
            about = f"the sums of the postings up to pst_{block}"
            sides = (sorted(map(str, rows)) for rows in (found - expected, expected - found))
            yield Finding("sums_match", scope.merchant_id, about, *sides)
