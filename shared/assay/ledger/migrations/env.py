"""What Alembic runs: the migrations, inside the transaction that `migrate` holds."""

from alembic import context

from assay.ledger.schema import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
