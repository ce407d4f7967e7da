"""The whole service on a virtual clock, with the Adyen double behind real sockets."""

from tests.support.provider_world import ProviderWorld

RETURN_URL = "https://shop.example/back"


class AdyenWorld(ProviderWorld):
    webhook_path = "/webhooks/provider"

    def __init__(self, database_url, adyen, **environ):
        self.adyen = adyen
        super().__init__(database_url, adyen, **environ)

    def pay(self, amount=1000, payment_method=None, **fields):
        method = payment_method or self.adyen.drop_in()
        return super().pay(amount, payment_method=method, **fields)

    def paid(self, amount=1000, **fields):
        payment = self.pay(amount, **fields)
        self.deliver()
        return self.reload(payment)

    def send_webhook(self, body, **headers):
        return self.post(self.webhook_path, body, key=None, api_key=None, headers=headers)

    def deliver(self, items=None, **headers):
        """Sends these items, or all that are new and all that they lead to. Gives the outcomes."""
        outcomes = []
        while batch := self.adyen.new_items() if items is None else items:
            for item in batch:
                response = self.send_webhook(self.adyen.signed(item), **headers)
                outcomes.append(response.raise_for_status().json()["outcome"])
            if items:
                break
        return outcomes
