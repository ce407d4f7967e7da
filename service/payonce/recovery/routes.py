"""The route that says whether a restore has put a merchant on hold."""

from litestar import get

from payonce.kernel.merchants import load_recovery
from payonce.recovery.kinds import RecoveryView, recovery_view
from payonce.web.controller import ApiController, CallerDep, KernelDep
from payonce.web.guards import support


class RecoveryController(ApiController):
    tags = ("Recovery",)

    @get("/recovery", guards=[support])
    async def get_recovery(self, kernel: KernelDep, caller: CallerDep) -> RecoveryView:
        """Read whether the database was restored, what time it lost, and what to check."""
        return recovery_view(await load_recovery(kernel.database, caller.merchant))
