"""The features whose records the kernel stores."""

from payonce.billing.kinds import BILLING
from payonce.kernel.kinds import Kinds
from payonce.orders.kinds import ORDERS
from payonce.payments.kinds import PAYMENTS
from payonce.settlement.kinds import SETTLEMENT

KINDS = Kinds([PAYMENTS, SETTLEMENT, ORDERS, BILLING])
