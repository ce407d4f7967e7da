"""A request's provenance, as the metadata of its Stripe object, and back."""

from payonce.providers.stripe.objects import TAG_PREFIX, Object
from payonce_model.core.provenance import Cause, Provenance

INSTALL = f"{TAG_PREFIX}install"
ORIGIN = f"{TAG_PREFIX}origin"
# On an intent, from the request that captured it.
CAPTURE = f"{TAG_PREFIX}capture"

MAX_VALUE = 500
_NONE = "-"


def tags_of(provenance: Provenance | None, name: str = ORIGIN) -> dict[str, str]:
    """Words with commas between them, continued under `name_2` and so on if they are long."""
    if provenance is None:
        return {}
    cause = provenance.cause
    digests = provenance.customer, provenance.reference
    fixed = cause and cause.key, cause and cause.request, *digests, provenance.parent_id
    words = provenance.install_id, provenance.site_id, *(w or _NONE for w in fixed)
    text = ",".join((*words, *provenance.terms))
    parts = [text[start : start + MAX_VALUE] for start in range(0, len(text), MAX_VALUE)]
    tags = {_part_name(name, number): part for number, part in enumerate(parts, 1)}
    return {INSTALL: provenance.install_id, **tags} if name == ORIGIN else tags


def provenance_of(item: Object, name: str = ORIGIN) -> Provenance | None:
    text, number = "", 1
    while part := item.tag(_part_name(name, number)):
        text, number = text + part, number + 1
    if len(words := text.split(",")) < 7:
        return None
    key, request, customer, reference, parent_id = (None if w == _NONE else w for w in words[2:7])
    cause = Cause(key, request) if key and request else None
    return Provenance(words[0], words[1], cause, customer, reference, parent_id, tuple(words[7:]))


def _part_name(name: str, number: int) -> str:
    return name if number == 1 else f"{name}_{number}"
