from hashlib import blake2s


def derived_id(prefix: str, *parts: object) -> str:
    """An id that depends on `parts` alone, so that deciding twice names the same object."""
    digest = blake2s("\0".join(map(str, parts)).encode(), digest_size=13)
    return f"{prefix}_{digest.hexdigest()}"
