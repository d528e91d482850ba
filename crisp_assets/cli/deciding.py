"""Commands that record a decision and load what follows from it."""

import click

from crisp_assets.cli.base import crisp, home, programme_option
from crisp_assets.errors import UsageError

reason_option = click.option("--reason", help="Why, for the record.")


@crisp.command()
@click.argument("name")
@programme_option
def mark(name: str) -> None:
    """Name the present warehouse time, for --warehouse-at. A mark never moves."""
    from crisp_assets.operations import deciding

    click.echo("\n".join(deciding.mark(home(), name)))


@crisp.command()
@click.argument("subject", metavar="ID")
@reason_option
@programme_option
def accept(subject: str, reason: str | None) -> None:
    """Let in an extract that waits at a guard, or put back a retracted one. ID is from `crisp extracts`."""
    from crisp_assets.operations import deciding

    click.echo("\n".join(deciding.accept(home(), subject, reason)))


@crisp.command()
@click.argument("subject", metavar="ID")
@reason_option
@programme_option
def retract(subject: str, reason: str | None) -> None:
    """Withdraw a wrong extract (E7) or file (F9), as if it had never come. Earlier warehouse times keep it."""
    from crisp_assets.operations import deciding

    click.echo("\n".join(deciding.retract(home(), subject, reason)))


@crisp.command()
@click.argument("hold_ids", metavar="ID...", nargs=-1, required=True, type=int)
@click.option("--load", is_flag=True, help="Load the rows in spite of these holds.")
@click.option("--discard", is_flag=True, help="Leave the rows out.")
@click.option("--undo", is_flag=True, help="Take back the waivers of these holds, and hold their rows again.")
@click.option("--reason", required=True, help="Why, for the record.")
@programme_option
def waive(hold_ids: tuple[int, ...], load: bool, discard: bool, undo: bool, reason: str) -> None:
    """Settle held rows, or undo that. The IDs are from `crisp held`, or for --undo from `crisp held --all`."""
    from crisp_assets.operations import deciding

    if load + discard + undo != 1:
        raise UsageError("Give one of --load, --discard and --undo.")
    action: deciding.WaiverAction = "load" if load else "discard" if discard else "undo"
    click.echo("\n".join(deciding.waive(home(), list(hold_ids), action, reason)))
