"""Runs localstripe on a listening socket that it inherits, with its state in the working folder.

Its own command would listen on every interface. It speaks an old API, and `shim` is all that we
change about that.
"""

import pickle
import socket
import sys
from pathlib import Path

from aiohttp import web
from localstripe import resources, server


def shim():
    intent = resources.PaymentIntent
    create, list_refunds = intent._api_create, resources.Refund._api_list_all
    read_form = server.get_post_data

    def create_without_newer_parameters(automatic_payment_methods=None, **params):
        return create(**params)

    async def without_metadata_on_capture(request, **options):
        form = await read_form(request, **options)
        if form and request.path.endswith("/capture"):
            form.pop("metadata", None)
        return form

    def amount_received(self):
        return self.amount if self.status == "succeeded" else 0

    async def no_disputes(request):
        return web.json_response({"object": "list", "data": [], "has_more": False})

    def list_refunds_of_any_age(url, created=None, **params):
        return list_refunds(url, **params)

    intent._api_create = create_without_newer_parameters
    resources.Refund._api_list_all = list_refunds_of_any_age
    server.get_post_data = without_metadata_on_capture
    intent.amount_received = property(amount_received)
    server.app.router.add_get("/v1/disputes", no_disputes)


if __name__ == "__main__":
    resources.Store.dump_to_disk = lambda store: Path("state").write_bytes(pickle.dumps(store))
    shim()
    web.run_app(server.app, sock=socket.socket(fileno=int(sys.argv[1])), print=None)
