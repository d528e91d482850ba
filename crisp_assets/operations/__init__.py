"""Running a programme: open problems and alerts, decisions, backups. Nothing here knows Dagster."""
