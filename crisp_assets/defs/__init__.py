"""The Dagster definitions, generated from a programme. Nothing else imports Dagster."""
