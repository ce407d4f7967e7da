"""An amount that cannot be read exactly is refused, with advice on how to write it."""

import pytest

from payonce_model.core.money import Money

THOUSANDS = "if the mark stands between thousands"


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("1,500", f"write 1500 {THOUSANDS}, or 1.50 if it stands before decimals"),
        ("12.505", f"write 12505 {THOUSANDS}; USD has 2 decimals"),
        ("0.505", "has more decimals than USD, which has 2"),
        ("ten", "write it like 1234.50"),
    ],
)
def test_the_error_says_what_to_write(text, error):
    with pytest.raises(ValueError, match=f"{error}$"):
        Money.from_major(text, "USD")
