"""A run whose lines come from a provider's API, and not from files."""

from datetime import datetime
from tempfile import TemporaryFile
from typing import Any

from payonce.clock import to_datetime, to_instant
from payonce.codec import decode, encode
from payonce.errors import Problem, invalid_request
from payonce.kernel.execute import Kernel
from payonce.kernel.merchants import Merchant
from payonce.periods import refuse_backwards
from payonce.providers.port import (
    IncompleteListing,
    ListingForbidden,
    NotListedYet,
    SettlementLine,
    Settling,
    Trailing,
)
from payonce.settlement import history
from payonce.settlement.loading import Listing
from payonce.settlement.look_ups import looking_up
from payonce.settlement.readers.files import Reading, in_blocks
from payonce.settlement.results import Run
from payonce.settlement.run import reconcile
from payonce.settlement.stated_balance import Pull, compare_with_provider


async def _listed_end(provider: Trailing, start: datetime | None, end: datetime | None) -> datetime:
    try:
        listed = to_datetime(await provider.listed_until())
    except (IncompleteListing, ListingForbidden) as error:
        raise Problem(503, "unavailable", f"{error} Nothing was imported.") from error
    if (end or start or listed) > listed:
        raise NotListedYet(listed)
    return end or listed


def pullable(merchant: Merchant, account: str | None = None) -> list[Merchant]:
    """The merchant at the account that is named, or else at each whose API lists its lines."""
    if account is not None:
        return [merchant.at(account)]
    return [each for each in merchant.accounts.values() if isinstance(each.provider, Settling)]


def one_to_pull(merchant: Merchant, account: str | None) -> Merchant:
    if len(found := pullable(merchant, account)) > 1:
        names = ", ".join(each.account_name for each in found)
        raise invalid_request(f"A run is of one account. Give `provider_account`: one of {names}.")
    return found[0] if found else merchant


async def reconcile_with_provider(
    kernel: Kernel,
    merchant: Merchant,
    *,
    start: datetime | None = None,
    end: datetime | None = None,
    **options: Any,
) -> Run:
    """Pulls the account's whole listing from the provider's API, and only then begins the run."""
    merchant_id, account = merchant.id, merchant.account_name
    provider = await merchant.checked_provider()
    options |= {"provider_account": account, "look_up": looking_up(kernel, merchant)}
    if not isinstance(provider, Settling):
        raise invalid_request("This provider's API lists no settlement lines. Use its files.")
    now = to_datetime(kernel.clock())
    if isinstance(provider, Trailing) and (end or now) <= now:
        end = await _listed_end(provider, start, end)
    end = end or now
    # The closing report takes the period as completely listed.
    if end > now:
        raise invalid_request("`to` is in the future, which the provider cannot list yet.")
    refuse_backwards(start, end)
    lines = provider.settlement_lines(to_instant(start) if start else None, to_instant(end))
    with TemporaryFile() as spool:
        number = 0
        try:
            async for line in lines:
                number += 1
                spool.write(encode(line._replace(number=number)) + b"\n")
        except (IncompleteListing, ListingForbidden) as error:
            raise Problem(503, "unavailable", f"{error} Nothing was imported.") from error
        spool.seek(0)
        reading = Reading("provider_api", in_blocks(decode(row, SettlementLine) for row in spool))
        listing = Listing("the provider's listing", reading, is_complete=True)
        run = await reconcile(kernel, merchant_id, [listing], start=start, end=end, **options)
    assert run.id
    mark = await history.mark_of(kernel.database, merchant_id, run.id)
    pull = Pull(account, mark, to_instant(start) if start else 0, to_instant(end))
    await compare_with_provider(kernel, merchant_id, provider, pull)
    return run
