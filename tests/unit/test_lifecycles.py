"""The model's machines against the spec, which states the same stages and moves by itself."""

import logging
from contextlib import suppress
from dataclasses import replace
from itertools import product
from types import SimpleNamespace

import pytest

from payonce_model.lifecycles import LIFECYCLES
from payonce_model.lifecycles.lifecycle import Edge, IllegalTransition, Lifecycle
from payonce_spec.invariants.stages import BEGINNINGS, MOVES, STAGES, leads_to

# Between them these satisfy every guard. The proofs cover what the guards refuse.
RECORDS = [
    SimpleNamespace(
        amount=2,
        amount_captured=captured,
        amount_refunded=refunded,
        may_move_money=False,
        open_attempt_id=None,
    )
    for captured, refunded in [(0, 0), (2, 0), (2, 1), (2, 2)]
]

each_lifecycle = pytest.mark.parametrize("lifecycle", LIFECYCLES, ids=lambda each: each.name)


@pytest.fixture(autouse=True)
def refusals_are_not_logged(caplog):
    caplog.set_level(logging.ERROR, logger="transitions")


def steps_taken(lifecycle):
    steps = set()
    triggers = {edge.trigger for edge in lifecycle.edges}
    for trigger, state, record in product(triggers, lifecycle.states, RECORDS):
        with suppress(IllegalTransition):
            steps.add((trigger, state, lifecycle.fire(trigger, state, record)))
    return steps


def check_edges(lifecycle):
    taken = steps_taken(lifecycle)
    legal = [(source, dest) for source, dests in MOVES[lifecycle.name].items() for dest in dests]
    # Lists, so that a second trigger for a legal move is a difference too.
    assert sorted((source, dest) for _, source, dest in taken) == sorted(legal)
    # An edge that an earlier one hides is never taken, and would still be drawn.
    assert sorted((e.trigger, e.source, e.dest) for e in lifecycle.edges) == sorted(taken)


def with_edges(lifecycle, edges):
    transitions = [
        {"trigger": e.trigger, "source": e.source, "dest": e.dest, "conditions": e.guard}
        for e in edges
    ]
    return Lifecycle(
        lifecycle.name, stages=lifecycle.stages, entries=lifecycle.entries, transitions=transitions
    )


def additions(edges, states):
    triggers = sorted({edge.trigger for edge in edges} | {"new_trigger"})
    for trigger, source, dest in product(triggers, states, states):
        yield [*edges, Edge(trigger, source, dest, None)]


def removals(edges, states):
    for edge in edges:
        yield [other for other in edges if other is not edge]


def redirections(edges, states):
    for edge, end, state in product(edges, ("source", "dest"), states):
        if getattr(edge, end) is not state:
            yield [replace(edge, **{end: state}) if other is edge else other for other in edges]


def passes_check(lifecycle):
    try:
        check_edges(lifecycle)
    except AssertionError:
        return False
    return True


def test_the_spec_and_the_model_name_the_same_lifecycles():
    names = sorted(lifecycle.name for lifecycle in LIFECYCLES)

    assert names == sorted(STAGES) == sorted(BEGINNINGS) == sorted(MOVES)


@each_lifecycle
def test_states_stages_and_beginnings_agree_with_the_spec(lifecycle):
    every_state = type(lifecycle.entries[0])

    assert sorted(lifecycle.states) == sorted(every_state)
    assert {state: lifecycle.stage(state) for state in every_state} == STAGES[lifecycle.name]
    assert set(lifecycle.entries) == BEGINNINGS[lifecycle.name]


@each_lifecycle
def test_the_machine_makes_exactly_the_legal_moves(lifecycle):
    check_edges(lifecycle)


@each_lifecycle
def test_every_state_can_be_reached(lifecycle):
    for state in lifecycle.states:
        assert any(leads_to(lifecycle.name, entry, state) for entry in lifecycle.entries), state


@each_lifecycle
def test_no_step_lowers_the_stage(lifecycle):
    stages = STAGES[lifecycle.name]

    assert [step for step in steps_taken(lifecycle) if stages[step[2]] < stages[step[1]]] == []


def test_only_these_steps_can_be_taken_twice():
    on_a_cycle = {
        (lifecycle.name, source, dest)
        for lifecycle in LIFECYCLES
        # A call is sent until it is answered, an endpoint is switched, and a hold can recur.
        if lifecycle.name not in ("provider_call", "endpoint", "recovery")
        for _, source, dest in steps_taken(lifecycle)
        if leads_to(lifecycle.name, dest, source)
    }

    assert on_a_cycle == {
        ("payment", "processing", "requires_action"),
        ("payment", "requires_action", "processing"),
        ("case", "open", "resolved"),
        ("case", "resolved", "open"),
        ("subscription", "active", "past_due"),
        ("subscription", "past_due", "active"),
        ("subscription", "active", "paused"),
        ("subscription", "paused", "active"),
    }


@each_lifecycle
@pytest.mark.parametrize("changes", [additions, removals, redirections])
def test_changing_any_one_edge_fails_the_check(lifecycle, changes):
    edges = lifecycle.edges
    mutants = list(changes(edges, lifecycle.states))
    unnoticed = [set(m) ^ set(edges) for m in mutants if passes_check(with_edges(lifecycle, m))]

    assert passes_check(with_edges(lifecycle, edges)), "rebuilding alone must change nothing"
    assert len(mutants) >= len(edges)
    assert unnoticed == []
