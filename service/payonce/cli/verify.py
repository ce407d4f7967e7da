import signal
from collections.abc import Sequence
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from dataclasses import replace

import click

from payonce.cli.common import json_option
from payonce.codec import to_text
from payonce.errors import CannotRun
from payonce_spec.explore.scenarios import SCENARIOS, Scenario
from payonce_spec.explore.search import Report, scope, search
from payonce_spec.invariants.stages import PAYMENT_MOVES
from payonce_spec.proofs import runner
from payonce_spec.proofs.runner import ProofResult

NO_PROVER = "The proofs were not run: they need CrossHair. Install payonce[proofs] to get it."
OUT_OF_MEMORY = "A search was killed, probably for lack of memory. Try fewer --jobs or --faults."


@click.command()
@click.option(
    "--faults",
    type=click.IntRange(min=0),
    metavar="N",
    help="Allow N faults in every scenario, in place of its own number. "
    "Each one more takes five to twenty times the time and memory.",
)
@click.option("--deep", is_flag=True, help="Allow each scenario one more fault.")
@click.option(
    "--scenario",
    "names",
    type=click.Choice([scenario.name for scenario in SCENARIOS]),
    multiple=True,
    metavar="NAME",
    help="Search only this scenario, and leave out the proofs. May be repeated.",
)
@click.option(
    "--jobs",
    type=click.IntRange(min=1),
    metavar="N",
    help="Run N searches at once. The default is one for each processor.",
)
@json_option
def verify(
    faults: int | None, deep: bool, names: tuple[str, ...], jobs: int | None, as_json: bool
) -> None:
    """Search the model's states and check its proofs. Exits 1 if either finds a fault."""
    searches = [each for each in scope(faults, deep=deep) if not names or each[0].name in names]
    lacks_prover = not names and not runner.is_available()
    reports, proofs = _run(searches, jobs, with_proofs=not names and not lacks_prover)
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
        if lacks_prover:
            click.echo(NO_PROVER, err=True)
        raise SystemExit(1)
    if lacks_prover:
        raise CannotRun(NO_PROVER)


def _run(
    searches: Sequence[tuple[Scenario, str]], jobs: int | None, *, with_proofs: bool
) -> tuple[list[Report], list[ProofResult]]:
    # A worker must die on Ctrl-C. Otherwise it would go on to the next search.
    on_interrupt = signal.SIGINT, signal.SIG_DFL
    with ProcessPoolExecutor(jobs, initializer=signal.signal, initargs=on_interrupt) as pool:
        try:
            # The longest start first, so that the workers finish together.
            proving = pool.submit(_prove) if with_proofs else None
            searching = {
                (scenario.name, traits): pool.submit(
                    _search, scenario.name, traits, scenario.faults
                )
                for scenario, traits in sorted(searches, key=lambda each: -each[0].faults)
            }
            reports = [searching[scenario.name, traits].result() for scenario, traits in searches]
            return reports, proving.result() if proving else []
        except BrokenProcessPool:
            raise CannotRun(OUT_OF_MEMORY) from None


def _search(name: str, traits: str, faults: int) -> Report:
    """By name, since a scenario holds functions, which cannot be sent to another process."""
    scenario = next(each for each in SCENARIOS if each.name == name)
    report = search(replace(scenario, faults=faults), traits)
    click.echo(f"searched {name}, {traits}: {report.states:,} states", err=True)
    return report


def _prove() -> list[ProofResult]:
    proofs = []
    for proof in runner.run_proofs():
        proofs.append(proof)
        click.echo(f"{'proved' if proof.confirmed else 'NOT PROVED'} {proof.name}", err=True)
    return proofs


def _searches_as_text(reports: Sequence[Report]) -> str:
    row = "{:<23}{:<22}{:>7}{:>8}{:>12}{:>13}  {}".format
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
