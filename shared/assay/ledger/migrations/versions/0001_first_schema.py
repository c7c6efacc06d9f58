"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
MOMENT = sa.DateTime(timezone=True)


def upgrade() -> None:
    op.create_table(
        "assay_attempts",
        sa.Column("id", ID, primary_key=True),
        sa.Column("table_name", sa.Text, nullable=False),
        sa.Column("gate", sa.Text, nullable=False),
        sa.Column("subject", sa.Text, nullable=False),
        sa.Column("outcome", sa.Text, nullable=False),
        sa.Column("partition", sa.Text, nullable=False),
        sa.Column("at", MOMENT, nullable=False),
        sa.Column("version", sa.Text),
        sa.Column("rules_hash", sa.Text),
        sa.Column("run_id", sa.Text),
        sa.Column("message", sa.Text),
        sa.Column("row_count", sa.BigInteger),
        sa.Column("quarantined", sa.BigInteger),
        sa.Column("prunable_from", MOMENT),
        sqlite_autoincrement=True,
    )
    op.create_index("assay_attempts_by_run", "assay_attempts", ["run_id", "table_name"])
    op.create_index("assay_attempts_to_prune", "assay_attempts", ["prunable_from"])
    op.create_table(
        "assay_verdicts",
        sa.Column("attempt_id", ID, primary_key=True),
        sa.Column("rule", sa.Text, primary_key=True),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("blocking", sa.Boolean, nullable=False),
        sa.Column("checked_rows", sa.BigInteger),
        sa.Column("failing_rows", sa.BigInteger),
        sa.Column("unknown_rows", sa.BigInteger),
        sa.Column("value", sa.Text),
        sa.Column("sample", sa.Text),
        sa.Column("message", sa.Text),
        sa.Column("query", sa.Text),
        sa.Column("expected_low", sa.Double),
        sa.Column("expected_high", sa.Double),
        sa.Column("changed_at", MOMENT),
    )
    op.create_table(
        "assay_overrides",
        sa.Column("id", ID, primary_key=True),
        sa.Column("attempt_id", ID, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("table_name", sa.Text, nullable=False),
        sa.Column("gate", sa.Text, nullable=False),
        sa.Column("partition", sa.Text, nullable=False),
        sa.Column("rule", sa.Text, nullable=False),
        sa.Column("who", sa.Text, nullable=False),
        sa.Column("reason", sa.Text, nullable=False),
        sa.Column("version", sa.Text),
        sa.Column("at", MOMENT, nullable=False),
    )
    op.create_index("assay_overrides_by_attempt", "assay_overrides", ["attempt_id"])
    op.create_index("assay_overrides_by_table", "assay_overrides", ["table_name", "id"])
    op.create_table(
        "assay_gates",
        sa.Column("table_name", sa.Text, primary_key=True),
        sa.Column("gate", sa.Text, primary_key=True),
        sa.Column("owner", sa.Text),
        sa.Column("schedule", sa.Text),
        sa.Column("timezone", sa.Text),
        sa.Column("attempted_at", MOMENT),
        sa.Column("decided_at", MOMENT),
        sa.Column("due_at", MOMENT),
        sa.Column("rules", sa.Text),
    )
    op.create_table(
        "assay_states",
        sa.Column("table_name", sa.Text, primary_key=True),
        sa.Column("gate", sa.Text, primary_key=True),
        sa.Column("checks_only", sa.Boolean, primary_key=True),
        sa.Column("partition", sa.Text, primary_key=True),
        sa.Column("attempt_id", ID, nullable=False),
        sa.Column("subject", sa.Text, nullable=False),
        sa.Column("outcome", sa.Text, nullable=False),
        sa.Column("at", MOMENT, nullable=False),
        sa.Column("version", sa.Text),
        sa.Column("row_count", sa.BigInteger),
        sa.Column("quarantined", sa.BigInteger),
        sa.Column("flagged", sa.Text, nullable=False),
        sa.Column("overridden", sa.Boolean, nullable=False),
        sa.Column("admitted_at", MOMENT),
    )
    op.create_table(
        "assay_rules",
        sa.Column("table_name", sa.Text, primary_key=True),
        sa.Column("gate", sa.Text, primary_key=True),
        sa.Column("checks_only", sa.Boolean, primary_key=True),
        sa.Column("rule", sa.Text, primary_key=True),
        sa.Column("attempt_id", ID, nullable=False),
    )
    op.create_index("assay_rules_by_attempt", "assay_rules", ["attempt_id"])
    op.create_table(
        "assay_points",
        sa.Column("table_name", sa.Text, primary_key=True),
        sa.Column("gate", sa.Text, primary_key=True),
        sa.Column("rule", sa.Text, primary_key=True),
        sa.Column("slot", sa.Text, primary_key=True),
        sa.Column("position", sa.Text, nullable=False),
        sa.Column("partition", sa.Text, nullable=False),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("attempt_id", ID, nullable=False),
        sa.Column("at", MOMENT, nullable=False),
        sa.Column("version", sa.Text),
        sa.Column("value", sa.Text),
        sa.Column("checked_rows", sa.BigInteger),
        sa.Column("failing_rows", sa.BigInteger),
        sa.Column("expected_low", sa.Double),
        sa.Column("expected_high", sa.Double),
        sa.Column("admitted", sa.Boolean, nullable=False),
        sa.Column("accepted", sa.Boolean, nullable=False),
    )
    op.create_index("assay_points_by_attempt", "assay_points", ["attempt_id"])
    op.create_index("assay_points_in_order", "assay_points", ["table_name", "gate", "rule", "position", "attempt_id"])
    op.create_table(
        "assay_handovers",
        sa.Column("table_name", sa.Text, primary_key=True),
        sa.Column("partition", sa.Text, primary_key=True),
        sa.Column("version", sa.Text, nullable=False),
        sa.Column("since", MOMENT, nullable=False),
    )
    op.create_table(
        "assay_incidents",
        sa.Column("id", ID, primary_key=True),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("table_name", sa.Text, nullable=False),
        sa.Column("gate", sa.Text, nullable=False),
        sa.Column("severity", sa.Text, nullable=False),
        sa.Column("worst", sa.Text, nullable=False),
        sa.Column("subject", sa.Text),
        sa.Column("rule", sa.Text),
        sa.Column("partition", sa.Text),
        sa.Column("message", sa.Text),
        sa.Column("owner", sa.Text),
        sa.Column("run_id", sa.Text),
        sa.Column("resolution", sa.Text),
        sa.Column("acknowledged_by", sa.Text),
        sa.Column("blocked", sa.Boolean, nullable=False),
        sa.Column("of_delivery", sa.Boolean, nullable=False),
        sa.Column("occurrences", sa.BigInteger, nullable=False),
        sa.Column("checked_rows", sa.BigInteger),
        sa.Column("failing_rows", sa.BigInteger),
        sa.Column("alerted_rows", sa.BigInteger),
        sa.Column("attempt_id", ID),
        sa.Column("opened_at", MOMENT, nullable=False),
        sa.Column("last_seen_at", MOMENT, nullable=False),
        sa.Column("resolved_at", MOMENT),
        sa.Column("acknowledged_at", MOMENT),
        sa.Column("snoozed_until", MOMENT),
        sqlite_autoincrement=True,
    )
    op.create_index("assay_incidents_by_attempt", "assay_incidents", ["attempt_id"])
    op.create_index(
        "assay_incidents_open",
        "assay_incidents",
        ["table_name", "gate"],
        sqlite_where=sa.text("resolved_at IS NULL"),
        postgresql_where=sa.text("resolved_at IS NULL"),
    )
    op.create_index(
        "assay_incidents_resolved",
        "assay_incidents",
        ["resolved_at"],
        sqlite_where=sa.text("resolved_at IS NOT NULL"),
        postgresql_where=sa.text("resolved_at IS NOT NULL"),
    )
    op.create_table(
        "assay_alerts",
        sa.Column("id", ID, primary_key=True),
        sa.Column("event", sa.Text, nullable=False),
        sa.Column("table_name", sa.Text, nullable=False),
        sa.Column("gate", sa.Text, nullable=False),
        sa.Column("severity", sa.Text, nullable=False),
        sa.Column("kind", sa.Text),
        sa.Column("subject", sa.Text),
        sa.Column("rule", sa.Text),
        sa.Column("partition", sa.Text),
        sa.Column("message", sa.Text),
        sa.Column("note", sa.Text),
        sa.Column("owner", sa.Text),
        sa.Column("run_id", sa.Text),
        sa.Column("incident_id", ID),
        sa.Column("blocked", sa.Boolean, nullable=False),
        sa.Column("checked_rows", sa.BigInteger),
        sa.Column("failing_rows", sa.BigInteger),
        sa.Column("at", MOMENT, nullable=False),
        sa.Column("sent_to", sa.Text, nullable=False),
        sa.Column("failures", sa.Integer, nullable=False),
        sa.Column("finished_at", MOMENT),
        sqlite_autoincrement=True,
    )
    op.create_index("assay_alerts_by_finish", "assay_alerts", ["finished_at", "id"])
    op.create_table(
        "assay_leases",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("holder", sa.Text, nullable=False),
        sa.Column("until", MOMENT, nullable=False),
    )
