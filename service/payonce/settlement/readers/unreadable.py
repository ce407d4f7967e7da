"""Files that people often have and payonce does not read: what each is, and what to fetch."""

import re
from datetime import tzinfo
from typing import NoReturn

from payonce.settlement.readers.files import Malformed
from payonce.settlement.readers.table import Layout, NoHeader, Table

_FROM_BANK = "the statement as camt.053, MT940, BAI2 or CSV from your bank"
FETCH = f"Download {_FROM_BANK}, or the report as CSV from your payment provider"

# A bank often packs these beside the statement that they show.
FOR_THE_EYE = {
    rb"\s*%PDF-": f"this is a PDF, which is made for people to read. {FETCH}",
    (
        rb"(?s)\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\x00|MM\x00\*|RIFF....WEBP|BM....\x00{4}"
        rb"|....ftyp(?:hei|mif|avif)|(?:<\?xml[^>]*>\s*)?<svg"
    ): f"this is a picture, such as a scan or a screenshot. {FETCH}",
}
_OTHERS = {
    rb"(?s)\s*OFXHEADER|\s*<OFX>|\s*<\?xml[^>]*>\s*<(?:\?OFX|OFX>)": (
        f"this is an OFX or QFX file, made for Quicken and similar programs. Download {_FROM_BANK}"
    ),
    rb"(?i)!(?:type:|account)": f"this is a QIF file, made for Quicken. Download {_FROM_BANK}",
    rb"(?i)\s*<(?:!doctype html|html|table)": (
        f"this is a web page, perhaps a sign-in page saved in place of the download. {FETCH}"
    ),
    rb"\xd0\xcf\x11\xe0": (
        "this is an old Excel file (XLS), or a workbook with a password. "
        "Save it as XLSX without a password, or download the report as CSV"
    ),
    rb"\x1f\x8b|7z\xbc\xaf|Rar!\x1a|BZh[1-9]1AY|\xfd7zXZ": (
        "this is a packed file, and not a ZIP archive. Unpack it, and use the files in it"
    ),
    rb"(?s)\s*<.*<(?:\w+:)?Cstmr(?:CdtTrf|DrctDbt)Initn": (
        f"this is a payment order for a bank, and shows nothing that was booked. "
        f"Download {_FROM_BANK}"
    ),
    rb'\s*(?:\[\s*)?\{\s*"': f"this is JSON, which a program's interface gives. {FETCH}",
}
_UTF_16 = re.compile(rb"\xff\xfe|\xfe\xff|(?:[^\x00]\x00){4}|(?:\x00[^\x00]){4}")


def refuse_by_beginning(start: bytes, is_whole: bool) -> None:
    if is_whole and not start.strip(b" \t\r\n\x00\x1a"):
        raise Malformed(f"the file is empty, as after a download that failed. {FETCH}", 1)
    for pattern, cause in (FOR_THE_EYE | _OTHERS).items():
        if re.match(pattern, start):
            raise Malformed(cause, 1)


def is_utf_16(start: bytes) -> bool:
    return _UTF_16.match(start) is not None


def utf_16() -> NoHeader:
    cause = (
        "the file is saved in UTF-16, which Excel calls Unicode Text. Use the file as it was "
        "downloaded, save it as CSV UTF-8, or give its encoding in a layout"
    )
    return NoHeader(cause, 1)


_DESCRIBE = "Describe its columns in a layout; the manual has one for it"
_INSTEAD = {
    "adyen_accounting": (
        "It lists each change of a payment's status, and no payout. "
        "Download the Settlement details report from Adyen instead"
    ),
    "stripe_summary": "It has totals only. Download the itemized report from Stripe instead",
    "square": _DESCRIBE,
    "braintree": _DESCRIBE,
}
LAYOUTS = (
    Layout(
        "adyen_accounting",
        "Adyen's payment accounting report",
        ("Psp Reference", "Record Type", "Main Amount"),
    ),
    Layout(
        "stripe_summary",
        "one of Stripe's summary reports",
        ("category", "description", "net_amount"),
    ),
    Layout(
        "square", "Square's transactions export", ("Gross Sales", "Total Collected", "Net Total")
    ),
    Layout(
        "braintree",
        "Braintree's fee report",
        ("Presentment Amount", "Settlement Amount", "Total Fee Amount"),
    ),
)


def refuse_table(table: Table, zone: tzinfo | None) -> NoReturn:
    layout = table.header.layout
    kind = NoHeader if _INSTEAD[layout.format] is _DESCRIBE else Malformed
    raise kind(f"this is {layout.title}. {_INSTEAD[layout.format]}", table.header.line)
