"""Dagster's daemon as `crisp ui` starts it."""

from dagster._daemon import controller
from dagster._daemon.cli import main

if __name__ == "__main__":
    # Dagster has no setting for how often it looks for backfills, and its 30 seconds are ten times a small load.
    controller.DEFAULT_DAEMON_INTERVAL_SECONDS = 2
    main()
