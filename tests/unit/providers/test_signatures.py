import pytest

from payonce.errors import Problem
from payonce.providers.signatures import sign, verify

NOW = 1_700_000_000_000
# printf '1700000000.{}' | openssl dgst -sha256 -hmac secret
DIGEST = "b8569b78799ff9e3cbff0fc2d63a33a2b57f3282abd07c37ae5e8e7d79a5f163"
HEADER = f"t=1700000000,v1={DIGEST}"


def code_for(header, secrets=("secret",), now=NOW):
    try:
        verify(b"{}", header, secrets, now)
    except Problem as problem:
        return problem.code.removeprefix("signature_")
    return "valid"


def test_a_signature_is_the_hmac_of_the_time_and_the_body():
    assert sign(b"{}", ["secret"], NOW) == HEADER


@pytest.mark.parametrize(
    ("header", "code"),
    [
        (HEADER, "valid"),
        (f"v1=00, v0=ab, {HEADER}", "valid"),
        (None, "missing"),
        ("", "missing"),
        ("t=1700000000", "malformed"),
        (f"v1={DIGEST}", "malformed"),
        (f"t=1,{HEADER}", "malformed"),
        (f"t=1700000000,v0={DIGEST}", "malformed"),
        (f"t=\u0661,v1={DIGEST}", "malformed"),
        (f"t={'9' * 20},v1={DIGEST}", "malformed"),
        (f"t=1700000001,v1={DIGEST}", "mismatch"),
        (HEADER[:-1], "mismatch"),
        ("t=1700000000,v1=é", "mismatch"),
    ],
)
def test_each_header(header, code):
    assert code_for(header) == code


@pytest.mark.parametrize(("seconds", "code"), [(300, "valid"), (301, "stale")])
def test_the_tolerance_is_the_same_both_ways(seconds, code):
    assert {code_for(HEADER, now=NOW + way * seconds * 1000) for way in (1, -1)} == {code}


def test_either_side_may_be_first_to_rotate():
    assert code_for(sign(b"{}", ["new", "secret"], NOW)) == "valid"
    assert code_for(HEADER, secrets=["new", "secret"]) == "valid"
    assert code_for(HEADER, secrets=[]) == "mismatch"
