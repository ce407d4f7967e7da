"""The ways to pay that a link offers: the form of each provider account that can take it."""

from dataclasses import dataclass

from payonce.errors import Problem, invalid_request
from payonce.kernel.merchants import Merchant
from payonce.payments.methods import vault_of
from payonce.providers.vault import BrowserForm, Collects, Purchase
from payonce_model.collecting import owners
from payonce_model.collecting.records import PaymentLink
from payonce_model.core.calls import OperationKind
from payonce_model.core.draft import Draft
from payonce_model.core.money import Money


@dataclass(frozen=True, slots=True)
class Offer:
    merchant: Merchant
    form: BrowserForm

    @property
    def id(self) -> str:
        """Stands for the account in the page, where its name does not belong."""
        return self.merchant.policy.install.digest("offer", self.merchant.account_name)[:12]

    def accepts(self, token: str) -> bool:
        return _collector(self.merchant).is_browser_token(token)


def form_for(merchant: Merchant, link: PaymentLink) -> BrowserForm:
    money = Money(link.amount, link.currency) if link.amount and link.currency else None
    purchase = Purchase(money, link.currency, link.capture, link.save_method)
    return _collector(merchant).browser_form(purchase)


def _collector(merchant: Merchant) -> Collects:
    if not isinstance(merchant.provider, Collects):
        raise invalid_request(f"{merchant.provider_name} has no form for a payment page.")
    return merchant.provider


def offers_for(draft: Draft, preferred: Merchant, link: PaymentLink) -> list[Offer]:
    """The best first. If no account can take the link, raises the preferred one's reason."""
    price, offers, problems = owners.price_of(draft, link), [], []
    for merchant in sorted(preferred.accounts.values(), key=lambda each: each is not preferred):
        try:
            offers.append(_offer(merchant, link, price))
        except Problem as problem:
            problems.append(problem)
    if not offers:
        raise problems[0]
    failed = link.failed_accounts
    tried = {each.form.label for each in offers if each.merchant.account_name in failed[-1:]}

    def rank(offer: Offer) -> tuple[bool, int, bool]:
        """A customer whose card met an outage is asked for it again before anything else."""
        name = offer.merchant.account_name
        is_down = name in draft.down or offer.merchant.gate.is_barred
        return is_down, failed.index(name) if name in failed else -1, offer.form.label not in tried

    return sorted(offers, key=rank)


def _offer(merchant: Merchant, link: PaymentLink, price: Money | None) -> Offer:
    if price is None and link.currency:
        limits = merchant.policy.limits_of(link.currency)
        price = Money(limits.round_up(limits.minimum_charge), link.currency)
    if merchant.limits and price:
        merchant.limits.check_amount(OperationKind.CHARGE, price)
    if link.save_method:
        vault_of(merchant)
    return Offer(merchant, form_for(merchant, link))


def choices_among(offers: list[Offer]) -> list[Offer]:
    """The best of each label. A customer cannot choose between two forms for the same card."""
    best: dict[str, Offer] = {}
    for offer in offers:
        best.setdefault(offer.form.label, offer)
    return list(best.values())
