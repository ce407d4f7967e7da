"""`payonce --help` lists every command without importing any."""

import subprocess
import sys

import click
from click.testing import CliRunner

from payonce.cli import COMMANDS, main


def test_help_imports_no_command():
    program = (
        "import sys; from payonce.cli import main; main(['--help'], standalone_mode=False);"
        "print([name for name in sys.modules if name.startswith('payonce.cli.')])"
    )

    assert subprocess.check_output([sys.executable, "-c", program], text=True).endswith("\n[]\n")


def test_help_says_what_the_commands_themselves_say():
    loaded = click.Group(commands=[main.get_command(None, name) for name in COMMANDS])
    quick, slow = (CliRunner().invoke(group, ["--help"]).stdout for group in (main, loaded))

    assert quick.partition("Commands:")[2] == slow.partition("Commands:")[2] != ""
