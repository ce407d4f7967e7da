from alembic import context

# The caller holds the transaction, and with it the lock that lets one instance migrate at a time.
context.configure(connection=context.config.attributes["connection"], transactional_ddl=True)
context.run_migrations()
