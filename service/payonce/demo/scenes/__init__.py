"""A scene is a function from a Shop to its Findings. They share one server, and run in order."""

from collections.abc import Callable

import aiohttp

from payonce.demo.findings import Findings, Line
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


def play(scene: Callable[[Shop], Findings], shop: Shop) -> Findings:
    """A scene that cannot finish is a wrong result, and the others still run."""
    try:
        return scene(shop)
    except (aiohttp.ClientError, TimeoutError, LookupError) as error:
        line = Line(f"{type(error).__name__}: {error}", ("stopped",), ("finished",))
        return Findings(scene.__module__, ("Error", "The scene"), [line])
