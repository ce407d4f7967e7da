"""The sandbox keeps separate books for each of a merchant's sandbox accounts.

It knows each *holder* of books by one name, which is also the end of the holder's webhook path.
"""

from payonce_model.core.policy import DEFAULT_ACCOUNT


def holder_of(merchant_id: str, account: str) -> str:
    return merchant_id if account == DEFAULT_ACCOUNT else f"{merchant_id}/{account}"


def account_of(holder: str) -> tuple[str, str]:
    merchant_id, _, account = holder.partition("/")
    return merchant_id, account or DEFAULT_ACCOUNT


def id_label(holder: str) -> str:
    """Ends the ids of its objects, so that two accounts' charges for one payment differ."""
    _, _, account = holder.partition("/")
    return account and f".{account.replace('_', '.')}"


def account_in(object_id: str) -> str:
    _, _, label = object_id.partition(".")
    return label.replace(".", "_") or DEFAULT_ACCOUNT
