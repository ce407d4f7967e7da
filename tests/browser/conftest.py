"""One `payonce demo --stay` and one Chromium, shared by the tests of a module."""

import re
import shutil
import socket
import subprocess
from types import SimpleNamespace

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

from payonce.demo.server import PAYONCE, TIMEOUT_SECONDS, environment
from tests.support.postgres import skip_or_fail
from tests.support.processes import run_payonce

BROWSERS = ("chromium", "chromium-browser", "google-chrome")
PHONE = {"width": 320, "height": 640}
QUIET = (
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
)


# Playwright keeps an event loop running in this thread, which must not outlast these tests.
@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, BROWSERS)), None)
    if path is None:
        skip_or_fail("no Chromium is on PATH")
    expect.set_options(timeout=TIMEOUT_SECONDS * 1000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=QUIET)
        yield browser
        browser.close()


@pytest.fixture(scope="module")
def demo(browser, tmp_path_factory):
    scratch = tmp_path_factory.mktemp("demo")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    command = [*PAYONCE, "demo", "--stay", "--port", port]
    variables = environment({}) | {"TMPDIR": str(scratch)}
    with subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, text=True) as process:
        try:
            printed = ""
            while "Ctrl-C" not in printed:
                line = process.stdout.readline()
                assert line, f"the demo stopped after printing: {printed}"
                printed += line
            url, key = re.search(r"(\S+)/console\s+Key: (\S+)", printed).groups()
            assert url == f"http://127.0.0.1:{port}"
            (folder,) = scratch.glob("payonce-demo-*")
            files = re.findall(r"^  (/.*)$", printed, re.M)
            headers = {"Authorization": f"Bearer {key}"}
            with httpx.Client(base_url=url, headers=headers, trust_env=False, timeout=60) as api:
                found = {
                    "folder": folder,
                    "files": files,
                    "link": re.search(r"\S+/pay/\S+", printed)[0],
                }
                yield SimpleNamespace(url=url, key=key, api=api, **found)
        finally:
            process.terminate()
    assert (process.returncode, folder.exists()) == (0, False)


@pytest.fixture
def sign_in(browser, demo):
    """Signs in by keyboard. A page that breaks the content security policy fails the test."""
    context, complaints = browser.new_context(base_url=demo.url), []
    context.set_default_timeout(TIMEOUT_SECONDS * 1000)
    context.on("console", lambda message: complaints.append((message.type, message.text)))

    def sign_in(*key_options):
        made = key_options and run_payonce(demo.folder, "keys", "create", *key_options)
        context.clear_cookies()
        page = context.new_page()
        page.goto("/console")
        expect(page.get_by_label("API key")).to_be_focused()
        page.keyboard.insert_text(made.stdout.strip() if made else demo.key)
        page.keyboard.press("Enter")
        expect(page.get_by_role("heading", level=1)).to_have_text("Overview")
        return page

    yield sign_in
    context.close()
    # Chromium reports the status of the sign-in page that keeps a form.
    assert [text for kind, text in complaints if kind == "error" and " 401 " not in text] == []


@pytest.fixture
def browsing(browser):
    """A page that breaks its content security policy, or asks another host, fails the test."""
    contexts, complaints = [], []

    def refuse(route):
        complaints.append(route.request.url)
        route.abort()

    def new_context(**options):
        context = browser.new_context(viewport=PHONE, **options)
        context.set_default_timeout(TIMEOUT_SECONDS * 1000)
        context.route(lambda url: not url.startswith("http://127.0.0.1:"), refuse)
        context.on("console", lambda said: said.type == "error" and complaints.append(said.text))
        context.on("weberror", lambda error: complaints.append(error.error))
        contexts.append(context)
        return context

    yield new_context
    for context in contexts:
        context.close()
    assert complaints == []
