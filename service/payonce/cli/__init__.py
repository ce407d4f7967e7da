"""The `payonce` command. It exits 0 if all is well, 1 if it found something wrong, 2 if it could
not run."""

import ast
import gc
from importlib import import_module
from importlib.resources import files
from typing import Any

import click

from payonce.errors import CannotRun

# Each is a function in the module of the same name. Only the one that is run is imported, so that
# `keys create` does not wait for the web framework.
COMMANDS = (
    "audit",
    "backup",
    "catalog",
    "close",
    "demo",
    "erase",
    "export",
    "import",
    "inspect",
    "keys",
    "move",
    "provider",
    "reconcile",
    "recovery",
    "report",
    "sandbox",
    "serve",
    "verify",
)
# For a command whose name is a keyword.
MODULES = {"import": "importing"}


def _docstring_of(command: str) -> str | None:
    """Read from the source, because importing every command takes over a second."""
    command = MODULES.get(command, command)
    module = ast.parse(files(__name__).joinpath(f"{command}.py").read_bytes())
    functions = {node.name: node for node in module.body if isinstance(node, ast.FunctionDef)}
    return ast.get_docstring(functions[command])


class _Failure(click.ClickException):
    exit_code = 2


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        name = MODULES.get(cmd_name, cmd_name)
        # What is imported lives as long as the process, so looking for garbage in it is wasted.
        gc.disable()
        command: click.Command = getattr(import_module(f"payonce.cli.{name}"), name)
        gc.freeze()
        gc.enable()
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        outlines = [click.Command(name, help=_docstring_of(name)) for name in COMMANDS]
        click.Group(commands=outlines).format_commands(ctx, formatter)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except CannotRun as error:
            raise _Failure(str(error)) from error


@click.group(cls=_Commands)
@click.version_option(package_name="payonce")
def main() -> None:
    """A payment service that charges once, never moves backwards, and keeps books that close."""
