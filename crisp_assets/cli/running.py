"""Commands that run the graph."""

from typing import TYPE_CHECKING

import click

from crisp_assets.cli.base import OPEN_PROBLEMS, crisp, home, known_source, programme_option
from crisp_assets.warehouse.home import Home
from crisp_assets.warehouse.line_ends import escape_line_ends

if TYPE_CHECKING:
    from crisp_assets.defs.launch import Report
    from crisp_assets.programme.programme import Programme


@crisp.command()
@click.option("--source", "sources", multiple=True, metavar="S", help="Only this source system.")
@click.option("--quiet", "-q", is_flag=True, help="Print the summaries, and not each file as it is read.")
@programme_option
def run(sources: tuple[str, ...], quiet: bool) -> None:
    """Load what is new in landing/, through the Dagster job."""
    click.get_current_context().exit(run_programme(home(), sources, quiet))


def run_programme(programme_home: Home, sources: tuple[str, ...] = (), quiet: bool = False) -> int:
    """Prints progress and a summary, and returns the exit status."""
    from crisp_assets.operations.running import as_command
    from crisp_assets.warehouse.releases import pointed_release, programme_in_force

    def say(text: str) -> None:
        if not quiet:
            click.echo(f"  {text}")

    def warn(text: str) -> None:
        click.echo(text, err=True)

    def valid_programme() -> Programme:
        programme = programme_in_force(programme_home)
        for source in sources:
            known_source(source, programme.sources)
        from crisp_assets.defs.factory import valid_operations

        valid_operations(programme_home)
        return programme

    if not pointed_release(programme_home):
        valid_programme()  # a slip must not make release 1
    statuses = {}
    with as_command(programme_home, warn):
        programme = valid_programme()
        from crisp_assets.defs.launch import run_jobs

        for report in run_jobs(programme_home, list(dict.fromkeys(sources)) or programme.sources, say, warn):
            statuses[report.source] = _summarise(report)
    for path in sorted(programme_home.landing.glob("[!.]*")):
        if path.name not in programme.feeds:
            name, feeds = escape_line_ends(path.name), ", ".join(programme.feeds)
            click.echo(f"landing/{name} is not the folder of a feed, and was not read. The feeds are: {feeds}.")
    return 1 if 1 in statuses.values() else max(statuses.values(), default=0)


def _summarise(report: Report) -> int:
    if report.source is None:
        marts = [name.removeprefix("marts/") for name, metadata in report.metadata.items() if metadata["rebuilt"]]
        if marts:
            click.echo(f"Published {', '.join(marts)}.")
    elif counts := report.metadata.get("load_ready"):
        failing = {name: metadata for name, (_, metadata) in report.failed_checks.items()}
        shown = {
            name: counts[name] for name in ("read", "unchanged", "duplicate", "filtered", "new", "corrected", "retired")
        }
        shown["held"] = sum(metadata["held"] for metadata in failing.values())
        shown["unmapped"] = failing.get("values_known", {}).get("failing", 0)
        listed = (
            f"{name} {count:,}" for name, count in shown.items() if count or name not in ("duplicate", "filtered")
        )
        click.echo(f"{report.source}: {', '.join(listed)}")
    notes = report.metadata.get("silver", {}).get("notes", "")
    for text in (notes, *(description for description, _ in report.failed_checks.values())):
        for line in text.splitlines():
            click.echo(f"  {line}")
    for error in report.errors:
        click.echo(f"Error: {report.source or 'marts'}: {error}", err=True)
    if report.errors or "files_readable" in report.failed_checks:
        return 1
    return OPEN_PROBLEMS if report.failed_checks else 0


@crisp.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", default=3000, show_default=True, type=click.IntRange(1, 65535))
@programme_option
def ui(host: str, port: int) -> None:
    """Serve the Dagster UI, with its daemon, until interrupted.

    Open the printed URL, which has the access token. CRISP_UI_TOKEN sets the token; by default it is random.
    """
    from crisp_assets.warehouse.releases import programme_in_force

    programme_in_force(home())  # so that invalid rules are reported here, and not in the browser
    from crisp_assets.cli.serving import serve

    serve(home(), host, port)
