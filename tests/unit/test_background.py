import asyncio

import pytest
from structlog import wrap_logger
from structlog.testing import LogCapture

from payonce.background import TaskPool
from payonce.db.port import Unavailable
from payonce.errors import Problem


@pytest.mark.parametrize(
    ("error", "level", "event"),
    [
        (Unavailable("it is away"), "warning", "database_unavailable"),
        (Problem(503, "unavailable", "It is catching up."), "warning", "background_work_waits"),
        (Problem(404, "not_found", "It is gone."), "error", "background_work_failed"),
        (KeyError("a fault"), "error", "background_work_failed"),
    ],
)
def test_only_a_fault_in_a_job_is_logged_as_an_error(monkeypatch, error, level, event):
    async def job():
        raise error

    async def run():
        pool = TaskPool(1)
        pool.start("group", "job", job())
        await pool.drain()

    captured = LogCapture()
    monkeypatch.setattr("payonce.background.log", wrap_logger(None, processors=[captured]))
    asyncio.run(run())

    assert [(each["log_level"], each["event"]) for each in captured.entries] == [(level, event)]
