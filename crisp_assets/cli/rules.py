"""Commands that check and release the rules."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from crisp_assets.cli.base import FORMATS, crisp, home, output_options, programme_option
from crisp_assets.errors import UsageError

_SAME = "These rules are those in force, so there is nothing to release."


@crisp.group()
def rules() -> None:
    """Check, preview and release rules_data."""


@rules.command()
@programme_option
def check() -> None:
    """Validate rules_data and any operations.yaml, and report every problem. It needs no warehouse."""
    from crisp_assets.governance.binding import check_bindings
    from crisp_assets.programme.load import load_programme

    check_bindings(home(), load_programme(home().rules_data))
    click.echo("rules_data is valid.")
    if any(home().root.glob("operations.y*ml")):
        from crisp_assets.defs.factory import valid_operations

        valid_operations(home(), destinations=True)
        click.echo("operations.yaml is valid.")


@rules.command()
@click.option("--format", "form", type=click.Choice([*FORMATS, "markdown"]), help="Default: table.")
@click.option("--output", type=click.Path(dir_okay=False, path_type=Path), help="Write to this file.")
@programme_option
def plan(form: str | None, output: Path | None) -> None:
    """Show what a release of rules_data would do, and change nothing."""
    from crisp_assets.cli.output import chosen_format, show, write_text
    from crisp_assets.governance import plan_report, releasing
    from crisp_assets.warehouse.engine import Engine

    form = form or ("markdown" if output and output.suffix == ".md" else chosen_format(form, output))
    found = releasing.plan(home())
    if form not in ("table", "markdown"):
        show(Engine(), plan_report.as_rows(found), form, output)
        return
    text = plan_report.as_text(found, form == "markdown") if found else f"{_SAME}\n"
    if output:
        write_text(text, output)
    else:
        click.echo(text, nl=False)


def _release_options[F: Callable[..., Any]](command: F) -> F:
    reason = click.option("--reason", help="Why, for the record.")
    yes = click.option("--yes", "-y", is_flag=True, help="Do not ask.")
    holds = click.option("--allow-holds", is_flag=True, help="Hold accepted rows that the new rules cannot use.")
    return reason(yes(holds(programme_option(command))))


@rules.command()
@_release_options
def release(reason: str | None, yes: bool, allow_holds: bool) -> None:
    """Put rules_data in force, and restate the facts that it affects."""
    from crisp_assets.governance.releasing import ensure_release
    from crisp_assets.warehouse.releases import pointed_release

    if pointed_release(home()) is None and not home().database.exists():
        ensure_release(home(), reason or "first release")
        click.echo("Release 1 is in force.")
    else:
        _release(reason or "", None, yes, allow_holds)


@rules.command()
@click.argument("release_id", metavar="[RELEASE]", type=int, required=False)
@_release_options
def rollback(release_id: int | None, reason: str | None, yes: bool, allow_holds: bool) -> None:
    """Make a new release with an earlier one's rules: by default, the one before the present.

    rules_data is left as it is.
    """
    from crisp_assets.warehouse.database import read_warehouse

    if release_id is None:
        with read_warehouse(home()) as warehouse:
            release_id = warehouse.release_id - 1
        if not release_id:
            raise UsageError("Release 1 is in force, and there is none before it.")
    if _release(reason or f"back to release {release_id}", release_id, yes, allow_holds):
        click.echo(f"rules_data is left as it is. The rules now in force are in warehouse/releases/{release_id}.")


def _release(reason: str, restores: int | None, yes: bool, allow_holds: bool) -> bool:
    from crisp_assets.governance import plan_report, releasing

    approved = None
    # The warehouse is not kept waiting for an answer, so the plan is made once to ask and again to release.
    if not yes and (approved := releasing.plan(home(), restores)):
        click.echo(plan_report.as_text(approved))
        click.confirm("Release?", abort=True)
    done = None
    if yes or approved:
        done = releasing.release(home(), reason, restores, allow_holds, approved.content_hash if approved else None)
    if done and done != approved:
        click.echo(plan_report.as_text(done))
    click.echo(f"Release {done.release_id} is in force." if done else _SAME)
    return done is not None


@rules.command()
@output_options
@programme_option
def log(form: str | None, output: Path | None) -> None:
    """Print the releases: who, when, why, and the hash of their content."""
    from crisp_assets.cli.output import show
    from crisp_assets.warehouse.database import read_warehouse

    with read_warehouse(home()) as warehouse:
        show(warehouse.engine, t"FROM crisp_ledger.release ORDER BY release_id", form, output)
