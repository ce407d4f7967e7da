"""What the fork server imports, so that no process forked from it has to."""

import gc
from importlib import import_module

from payonce.cli import COMMANDS, MODULES

for name in (
    *(f"payonce.cli.{MODULES.get(command, command)}" for command in COMMANDS),
    # payonce imports these only once it needs them.
    "alembic.command",
    "payonce.db.postgres_setup",
    "payonce.db.sqlite_setup",
    "payonce.events.sender",
    "payonce.providers.stripe.adapter",
    "payonce.web.protocol",
    "uvloop",
    "tests.support.forking",
    # multiprocessing imports the main program again in each child.
    "pytest",
):
    import_module(name)

# A collection in a child would otherwise walk all of this, and copy its pages.
gc.freeze()
