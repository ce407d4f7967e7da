"""A command imports only what it uses, since importing is most of what a quick one costs."""

import subprocess
import sys

import pytest

from payonce.demo.server import environment

PROGRAM = (
    "import sys; from payonce.cli import main; main(sys.argv[1:], standalone_mode=False);"
    "print(*sys.modules)"
)
LINES = "charge_id,payment_id,amount,currency,status\nch_1,,1000,USD,captured\n"
# Of a server, a migration, another database, a provider and an audit.
UNUSED = {
    *("litestar", "uvicorn", "jinja2", "alembic", "asyncpg", "aiohttp", "httpx", "stripe"),
    "payonce_spec.invariants",
}


@pytest.mark.sqlite
@pytest.mark.parametrize(
    ("line", "also_unused"),
    [
        ("inspect lines.csv", {"sqlalchemy", "structlog", "payonce.settings"}),
        ("keys list", {"payonce.features", "payonce.kernel.execute", "payonce.settlement"}),
        ("recovery status", set()),
    ],
)
def test_a_command_imports_nothing_that_it_does_not_use(world, tmp_path, line, also_unused):
    (tmp_path / "lines.csv").write_text(LINES)
    printed = subprocess.check_output(
        [sys.executable, "-c", PROGRAM, *line.split()],
        env=environment({}) | world.environ,
        text=True,
    )

    imported = set(printed.splitlines()[-1].split())
    assert f"payonce.cli.{line.split()[0]}" in imported
    assert not imported & (UNUSED | also_unused)
