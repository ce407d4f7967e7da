"""A period, from a form's two `datetime-local` fields. Their labels say that they are UTC."""

from datetime import UTC, datetime

from payonce.errors import invalid_request


def read_period(start: object, end: object) -> tuple[datetime | None, datetime | None]:
    first, last = _time(start), _time(end)
    if first and last and first >= last:
        raise invalid_request("The period must end after it begins.")
    return first, last


def _time(text: object) -> datetime | None:
    if not text:
        return None
    try:
        return datetime.strptime(str(text), "%Y-%m-%dT%H:%M").replace(tzinfo=UTC)
    except ValueError:
        raise invalid_request("Give each time like 2027-01-15T00:00, in UTC.") from None
