"""The routes that a load balancer and Prometheus call."""

from litestar import get
from litestar.datastructures import State
from msgspec import Struct

from payonce.monitoring.metrics import render_metrics
from payonce.settings import DEFAULT_MERCHANT
from payonce.web.admission import Heavy
from payonce.web.controller import ApiController, CallerDep, KernelDep, Turn
from payonce.web.guards import support


class Health(Struct):
    status: str


class HealthController(ApiController):
    tags = ("Health",)

    @get("/health")
    async def get_health(self, state: State, kernel: KernelDep) -> Health:
        """200 while the database takes a write, and 503 while it is away, locked or full."""
        await state["probe"].check(kernel.database, DEFAULT_MERCHANT)
        return Health("ok")

    @get("/metrics", guards=[support])
    async def get_metrics(
        self, state: State, kernel: KernelDep, caller: CallerDep, turn: Turn
    ) -> str:
        """This merchant's figures, for Prometheus."""
        async with turn(Heavy.TOTALS):
            return await render_metrics(kernel, state["latency"], caller.merchant)
