"""Exact amounts: an integer of minor units beside its ISO 4217 currency."""

import re
from dataclasses import dataclass

from iso4217 import Currency

MAX_AMOUNT = 10**12 - 1

# Gold, special drawing rights and the test code have no minor unit, so no amount is exact in them.
EXPONENTS: dict[str, int] = {
    currency.code: currency.exponent for currency in Currency if currency.exponent is not None
}

_DECIMAL = re.compile(r"(-?)([0-9]{1,30})(?:\.([0-9]{1,30}))?")
_EITHER_WAY = re.compile(r"[1-9][0-9]{0,2}([.,])[0-9]{3}")


def currency_code(text: str) -> str:
    # Without the ASCII check, upper() would turn a long s into the S of USD.
    if not text.isascii() or text.upper() not in EXPONENTS:
        raise ValueError(f"{text!r} is not an ISO 4217 currency with a minor unit")
    return text.upper()


def split_units(amount: int, exponent: int) -> tuple[int, int]:
    """The whole units and the remaining minor units in an amount, without its sign."""
    scale: int = 10**exponent
    return abs(amount) // scale, abs(amount) % scale


def doubtful_mark(digits: str) -> str | None:
    """The mark in 1.000 or 1,000, which may stand before decimals or between thousands."""
    match = _EITHER_WAY.fullmatch(digits)
    return match[1] if match else None


def is_ambiguous(digits: str, exponent: int) -> bool:
    # In a currency with three decimals, 1.000 is how every provider writes one unit.
    return doubtful_mark(digits) not in (None, "." if exponent == 3 else None)


@dataclass(frozen=True)
class Money:
    amount: int
    currency: str

    @classmethod
    def from_major(cls, text: str, currency: str, *, is_typed: bool = True) -> "Money":
        """Read "12.50" without rounding: a digit that the currency cannot hold is an error.

        A person may mean a thousand by "1.000". `is_typed` is false if a standard rules that out.
        """
        code = currency_code(currency)
        if is_typed and is_ambiguous(text, EXPONENTS[code]):
            whole, fraction = text[:-4], text[-3:]
            advice = f"write {whole}{fraction} if the mark stands between thousands"
            if fraction[EXPONENTS[code] :].strip("0"):
                advice += f"; {code} has {EXPONENTS[code]} decimals"
            else:
                small = cls.from_major(f"{whole}.{fraction}", code, is_typed=False)
                advice += f", or {small.major} if it stands before decimals"
            raise ValueError(f"{text} {code} is ambiguous: {advice}")
        match = _DECIMAL.fullmatch(text)
        if match is None:
            example = cls(123450, code).major
            raise ValueError(f"{text!r} is not a decimal amount: write it like {example}")
        sign, whole, fraction = match[1], match[2], (match[3] or "").rstrip("0")
        if len(fraction) > EXPONENTS[code]:
            raise ValueError(f"{text} has more decimals than {code}, which has {EXPONENTS[code]}")
        return cls(int(sign + whole + fraction.ljust(EXPONENTS[code], "0")), code)

    @property
    def major(self) -> str:
        exponent = EXPONENTS[self.currency]
        whole, fraction = split_units(self.amount, exponent)
        sign = "-" if self.amount < 0 else ""
        return f"{sign}{whole}.{fraction:0{exponent}}" if exponent else f"{sign}{whole}"

    def __str__(self) -> str:
        # A provider may name a currency that we do not know; saying so must not fail.
        if self.currency not in EXPONENTS:
            return f"{self.amount} minor units of {self.currency}"
        return f"{self.major} {self.currency}"
