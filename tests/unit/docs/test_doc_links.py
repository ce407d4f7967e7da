"""The manual's links resolve, and it names what the code has."""

import re
from pathlib import Path

import click
import pytest

from payonce.cli import main
from payonce.settings import MerchantSettings, _Deployment
from payonce_model.core.cases import CaseKind
from payonce_model.core.refusals import RefusalCode
from tests.support.openapi import OPERATIONS

ROOT = Path(__file__).parents[3]
README, DOCS = ROOT / "README.md", ROOT / "docs"
PAGES = sorted(DOCS.glob("*.md"))


def text_of(path):
    return path.read_text(encoding="utf-8")


def prose_of(page):
    return re.sub(r"^```.*?^```", "", text_of(page), flags=re.DOTALL | re.MULTILINE)


def relative_links(page):
    targets = re.findall(r"\]\(([^)]+)\)", re.sub(r"`[^`]*`", "", prose_of(page)))
    return [target for target in targets if not re.match(r"[a-z]+:", target)]


def anchors_of(page):
    """As GitHub makes them: lower case, no punctuation, and a hyphen for each space."""
    headings = re.findall(r"^#+ (.+)", prose_of(page), flags=re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors_of(target))


def unnamed(names, *pages):
    """Those that begin no code span in these pages."""
    text = "\n".join(map(prose_of, pages))
    return sorted(name for name in names if not re.search(rf"`{re.escape(name)}(?![\w-])", text))


def commands_under(command, name):
    if not isinstance(command, click.Group):
        yield name, command
        return
    context = click.Context(command)
    for child in command.list_commands(context):
        yield from commands_under(command.get_command(context, child), f"{name} {child}")


@pytest.mark.parametrize("page", [README, *PAGES], ids=lambda page: page.name)
def test_every_relative_link_resolves(page):
    assert [link for link in relative_links(page) if not resolves(page, link)] == []


def test_a_broken_link_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# The provider's `API`\n```sh\n# comment\n```\n"
        "[a](#the-providers-api) [b](page.md) [`c`](gone.md) [d](page.md#comment)",
        encoding="utf-8",
    )

    broken = [link for link in relative_links(page) if not resolves(page, link)]

    assert broken == ["gone.md", "page.md#comment"]


def test_the_readme_lists_every_page():
    table = text_of(README).partition("\n## Docs\n")[2]

    assert [page.name for page in PAGES if f"(docs/{page.name})" not in table] == []


def test_every_error_code_is_named():
    source = "\n".join(map(text_of, (ROOT / "service").rglob("*.py")))
    raised = set(re.findall(r'(?:Problem|__init__)\(\s*[45]\d\d,\s*"(\w+)"', source))

    assert {"not_found", "malformed_settlement"} <= raised
    assert unnamed({*raised, *RefusalCode}, DOCS / "api.md", DOCS / "budgets.md") == []


def test_every_family_of_routes_is_named():
    paths = [path for _, path in OPERATIONS]
    spans = " ".join(re.findall(r"`[^`]+`", prose_of(DOCS / "api.md")))

    named = set(re.findall(r"[` ]/([\w.-]+)", spans))

    assert {path.split("/")[1] for path in paths} - named == set()


def test_every_kind_of_case_is_named():
    assert unnamed(CaseKind, DOCS / "cases.md") == []


def test_every_setting_is_named():
    fields = _Deployment.__struct_encode_fields__ + MerchantSettings.__struct_encode_fields__

    assert unnamed([f"PAYONCE_{field.upper()}" for field in fields], DOCS / "settings.md") == []


def test_every_command_is_named_with_its_options():
    page = text_of(DOCS / "commands.md")

    for name, command in commands_under(main, "payonce"):
        usage = " ".join(re.findall(rf"`{name}\b[^`]*`", page))
        options = {flag for each in command.params for flag in each.opts if flag.startswith("--")}
        assert usage, name
        # The page gives --merchant once, for all the commands that take it.
        assert options - {"--merchant"} <= set(re.findall(r"--[\w-]+", usage)), name
