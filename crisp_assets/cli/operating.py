"""Commands that look after a programme."""

from pathlib import Path

import click

from crisp_assets.cli.base import crisp, home, programme_option
from crisp_assets.errors import UsageError


@crisp.command()
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@programme_option
def backup(folder: Path) -> None:
    """Copy the rules, the settings and the warehouse to DIR, between two loads. The copy is a programme."""
    from crisp_assets.operations.backup import backup
    from crisp_assets.programme.operations import OperationsFile

    size = backup(home(), folder.expanduser().resolve())
    click.echo(
        f"Copied the programme to {folder} ({size / 1e6:,.1f} MB). landing/ is not in it: its rows are archived."
    )
    spark = OperationsFile.read(home().root).spark()
    if spark and not (home().root / spark.location).resolve().is_relative_to(home().warehouse):
        click.echo(f"Nor are the Delta tables, in {spark.location}. Copy them after this, never before.")


@crisp.command()
@programme_option
def migrate() -> None:
    """Move the history from DuckDB to the engine that operations.yaml names, as it is."""
    from crisp_assets.operations.migration import migrate

    moved = migrate(home())
    for name, rows in moved.items():
        click.echo(f"{name}: {rows:,} row{'s' * (rows != 1)}")
    click.echo("The history is in Delta, and loads now run on Spark.")


@crisp.group()
def alerts() -> None:
    """Try the alert destinations of operations.yaml."""


@alerts.command()
@programme_option
def test() -> None:
    """Send a test message to each destination, and then any alerts that are waiting.

    Exit status 1 says that a test message failed, or that an alert is still waiting.
    """
    from crisp_assets.operations.alerts import record, ui_url, undelivered
    from crisp_assets.operations.board import Message
    from crisp_assets.operations.destinations import Undelivered, send
    from crisp_assets.programme.operations import read_operations

    operations = read_operations(home().root)
    if not operations.alerts:
        raise UsageError(f"{home().root / 'operations.yaml'} has no destinations. List them under `alerts`.")
    body, footer = "Alerts from this programme reach you.", f"Their links lead to {ui_url(home(), operations)}"
    failed = False
    for name, url in operations.alerts.items():
        try:
            send(url, Message(f"[{home().root.name}] a test", body, "info", footer))
            click.echo(f"{name}: sent")
        except Undelivered as error:
            click.echo(f"{name}: not sent: {error}")
            failed = True
    record(home(), {}, None, click.echo)
    click.get_current_context().exit(1 if failed or undelivered(home()) else 0)
