"""Parts of requests that several routes share. Unknown fields are refused everywhere."""

from functools import cache
from typing import Annotated, Any
from zoneinfo import available_timezones

from msgspec import Meta, Struct, field

from payonce.clock import to_instant
from payonce.db.paging import Window
from payonce.errors import invalid_request
from payonce.fields import Name, Time
from payonce_model.core.money import currency_code
from payonce_model.core.time import Instant
from payonce_model.payments.records import OWN_REFERENCES


class Strict(Struct, forbid_unknown_fields=True, kw_only=True, omit_defaults=True):
    """Defaults stay out of a key's fingerprint, so that a new field changes no stored one."""


class NoFields(Strict):
    pass


class Paging(Strict):
    limit: Annotated[int, Meta(ge=1, le=100)] = 100
    starting_after: Name | None = None


class Period(Strict):
    start: Time | None = field(default=None, name="from")
    end: Time | None = field(default=None, name="to")


class ListQuery(Paging):
    """`from` is inclusive and `to` is not. A subclass adds the columns to filter by."""

    start: Time | None = field(default=None, name="from")
    end: Time | None = field(default=None, name="to")

    def window(self, *, oldest_first: bool = False) -> Window:
        start, end = instant(self.start), instant(self.end)
        return Window(self.limit, self.starting_after, start, end, oldest_first)

    def filters(self) -> dict[str, Any]:
        own = set(self.__struct_fields__) - set(ListQuery.__struct_fields__)
        return {name: getattr(self, name) for name in sorted(own)}


def check_customer_id(customer_id: str | None) -> None:
    """For what is new. Under a tombstone it would pass for erased, with its personal data."""
    if customer_id and customer_id.startswith(OWN_REFERENCES):
        raise invalid_request(f"`{OWN_REFERENCES}` begins only our own - at `$.customer_id`")


def instant(time: Time | None) -> Instant | None:
    return None if time is None else to_instant(time)


def currency(text: str) -> str:
    try:
        return currency_code(text)
    except ValueError as error:
        raise invalid_request(f"{error} - at `$.currency`") from None


def check_time_zone(name: str) -> None:
    if name not in _zones():
        raise ValueError("`time_zone` is not an IANA name, such as Europe/Paris")


@cache
def _zones() -> set[str]:
    """`localtime` is whatever each machine is set to."""
    return available_timezones() - {"localtime"}
