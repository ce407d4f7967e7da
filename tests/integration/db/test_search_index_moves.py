"""The search index goes wherever its database does."""

import asyncio

import pytest
from sqlalchemy import make_url

from payonce.db import moving, schema
from payonce.db.backup import back_up
from payonce.db.migrate import migrate
from payonce.db.opening import open_database
from payonce.db.paging import Window
from payonce.payments.queries import list_payments


@pytest.mark.sqlite
def test_a_backup_that_is_moved_to_postgres_finds_the_same(world, postgres, tmp_path):
    wanted = world.pay(1250, description="Théière")
    world.pay(1250)
    copy, url = tmp_path / "copy.db", make_url(postgres.new_database())
    back_up({world.service.database.path: copy}, world.loop.now())

    async def search_after_the_move():
        await moving.move_to_postgres(moving.Source(copy, schema.metadata, migrate), [], url)
        database = await open_database(url, migrate)
        try:
            return await list_payments(database, "default", Window(), q="THÉIÈRE", amount=1250)
        finally:
            await database.close()

    assert [each.id for each in asyncio.run(search_after_the_move()).data] == [wanted["id"]]
