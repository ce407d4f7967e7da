"""A scene is a function from a Shop to its Findings. They share one server, and run in order."""

from collections.abc import Callable

from payonce.demo.findings import Findings
from payonce.demo.scenes import behaviours, books, crash, payout, reconciliation, retries, webhooks
from payonce.demo.shop import Shop

SCENES: tuple[Callable[[Shop], Findings], ...] = (
    behaviours.play,
    retries.play,
    webhooks.play,
    crash.play,  # the sandbox sends no webhooks after this one
    reconciliation.play,
    books.play,
    books.close,
    payout.play,
    payout.report,
)
