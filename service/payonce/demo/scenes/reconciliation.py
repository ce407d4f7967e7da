from payonce.demo.findings import Findings, Line
from payonce.demo.shop import Shop


def play(shop: Shop) -> Findings:
    payment = shop.payment(6000)
    charge_id = payment["provider_charge_id"]
    settlement = shop.client.get("/sandbox/settlement.csv").raise_for_status().text
    untouched = len(settlement.splitlines()) - 2  # all but the header and the row to be changed
    settlement = settlement.replace(f"{payment['id']},6000,", f"{payment['id']},5900,")
    settlement += "ch_orphan,,4200,USD,captured\n"

    reply = shop.client.post(
        "/reconciliation", content=settlement, headers={"Content-Type": "text/csv"}
    )
    run = reply.raise_for_status().json()
    matched = run["summary"]["matched"]
    kinds = {exception["charge_id"]: exception["kind"] for exception in run["exceptions"]}

    def found(charge_id: str) -> tuple[str, int]:
        kind = kinds.get(charge_id, "nothing")
        return kind, run["summary"].get(kind, 0)

    lines = [
        Line("Charges as the provider made them", ("matched", matched), ("matched", untouched)),
        Line("USD 59.00 for a payment of 60.00", found(charge_id), ("amount_mismatch", 1)),
        Line("A charge that we never asked for", found("ch_orphan"), ("unknown_to_us", 1)),
        Line("Exceptions in all", ("", len(run["exceptions"])), ("", 2)),
    ]
    title = "The day's settlement file, with two errors planted in it"
    return Findings(title, ("In the file", "Reported as", "Rows"), lines)
