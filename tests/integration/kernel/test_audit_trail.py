"""The audit trail says who, what and why, and the database keeps it append-only."""

from contextlib import closing

import apsw
import pytest

from payonce.db.sqlite import connect
from payonce.kernel.api_keys import find_key


def test_the_trail_says_who_did_what_and_why_oldest_first(quiet_world):
    world, finance = quiet_world, quiet_world.new_key(role="finance")
    payment = world.pay(1006)
    world.advance(5)
    world.post(f"/payments/{payment['id']}/refund", api_key=finance)
    trail = world.items(f"/payments/{payment['id']}/events")
    admin_id, finance_id = (
        world.run(find_key(world.service.database, key)).id for key in (world.key, finance)
    )
    moves = [e for e in trail if e["object_id"] == payment["id"] and e["to_state"]]

    assert [(e["actor"], e["from_state"], e["to_state"]) for e in moves] == [
        (admin_id, None, "created"),
        (admin_id, "created", "processing"),
        ("recovery", "processing", "succeeded"),
        (finance_id, "succeeded", "refunded"),
    ]
    assert "10.06 USD" in moves[0]["reason"]
    assert "look-up" in moves[2]["reason"]
    assert all(entry["reason"] for entry in trail)


@pytest.mark.parametrize("table", ["journal", "postings"])
@pytest.mark.sqlite
def test_the_database_refuses_to_rewrite_history(world, table):
    world.pay()
    with closing(connect(world.service.database.path)) as database:
        before = database.execute(f"SELECT * FROM {table}").fetchall()
        for statement in (
            f"UPDATE {table} SET created_at = 0",
            f"DELETE FROM {table}",
            f"REPLACE INTO {table} SELECT * FROM {table}",
            f"INSERT INTO {table} SELECT * FROM {table} WHERE true"
            " ON CONFLICT DO UPDATE SET created_at = 0",
        ):
            with pytest.raises(apsw.ConstraintError, match="append-only"):
                database.execute(statement)
        assert database.execute(f"SELECT * FROM {table}").fetchall() == before
