"""A customer at a payment link, with a browser that runs no JavaScript."""

import html
import re

from payonce.collecting.offers import Offer
from tests.support.shopping import made

PAYS, DECLINES, CHALLENGES, PENDS = (
    f"pm_sandbox_{name}" for name in ("normal", "decline", "challenge", "pending")
)


def new_link(world, amount=2500, **fields):
    body = {"amount": amount, "currency": "USD", "customer_id": "ada", **fields}
    return link_for(world, **body)


def link_for(world, **body):
    return made(world.post("/payment-links", body))


def link_now(world, link, *names):
    current = made(world.get(f"/payment-links/{link['id']}"), 200)
    values = tuple(current[name] for name in names)
    return values if len(values) > 1 else values[0]


def methods_of(world, customer_id="ada", **query):
    return world.items("/payment-methods", customer_id=customer_id, **query)


def remove(world, method_id):
    return made(world.run(world.begin("DELETE", f"/payment-methods/{method_id}")), 200)


def way_at(world, account):
    """What that account's form has in its hidden field."""
    return Offer(world.run(world.service.merchants.get("default")).at(account), None).id


class Tab:
    """It sends the form that it last loaded, however old that is."""

    def __init__(self, world, link, **headers):
        self._world, self._headers, self.url = world, headers, link["url"]
        self.next_attempt = self.open_attempt = 0
        self.way = None
        self.load()

    def load(self, query=""):
        loading = self._world.client.get(
            self.url + query, headers=self._headers, follow_redirects=True
        )
        return self.show(self._world.run(loading))

    def show(self, response):
        self.response = response
        if found := re.search(r'name="attempt" value="(\d+)"', response.text):
            is_challenge = 'value="abandon"' in response.text
            setattr(self, "open_attempt" if is_challenge else "next_attempt", int(found[1]))
        if found := re.search(r'name="way" value="(\w+)"', response.text):
            self.way = found[1]
        return self

    @property
    def choices(self):
        """The ways to pay by their labels, in the page's order."""
        found = re.findall(r'<a href="[^"]*\?way=(\w+)"[^>]*>([^<]+)</a>', self.response.text)
        return {label: way for way, label in found}

    def choose(self, label):
        return self.load(f"?way={self.choices[label]}")

    @property
    def text(self):
        body = self.response.text.partition("<body>")[2]
        return re.sub(r"[ \n]+", " ", html.unescape(re.sub(r"<[^>]+>", " ", body)))

    def says(self, words):
        return words in self.text

    def begin(self, step, token=None):
        attempt = self.next_attempt if step == "pay" else self.open_attempt
        form = {"attempt": attempt, "step": step, "token": token}
        form |= {"way": self.way} if self.way and step == "pay" else {}
        sending = self._world.client.post(self.url, data=form, follow_redirects=True)
        return self._world.loop.create_task(sending)

    def press(self, step, token=None):
        return self.show(self._world.run(self.begin(step, token)))

    def pay(self, token=PAYS):
        return self.press("pay", token)
