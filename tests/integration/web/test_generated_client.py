"""A generator accepts the OpenAPI document, and its client can pay."""

import io
import subprocess
import sys
from contextlib import closing
from datetime import datetime
from importlib import import_module

from tests.support.front import Front


def test_openapi_python_client_gives_no_warning_and_its_client_pays(world, tmp_path, monkeypatch):
    (tmp_path / "openapi.json").write_bytes(world.get("/schema/openapi.json").content)
    # Its hooks only format what it has written.
    (tmp_path / "config.yml").write_text("post_hooks: []")
    options = "--path openapi.json --config config.yml --meta none --output-path generated_client"
    command = [sys.executable, "-m", "openapi_python_client", "generate", "--fail-on-warning"]
    done = subprocess.run([*command, *options.split()], cwd=tmp_path, capture_output=True)
    assert (done.returncode, done.stderr.decode()) == (0, "")
    monkeypatch.syspath_prepend(tmp_path)
    models = import_module("generated_client.models")

    def call(operation, **arguments):
        return import_module(f"generated_client.api.{operation}").sync(client=client, **arguments)

    package = import_module("generated_client")
    with (
        closing(Front(world)) as front,
        package.AuthenticatedClient(front.url, world.key) as client,
    ):
        order = models.NewPayment(amount=1000, currency="USD", customer_id="cus_1")
        payment = call("payments.create_payment", body=order, idempotency_key="order-1")
        refusal = call("payments.capture_payment", payment_id=payment.id, idempotency_key="again")
        events = call("events.list_events", from_=payment.created_at).data
        lines = io.BytesIO(call("sandbox.get_sandbox_settlement").encode())
        run = call("reconciliation.reconcile", body=package.types.File(lines))

    assert (payment.state, refusal.code) == ("succeeded", "illegal_transition")
    assert isinstance(payment.created_at, datetime)
    assert {(type(event), event.data.id) for event in events} == {(models.PaymentEvent, payment.id)}
    assert run.summary["matched"] == 1
