"""Somebody at the console of a World: a cookie jar, and forms sent as a browser sends them."""

import html
import re
from types import SimpleNamespace

import httpx

from payonce.server import create_app


def console_routes():
    return [
        SimpleNamespace(
            method=method,
            path=route.path_format.removeprefix("/console"),
            needs_session=not route.path.startswith(("/console/sign-in", "/console/static/")),
        )
        for route in create_app(None).routes
        if route.path.startswith("/console")
        for method in route.methods & {"GET", "POST"}
    ]


def text_of(response):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", response.text)).split())


def fields_of(response, action):
    """The hidden fields of the form whose action ends this way, or None if it is not offered."""
    form = re.search(rf'<form[^>]*action="[^"]*{action}"[^>]*>(.*?)</form>', response.text, re.S)
    hidden = r'<input type="hidden" name="(\w+)" value="([^"]*)"'
    return form and {name: html.unescape(value) for name, value in re.findall(hidden, form[1])}


def form_in(response):
    """The address of an action's form, and what a browser would send if nothing were typed."""
    found = re.search(
        r'<main.*?<form[^>]*action="/console([^"]*)">(.*?)</form>', response.text, re.S
    )
    fields = {}
    for tag in re.findall(r"<input[^>]*>", found[2]):
        if not re.search('type="(radio|checkbox)"', tag) or " checked" in tag:
            name, value = (re.search(rf'{each}="([^"]*)"', tag) for each in ("name", "value"))
            fields[html.unescape(name[1])] = html.unescape(value[1]) if value else ""
    chosen = r'<select name="(\w+)"(?:(?!</select>).)*?<option value="([^"]*)" selected'
    for pattern in (chosen, r'<textarea name="(\w+)"[^>]*>(.*?)</textarea>'):
        fields |= {name: html.unescape(text) for name, text in re.findall(pattern, found[2], re.S)}
    return found[1], fields


def is_review(response):
    return 'name="agreed"' in response.text


class Person:
    def __init__(self, world, role="admin", merchant="default", base_url="http://test"):
        self.world = world
        self.key = world.new_key(merchant, role)
        self.client = httpx.AsyncClient(transport=self, base_url=base_url, follow_redirects=True)

    async def handle_async_request(self, request):
        # Whichever app the world is running now, so that a session can outlive one.
        return await self.world.client._transport.handle_async_request(request)

    def sign_in(self, **fields):
        form = fields_of(self.get("/sign-in"), "/sign-in")
        return self.post("/sign-in", form | {"key": self.key} | fields)

    def get(self, path="", **query):
        return self.world.run(self.client.get(f"/console{path}", params=query or None))

    def read(self, path="", **query):
        return text_of(self.get(path, **query).raise_for_status())

    def begin(self, path, fields, **options):
        sending = self.client.post(f"/console{path}", data=fields, **options)
        return self.world.loop.create_task(sending)

    def post(self, path, fields, **options):
        return self.world.run(self.begin(path, fields, **options))

    def token(self):
        return fields_of(self.get("/cases"), "/sign-out")

    def open(self, page, verb):
        """Follows the page's offer of an action. Without one, it goes to the action's address."""
        offer = re.search(rf'href="/console([^"?]*/{verb}(\?[^"]*)?)"', self.get(page).text)
        return self.get(html.unescape(offer[1]) if offer else f"{page}/{verb}")

    def send(self, shown, **typed):
        """Sends the form in the middle of a page that is being shown."""
        path, fields = form_in(shown)
        return self.post(path, fields | typed)

    def review(self, page, verb, **typed):
        shown = self.open(page, verb)
        return shown if is_review(shown) else self.send(shown, **typed)

    def do(self, page, verb, **typed):
        """Fills in an action's form, and confirms it if it gets that far."""
        shown = self.review(page, verb, **typed)
        return self.send(shown) if is_review(shown) else shown

    def act(self, payment, verb, **typed):
        return text_of(self.do(f"/payments/{payment['id']}", verb, **typed))


def signed_in(world, role="admin", merchant="default"):
    person = Person(world, role, merchant)
    assert person.sign_in().url.path == "/console"
    return person


def bounced_refund(world, **fields):
    """A payment whose refund came back, and the case that this opened."""
    payment = world.pay(**fields)
    refund = world.post("/refunds", {"payment_id": payment["id"], "amount": 400}).json()
    world.post(f"/sandbox/refunds/{refund['provider_refund_id']}/return").raise_for_status()
    world.advance(2)
    (case,) = world.items("/cases", payment_id=payment["id"])
    return SimpleNamespace(payment=payment, refund=refund, case=case)
