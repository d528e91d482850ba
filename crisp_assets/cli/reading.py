"""Commands that read the warehouse."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from crisp_assets.cli.base import (
    OPEN_PROBLEMS,
    crisp,
    home,
    known_source,
    output_options,
    programme_option,
    source_option,
)
from crisp_assets.errors import UsageError, users_sql

warehouse_at_option = click.option(
    "--warehouse-at", metavar="MARK|TIME", help="As the warehouse held it then. Default: now."
)


def as_of_options[F: Callable[..., Any]](command: F) -> F:
    valid = click.option("--valid-at", metavar="TIME", help="What was true then. Default: every period.")
    system = click.option("--system-at", metavar="TIME", help="As the source believed it then. Default: the latest.")
    return valid(system(warehouse_at_option(command)))


@crisp.command()
@click.argument("name", required=False)
@click.option("--sql", help="A query over span.*, the marts and silver.*, in place of NAME.")
@click.option("--where", help="A SQL condition on the rows.")
@as_of_options
@output_options
@programme_option
def query(
    name: str | None,
    sql: str | None,
    where: str | None,
    valid_at: str | None,
    system_at: str | None,
    warehouse_at: str | None,
    form: str | None,
    output: Path | None,
) -> None:
    """Print an entity or a mart, at any moment on the three time axes."""
    from crisp_assets.cli.output import show
    from crisp_assets.publish.query import as_it_was, asked, resolve_as_of
    from crisp_assets.warehouse.database import read_warehouse

    with users_sql(), read_warehouse(home()) as latest:
        warehouse = as_it_was(latest, resolve_as_of(latest, valid_at, system_at, warehouse_at))
        show(warehouse.engine, asked(warehouse, name, sql, where), form, output)


@crisp.command()
@click.argument("entity")
@click.argument("key", nargs=-1, required=True)
@source_option
@warehouse_at_option
@output_options
@programme_option
def history(
    entity: str,
    key: tuple[str, ...],
    source: str | None,
    warehouse_at: str | None,
    form: str | None,
    output: Path | None,
) -> None:
    """Print every version of a fact. KEY is its key's values, or the first of them."""
    from crisp_assets.audit.history import history
    from crisp_assets.cli.output import show
    from crisp_assets.publish.query import as_it_was, resolve_as_of
    from crisp_assets.warehouse.database import read_warehouse

    with read_warehouse(home()) as latest:
        as_of = resolve_as_of(latest, None, None, warehouse_at)
        warehouse = as_it_was(latest, as_of)
        rows = history(warehouse, entity, key, known_source(source, warehouse.programme.sources), as_of.warehouse_at)
        show(warehouse.engine, rows, form, output, ("assertion_id", "supersedes_assertion_id", "load_id", "release_id"))


@crisp.command()
@source_option
@click.option("--rule", "rules", multiple=True, metavar="RULE_ID", help="Only the holds of this rule.")
@click.option("--where", help="A SQL condition on the listing, such as \"file LIKE '%2025-01%'\".")
@click.option("--all", "closed", is_flag=True, help="Also closed holds, and rows that fail a check without being held.")
@output_options
@programme_option
def held(
    source: str | None, rules: tuple[str, ...], where: str | None, closed: bool, form: str | None, output: Path | None
) -> None:
    """Print the held rows: the rule, the values compared, and the row as it came.

    As csv or xlsx the row is under its own headers, ready to go back to the sender.
    """
    from crisp_assets.audit.listings import held
    from crisp_assets.cli.output import chosen_format, show
    from crisp_assets.publish.query import filtered
    from crisp_assets.warehouse.database import read_warehouse

    with users_sql(), read_warehouse(home()) as warehouse:
        flat = chosen_format(form, output) in ("csv", "xlsx")
        rows = held(warehouse, known_source(source, warehouse.programme.sources), rules, closed, flat)
        brief = ("feed", "table", "held_at", *(() if closed else ("state", "waived_by")))
        show(warehouse.engine, t"FROM ({rows}) {filtered(where)}", form, output, brief)


@crisp.command()
@source_option
@output_options
@programme_option
def extracts(source: str | None, form: str | None, output: Path | None) -> None:
    """Print the ledger of files: what arrived, and what became of it."""
    from crisp_assets.audit.listings import extracts
    from crisp_assets.cli.output import show
    from crisp_assets.warehouse.database import read_warehouse

    with read_warehouse(home()) as warehouse:
        rows = extracts(warehouse, known_source(source, warehouse.programme.sources))
        show(warehouse.engine, rows, form, output, ("source_system", "arrived_at", "sha256"))


@crisp.command()
@output_options
@programme_option
def status(form: str | None, output: Path | None) -> None:
    """Print each source's freshness, holds and unmapped values, and any drift of the rules."""
    from crisp_assets.audit.status import overview
    from crisp_assets.cli.output import chosen_format, show
    from crisp_assets.operations.alerts import undelivered
    from crisp_assets.warehouse.database import read_warehouse

    with read_warehouse(home()) as warehouse:
        rows, problems = overview(warehouse)
        problems += undelivered(home())
        show(warehouse.engine, rows, form, output)
    for problem in problems:
        click.echo(problem, err=chosen_format(form, output) != "table")
    click.get_current_context().exit(OPEN_PROBLEMS if problems else 0)


@crisp.command()
@source_option
@output_options
@programme_option
def reconcile(source: str | None, form: str | None, output: Path | None) -> None:
    """Tie each source's landed amounts to Conform, and name what is held, unmapped, unsigned or unconverted.

    Exit status 3 says that some money is left out of the marts.
    """
    from crisp_assets.cli.output import show
    from crisp_assets.publish.reconciliation import LEFT_OUT, reconciliation
    from crisp_assets.warehouse.database import read_warehouse

    with read_warehouse(home()) as warehouse:
        sources = warehouse.programme.sources
        lines = reconciliation(warehouse, [source] if known_source(source, sources) and source else sources)
        show(warehouse.engine, lines, form, output)
        incomplete = warehouse.engine.count(t"({lines}) WHERE line IN ({LEFT_OUT})")
    click.get_current_context().exit(OPEN_PROBLEMS if incomplete else 0)


@crisp.command()
@click.option("--output", type=click.Path(dir_okay=False, path_type=Path), default="report.html", show_default=True)
@click.option(
    "--since", metavar="MARK|TIME", help="Where the waterfalls start. Default: the last mark before the as-of."
)
@as_of_options
@programme_option
def report(
    output: Path, since: str | None, valid_at: str | None, system_at: str | None, warehouse_at: str | None
) -> None:
    """Write the marts' charts and each source's data quality as one HTML page."""
    from crisp_assets.publish.query import resolve_as_of
    from crisp_assets.report.content import read_report
    from crisp_assets.report.page import write_report
    from crisp_assets.warehouse.database import read_warehouse

    if output.suffix.lower() not in ("", ".html", ".htm"):
        raise UsageError(f"The report is an HTML page, so name it {output.stem}.html. `crisp query` has other formats.")
    with read_warehouse(home()) as latest:
        content = read_report(latest, resolve_as_of(latest, valid_at, system_at, warehouse_at), since)
    write_report(content, output)
    click.echo(f"Wrote {output}.")
