"""Commands that say why a value is what it is, why a figure moved, and whether the history is sound."""

from dataclasses import astuple
from itertools import groupby
from pathlib import Path
from typing import Any

import click

from crisp_assets.cli.base import crisp, home, known_source, output_options, programme_option, source_option
from crisp_assets.cli.reading import as_of_options
from crisp_assets.errors import UsageError, users_sql


@crisp.command()
@click.option(
    "--rebuild", is_flag=True, help="Also derive Conform again from the archive and the decisions, and compare."
)
@click.option("--repair", is_flag=True, help="First rebuild lost or damaged archive files from the landed originals.")
@output_options
@programme_option
def verify(rebuild: bool, repair: bool, form: str | None, output: Path | None) -> None:
    """Check the stored history: overlaps, chains, warehouse time, the archive, and each load's digest."""
    from crisp_assets.audit.verify import describe_faults, verify
    from crisp_assets.cli.output import printable, show
    from crisp_assets.warehouse.database import open_warehouse
    from crisp_assets.warehouse.sql import inline_table

    with open_warehouse(home(), any_format=not rebuild) as warehouse:
        if repair:
            from crisp_assets.silver.archive_repair import repair_archive

            for line in repair_archive(warehouse):
                click.echo(printable(line), err=bool(form))
        faults = verify(warehouse, rebuild)
        last = warehouse.engine.rows(t"SELECT load_id, digest FROM crisp_ledger.load ORDER BY load_id DESC LIMIT 1")
        if form or output:
            listed = inline_table(dict.fromkeys(("check", "subject", "problem"), "VARCHAR"), map(astuple, faults))
            show(warehouse.engine, t"FROM {listed}", form, output)
        elif faults:
            click.echo("\n".join(map(printable, describe_faults(faults, not repair))))
        else:
            click.echo("The history is sound." + "".join(f" The digest of load {n} is {digest}." for n, digest in last))
    click.get_current_context().exit(1 if faults else 0)


@crisp.command()
@click.argument("entity")
@click.argument("key", nargs=-1, required=True)
@source_option
@as_of_options
@output_options
@programme_option
def explain(
    entity: str,
    key: tuple[str, ...],
    source: str | None,
    valid_at: str | None,
    system_at: str | None,
    warehouse_at: str | None,
    form: str | None,
    output: Path | None,
) -> None:
    """Show the file, line, rule rows and release behind each value of a fact."""
    from crisp_assets.audit.explain import as_rows, explain
    from crisp_assets.cli.output import printable, show
    from crisp_assets.publish.query import as_it_was, resolve_as_of
    from crisp_assets.warehouse.database import read_warehouse

    with read_warehouse(home()) as latest:
        as_of = resolve_as_of(latest, valid_at, system_at, warehouse_at)
        warehouse = as_it_was(latest, as_of)
        records = explain(warehouse, entity, key, known_source(source, warehouse.programme.sources), as_of)
        if output or form not in (None, "table"):
            show(warehouse.engine, as_rows(records), form, output)
            return
    for _, values in groupby(records, lambda record: record["assertion_id"]):
        click.echo("\n".join(printable(line) for line in _explanation(entity, list(values))) + "\n")
    if not records:
        click.echo(f"No {entity} has that key at that as-of. `crisp history` shows all versions, `crisp held` holds.")


def _explanation(entity: str, values: list[dict[str, Any]]) -> list[str]:
    fact, since = values[0], values[0]["system_from"]
    lines = [
        f"{entity} {fact['key']} of {fact['source_system']}",
        f"  valid     {fact['valid_from'] or 'always'} to {fact['valid_to'] or 'no end'}",
        f"  stated    {fact['stated_at']} by {fact['extract']}",
        *([f"  believed  from {since}, when a patch or a rival row changed"] if since != fact["stated_at"] else []),
        f"  read at   {fact['file']}:{fact['line']}",
        f"  accepted  {fact['warehouse_from']} by load {fact['load_id']}, under release {fact['release_id']}",
        *([f"  split     {fact['split']}"] if fact["split"] else []),
        "",
    ]
    names, widths = (max(len(value[part] or "null") for value in values) for part in ("column", "value"))
    for value in values:
        why = []
        if value.get("expression"):
            why.append(f"from {value['expression']}" + (f" [{value['source_text']}]" if value["source_text"] else ""))
        if value.get("rule"):
            place = f"{value['rule_file']}:{value['rule_line']}" if value.get("rule_file") else None
            why.append(" ".join(filter(None, (place, value.get("rule_id"), value["rule"]))))
        lines.append(f"  {value['column']:{names}}  {value['value'] or 'null':{widths}}  {'; '.join(why)}".rstrip())
    return lines


@crisp.command()
@click.argument("mart")
@click.option("--from", "start", required=True, metavar="MARK|TIME", help="The earlier warehouse time.")
@click.option("--to", "end", metavar="MARK|TIME", help="The later one. Default: now.")
@click.option("--where", help="A SQL condition on the mart's keys.")
@click.option("--total", is_flag=True, help="Add up over the keys.")
@click.option("--facts", "cause", metavar="CAUSE", help="List the facts behind a cause, such as 'late extract'.")
@click.option("--valid-at", metavar="TIME", help="Ask the mart at this valid time throughout.")
@click.option("--system-at", metavar="TIME", help="Ask the mart at this system time throughout.")
@output_options
@programme_option
def diff(
    mart: str,
    start: str,
    end: str | None,
    where: str | None,
    total: bool,
    cause: str | None,
    valid_at: str | None,
    system_at: str | None,
    form: str | None,
    output: Path | None,
) -> None:
    """Show why a mart moved: a waterfall from the old figure to the new, by cause."""
    from crisp_assets.audit.causes import CAUSES
    from crisp_assets.audit.diff import Diff
    from crisp_assets.cli.output import printable, show
    from crisp_assets.publish.query import resolve_as_of, warehouse_time
    from crisp_assets.warehouse.database import read_warehouse

    named = [name for name in CAUSES if (cause or "").lower().replace("_", " ").replace("-", " ") in name]
    if cause is not None and len(named) != 1:
        raise UsageError(f"--facts takes one of: {', '.join(CAUSES)}.")
    with users_sql(), read_warehouse(home()) as warehouse:
        as_of = resolve_as_of(warehouse, valid_at, system_at, None)
        moved = Diff(
            warehouse, mart, as_of, warehouse_time(warehouse, start), warehouse_time(warehouse, end) if end else None
        )
        rows = moved.waterfall(where, total) if cause is None else moved.facts(named[0], where)
        if total and cause is None and (omitted := moved.grain.get_omitted(moved.grain.per)):
            click.echo(printable(f"Not totalled, because not additive: {', '.join(omitted)}."), err=True)
        show(warehouse.engine, rows, form, output)
