"""The command group, the options that commands share, and how errors end a command."""

import gc
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from crisp_assets.cli.console import drain_queue, wrap_standard_streams
from crisp_assets.errors import CrispError, UsageError
from crisp_assets.warehouse.home import Home

OPEN_PROBLEMS = 3
FORMATS = ("table", "csv", "json", "parquet", "xlsx")


class _Group(click.Group):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """As a whole process. Searching Dagster's modules for garbage, on import and on exit, is a fifth of a run."""
        gc.set_threshold(200_000)
        try:
            return super().__call__(*args, **kwargs)
        finally:
            gc.freeze()

    def main(self, *args: Any, **kwargs: Any) -> Any:
        wrap_standard_streams()
        return super().main(*args, **kwargs)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            try:
                return super().invoke(ctx)
            finally:
                drain_queue()
        except CrispError as error:
            click.echo(f"Error: {error}", err=True)
            ctx.exit(error.exit_status)
        except BrokenPipeError:
            raise  # click ends quietly
        except Exception as error:
            engine = sys.modules.get("duckdb")
            if not isinstance(error, OSError) and not (engine and isinstance(error, engine.Error)):
                raise
            click.echo(f"Error: {error}", err=True)
            ctx.exit(1)


def _remember(ctx: click.Context, _: click.Parameter, folder: str | None) -> None:
    if folder:
        ctx.meta["programme"] = folder


programme_option = click.option(
    "--programme",
    metavar="DIR",
    expose_value=False,
    callback=_remember,
    help="The programme's folder. Default: CRISP_PROGRAMME, or the current folder.",
)
source_option = click.option("--source", metavar="S", help="Only this source system.")


@click.group(cls=_Group, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="crisp")
@programme_option
def crisp() -> None:
    """One governed history from many extracts: what was true, what the source believed, what the warehouse held.

    Exit status: 0 done; 1 something failed or an extract was refused; 2 wrong usage or invalid rules_data; 3 all else
    loaded, but holds, unmapped values or failed checks are open.
    """


def home() -> Home:
    return Home.find(click.get_current_context().meta.get("programme"))


def output_options[F: Callable[..., Any]](command: F) -> F:
    form = click.option(
        "--format", "form", type=click.Choice(FORMATS), help="Default: table, or by the ending of --output."
    )
    output = click.option("--output", type=click.Path(dir_okay=False, path_type=Path), help="Write to this file.")
    return form(output(command))


def known_source(source: str | None, sources: list[str]) -> str | None:
    if source is not None and source not in sources:
        raise UsageError(f"There is no source system '{source}'. The catalogue has: {', '.join(sources)}.")
    return source
