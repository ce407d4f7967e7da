"""`payonce` in a process of its own, forked from one that has done nothing but import it.

Imports are most of what a start costs. The child has its own folder, variables, files, locks and
signals. A test of imports, of memory or of worker processes needs a new interpreter instead.
"""

import multiprocessing
import os
import subprocess
from contextlib import chdir
from multiprocessing import forkserver
from pathlib import Path
from unittest.mock import patch

from payonce.cli import main

_CHECKOUT = Path(__file__).parents[2]
_FIRST_ENVIRON = dict(os.environ)


def _run(arguments, folder, environ, stdout, stderr):
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environ)
    for descriptor, path in ((1, stdout), (2, stderr)):
        with open(path, "ab") as file:
            os.dup2(file.fileno(), descriptor)
    main(arguments, prog_name="payonce")


class ForkedPayonce:
    """It has the methods of `subprocess.Popen` that tests use. Its output is added to files."""

    def __init__(self, arguments, folder, environ, stdout, stderr):
        # The fork server outlives this test, so it must not keep the test's folder or variables.
        with chdir(_CHECKOUT), patch.dict(os.environ, _FIRST_ENVIRON, clear=True):
            forkserver.set_forkserver_preload(["tests.support.preloaded"])
            forkserver.ensure_running()
        self.args = [os.fspath(argument) for argument in arguments]
        paths = [Path(path).absolute() for path in (stdout, stderr)]
        for path in paths:
            path.touch()
        self._child = multiprocessing.get_context("forkserver").Process(
            target=_run, args=(self.args, folder, environ, *paths)
        )
        self._child.start()
        self.pid = self._child.pid

    def poll(self):
        return self._child.exitcode

    returncode = property(poll)

    def wait(self, timeout=None):
        self._child.join(timeout)
        if self.returncode is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.returncode

    def send_signal(self, number):
        if self.returncode is None:
            os.kill(self.pid, number)

    def terminate(self):
        self._child.terminate()

    def kill(self):
        self._child.kill()
