import gzip

import pytest

from tests.support.export_files import ACTIVITY, camt

FILES = [
    (b"%PDF-1.7\n%\xe2\xe3", "a PDF", "from your bank"),
    (b"\x89PNG\r\n\x1a\n", "a picture", "from your payment provider"),
    (b"\xff\xd8\xff\xe0\x00\x10JFIF", "a picture", "from your bank"),
    (b"", "empty", "Download"),
    (b"\xef\xbb\xbf\r\n", "empty", "Download"),
    (ACTIVITY.encode("utf-16"), "UTF-16", "CSV UTF-8"),
    (ACTIVITY.encode("utf-16-le"), "UTF-16", "CSV UTF-8"),
    (camt().encode("utf-16"), "UTF-16", "as it was downloaded"),
    ("OFXHEADER:100\nDATA:OFXSGML\n\n<OFX>", "OFX", "camt.053"),
    ('<?xml version="1.0"?>\n<?OFX OFXHEADER="200"?><OFX></OFX>', "OFX", "camt.053"),
    ("!Type:Bank\nD1/15/27", "QIF", "camt.053"),
    ("<!DOCTYPE html><html>", "a web page", "Download"),
    (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "old Excel", "XLSX"),
    (gzip.compress(b"x", mtime=0), "packed", "Unpack"),
    ("<Document><CstmrCdtTrfInitn/></Document>", "a payment order", "camt.053"),
    (
        "Psp Reference,Record Type,Main Amount,Payable (SC)",
        "payment accounting",
        "Settlement details",
    ),
    ("Date,Gross Sales,Total Collected,Net Total", "Square", "layout"),
    ("Date,Amount,Currency,Status,Type\n", "no header that payonce knows", "layout"),
    (ACTIVITY.replace("Net,", "Left,"), "PayPal's activity download needs", "column Net"),
]


@pytest.mark.parametrize(("content", "what", "instead"), FILES, ids=[each[1] for each in FILES])
def test_a_refusal_says_what_the_file_is_and_what_to_fetch(refused, content, what, instead):
    said = refused(content)
    assert what in said
    assert instead in said
    assert "stripe_" not in said
