"""The features whose records the kernel stores."""

from payonce.billing.kinds import BILLING
from payonce.books.locks import BOOKS
from payonce.clock import Clock, random_ids, system_clock
from payonce.collecting.kinds import COLLECTING
from payonce.db.port import Database
from payonce.erasure.kinds import ERASURE
from payonce.indexing import indexed
from payonce.kernel.execute import Kernel
from payonce.kernel.kinds import Kinds
from payonce.orders.kinds import ORDERS
from payonce.payments.kinds import PAYMENTS
from payonce.recovery.kinds import RECOVERY
from payonce.settings import Settings
from payonce.settlement.kinds import SETTLEMENT

KINDS = Kinds([PAYMENTS, SETTLEMENT, ORDERS, BILLING, COLLECTING, RECOVERY, BOOKS, ERASURE])
KINDS.stores |= indexed(KINDS.stores)


def new_kernel(database: Database, settings: Settings, clock: Clock = system_clock) -> Kernel:
    of_merchants = settings.time_zone_of, settings.shares_account
    return Kernel(database, clock, random_ids(clock), KINDS, *of_merchants)
