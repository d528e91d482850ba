"""The command that upgrades a warehouse."""

import click

from crisp_assets.cli.base import crisp, home, programme_option


@crisp.command()
@click.option("--reason", help="Why, for the record.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
@click.option("--allow-holds", is_flag=True, help="Hold accepted rows that this version cannot read.")
@programme_option
def upgrade(reason: str | None, yes: bool, allow_holds: bool) -> None:
    """Bring a warehouse that an earlier crisp wrote up to this version, as a release of rules_data.

    Facts that this version reads or derives otherwise are restated at a new warehouse time, so earlier answers stand.
    """
    from crisp_assets.governance.plan_report import as_text
    from crisp_assets.governance.upgrading import upgrade_warehouse

    approved = done = None
    if not yes and (approved := upgrade_warehouse(home(), keep=False, allow_holds=allow_holds)):
        click.echo(as_text(approved))
        click.confirm("Upgrade?", abort=True)
    if yes or approved:
        done = upgrade_warehouse(home(), True, allow_holds, approved.content_hash if approved else None, reason)
    if done and done != approved:
        click.echo(as_text(done))
    click.echo(f"Upgraded. Release {done.release_id} is in force." if done else "The warehouse is up to date.")
