"""Set pieces, each a few of the machine's own rules. A run has one small reservation already."""

from tests.stateful.budgets.rulings import FLAWS, LIMIT, SKU


def _settle(machine, used, vias="A", sku=SKU):
    machine.settle(vias, 0, used, sku, None)


def filled(machine):
    for size in ("one_too_many", "all_that_fits", "small", "small"):
        machine.reserve("A", size, SKU, None)


def settled_twice(machine):
    machine.upload("A", 2021, None, None)
    machine.reserve("B", "small", SKU, None)
    _settle(machine, 2, "AB")
    _settle(machine, 0)
    _settle(machine, 2, sku="unheard-of")


def settled_after_expiry(machine):
    machine.jump("expiry", "A", None)
    _settle(machine, 2)


def overrun_before_midnight(machine):
    _settle(machine, LIMIT + 5)
    machine.jump("midnight", "", None)
    machine.reserve("A", "small", SKU, None)


def bad_catalogs(machine):
    machine.upload("A", 2022, None, None)
    for flaw in (*FLAWS, None):
        machine.upload("B", 2022, flaw, None)
    machine.upload("B", 2021, None, None)
    machine.remove_the_key("B")
    machine.upload("B", 2022, None, None)


def closed(machine):
    for via in "AB":
        machine.close(via)
        machine.reserve(via, "small", SKU, None)
    _settle(machine, 2)


SCENES = {
    scene.__name__: scene
    for scene in (
        filled,
        settled_twice,
        settled_after_expiry,
        overrun_before_midnight,
        bad_catalogs,
        closed,
    )
}
