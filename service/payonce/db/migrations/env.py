from alembic import context

from payonce.db.migrations.batches import DamagedRow
from payonce.errors import CannotRun

# The caller holds the transaction, and with it the lock that lets one instance migrate at a time.
context.configure(connection=context.config.attributes["connection"], transactional_ddl=True)
try:
    context.run_migrations()
except DamagedRow as error:
    raise CannotRun(
        f"The database cannot be migrated, because a row is damaged: {error}. Mend it, or restore "
        "a backup. Nothing was changed, so the earlier payonce can still serve and audit it."
    ) from error
