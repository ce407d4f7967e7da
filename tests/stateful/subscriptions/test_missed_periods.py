"""The subscriptions machine, with a person who resolves the cases of missed periods."""

from hypothesis.stateful import invariant, precondition, rule

from payonce_spec.describing import describe_unpaid_period
from payonce_spec.invariants import check
from tests.stateful.campaign import Campaign
from tests.stateful.payments.machine import instances, pick, picks
from tests.stateful.payments.planted import plant
from tests.stateful.subscriptions.machine import Subscriptions, fates


def with_cases(machine):
    return [each for each in machine.books.renewals if each.state == "unpaid" and each.case_id]


class MissedPeriods(Subscriptions):
    @precondition(with_cases)
    @rule(via=instances, index=picks, fate=fates)
    def resolve_a_case(self, via, index, fate):
        self.books.count("rule", "resolve_a_case")
        path = f"/cases/{pick(with_cases(self), index).case_id}/resolve"
        self._post(via, path, fate, name="finance", note="looked into")

    @invariant()
    def missed_periods_have_open_cases(self):
        self.books.check_now()
        case_ids = {row["id"] for row in self.books.rows("cases") if row["state"] == "open"}
        for renewal in self.books.renewals:
            check(describe_unpaid_period(renewal, case_ids), self._reached["premise"])


CAMPAIGN = Campaign(
    MissedPeriods, {"premise": {"a_debt_has_an_open_case"}}, 8, runs_per_seed=15, most_runs=200
)
FORGOTTEN = plant(
    "resolving_forgets_a_missed_period",
    "a_debt_has_an_open_case",
    ("payonce_model.billing.resolving:resolve", "_open_further_case(draft, owner)", "pass"),
)


def test_a_missed_period_always_has_an_open_case(store):
    assert CAMPAIGN.try_to_reach_everything(store) == {}


def test_a_period_that_is_forgotten_with_its_case_is_caught(store, pytestconfig):
    CAMPAIGN.assert_catches(FORGOTTEN, store, pytestconfig)
