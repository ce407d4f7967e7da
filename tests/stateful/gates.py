"""The points at which a task stops until Hypothesis lets it go on."""

import asyncio
from contextvars import ContextVar
from dataclasses import dataclass

from payonce.db.port import Unavailable

# The instance whose task is running.
OWNER = ContextVar("owner", default=None)


@dataclass
class Gate:
    kind: str  # read, commit, committed, send, look_up, reply or post
    label: str
    future: asyncio.Future
    task_name: str


class Gates:
    def __init__(self):
        self._gates = []

    @property
    def waiting(self):
        """Newest first, so that the smallest choice carries on with what was begun last."""
        self._gates = [gate for gate in self._gates if not gate.future.done()]
        return self._gates[::-1]

    async def wait(self, kind, label):
        """Returns the fate with which the gate was opened."""
        future = asyncio.get_running_loop().create_future()
        gate = Gate(kind, label, future, asyncio.current_task().get_name())
        self._gates.append(gate)
        return await gate.future


class GatedDatabase:
    """One instance's view of the real database, with a gate before and after each commit."""

    def __init__(self, database, gates, on_commit, *, gates_reads):
        self._database = database
        self._gates = gates
        self._on_commit = on_commit
        self._gates_reads = gates_reads
        # Set before a crashed instance's tasks are cancelled, since that runs their `finally`.
        self.is_cut_off = False

    def __getattr__(self, name):
        return getattr(self._database, name)

    async def get(self, statement, values):
        if self._gates_reads:
            await self._gates.wait("read", asyncio.current_task().get_name())
        return await self._database.get(statement, values)

    async def write(self, writes):
        if self.is_cut_off:
            raise Unavailable("the instance has crashed")
        label = asyncio.current_task().get_name()
        if await self._gates.wait("commit", label) == "database_refuses":
            raise Unavailable("the database is away")
        await self._database.write(writes)
        await self._on_commit(label, writes)
        if await self._gates.wait("committed", label) == "commit_unacknowledged":
            raise Unavailable("the connection was lost during COMMIT")
