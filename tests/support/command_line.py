"""payonce's commands, run in this process, which is much quicker than starting one."""

from click.testing import CliRunner

from payonce.cli import main


def invoke(database_url, *arguments):
    environ = {"PAYONCE_DATABASE_URL": database_url}
    return CliRunner().invoke(main, arguments, env=environ, catch_exceptions=False)


def succeeds(database_url, *arguments):
    result = invoke(database_url, *arguments)
    assert result.exit_code == 0, result.output
    return result.stdout


def refusal(database_url, *arguments):
    result = invoke(database_url, *arguments)
    assert (result.exit_code, result.stdout) == (2, ""), result.output
    return result.stderr
