from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import click

from payonce.cli.common import json_option
from payonce.codec import to_text
from payonce.errors import CannotRun
from payonce_spec.explore.search import Report, scope, search
from payonce_spec.invariants.stages import PAYMENT_MOVES
from payonce_spec.proofs import runner
from payonce_spec.proofs.runner import ProofResult

NO_PROVER = "The proofs were not run: they need CrossHair. Install payonce[proofs] to get it."


@click.command()
@click.option(
    "--faults",
    type=click.IntRange(min=0),
    metavar="N",
    help="Allow N faults in every scenario, in place of its own 1 or 2. "
    "Each one more takes ten to twenty times the time and memory.",
)
@json_option
def verify(faults: int | None, as_json: bool) -> None:
    """Search the model's states and check its proofs. Exits 1 if either finds a fault."""
    can_prove = runner.is_available()
    # CrossHair runs in a process of its own, so this thread only waits for it.
    with ThreadPoolExecutor(max_workers=1) as beside:
        proving = beside.submit(_prove) if can_prove else None
        reports = _search(faults)
        proofs = proving.result() if proving else []
    totals = {
        "states": sum(report.states for report in reports),
        "transitions": sum(report.transitions for report in reports),
        "violations": sum(report.violation is not None for report in reports),
        "proofs": len(proofs),
        "proofs_confirmed": sum(proof.confirmed for proof in proofs),
    }
    if as_json:
        click.echo(to_text({**totals, "searches": reports, "proof_results": proofs}))
    else:
        blocks = [_searches_as_text(reports), _coverage_as_text(reports), _proofs_as_text(proofs)]
        click.echo("\n\n".join(filter(None, [*blocks, _totals_as_text(totals)])))
    if totals["violations"] or totals["proofs_confirmed"] < totals["proofs"]:
        if not can_prove:
            click.echo(NO_PROVER, err=True)
        raise SystemExit(1)
    if not can_prove:
        raise CannotRun(NO_PROVER)


def _search(faults: int | None) -> list[Report]:
    reports = []
    for scenario, traits in scope(faults):
        reports.append(report := search(scenario, traits))
        click.echo(f"searched {scenario.name}, {traits}: {report.states:,} states", err=True)
    return reports


def _prove() -> list[ProofResult]:
    proofs = []
    for proof in runner.run_proofs():
        proofs.append(proof)
        click.echo(f"{'proved' if proof.confirmed else 'NOT PROVED'} {proof.name}", err=True)
    return proofs


def _searches_as_text(reports: Sequence[Report]) -> str:
    row = "{:<17}{:<10}{:>7}{:>8}{:>12}{:>13}  {}".format
    lines = [row("Scenario", "Provider", "Workers", "Faults", "States", "Transitions", "Result")]
    for report in reports:
        bounds = (report.bounds.workers, report.bounds.faults)
        counts = (f"{report.states:,}", f"{report.transitions:,}")
        result = "VIOLATED" if report.violation else "holds"
        lines.append(row(report.scenario, report.traits, *bounds, *counts, result))
    lines += [f"\n{r.scenario}, {r.traits}: {r.violation}" for r in reports if r.violation]
    return "\n".join(lines)


def _coverage_as_text(reports: Sequence[Report]) -> str:
    edges = {
        (lifecycle, source, dest)
        for lifecycle, moves in PAYMENT_MOVES.items()
        for source, dests in moves.items()
        for dest in dests
    }
    missed = sorted(edges.difference(*(report.edges for report in reports)))
    premises = sorted({name for report in reports for name in report.premises})
    return "\n".join(
        [
            f"Lifecycle edges taken: {len(edges) - len(missed)} of {len(edges)}",
            *(f"  not taken: {lifecycle} {source} -> {dest}" for lifecycle, source, dest in missed),
            f"Invariants whose premise was met: {len(premises)}",
            *(f"  {name}" for name in premises),
        ]
    )


def _proofs_as_text(proofs: Sequence[ProofResult]) -> str:
    return "\n".join(
        f"Proved: {proof.statement}"
        if proof.confirmed
        else f"NOT PROVED: {proof.statement}\n  {proof.name}: {proof.detail}"
        for proof in proofs
    )


def _totals_as_text(totals: dict[str, int]) -> str:
    searched = "States: {states:,}. Violations: {violations}."
    proved = " Proofs confirmed: {proofs_confirmed} of {proofs}." if totals["proofs"] else ""
    return (searched + proved).format_map(totals)
