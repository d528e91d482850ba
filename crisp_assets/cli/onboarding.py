"""Commands that help with a new source."""

import csv
import json
import tempfile
from pathlib import Path

import click

from crisp_assets.cli.base import crisp, home, known_source, output_options, programme_option, source_option
from crisp_assets.cli.rules import rules
from crisp_assets.errors import UsageError
from crisp_assets.warehouse.line_ends import escape_line_ends


@crisp.group()
def feed() -> None:
    """Set up a feed."""


@feed.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--name", help="The feed's name. Default: that of --output, or of the files' folder.")
@click.option(
    "--output", type=click.Path(dir_okay=False, path_type=Path), help="Write to this file, which must be new."
)
@click.option("--own-entities", is_flag=True, help="Suggest an entity for each table, and do not map to the model's.")
@click.option("--sheet", help="The sheet to read, in a workbook with several.")
@click.option("--encoding", help="If it is not UTF-8. Without it, the draft proposes one.")
@click.option("--delimiter", help="If it is not a comma, semicolon, tab or pipe.")
@programme_option
def draft(files: tuple[Path, ...], name: str | None, output: Path | None, own_entities: bool, **layout: str) -> None:
    """Draft a feed file from sample extracts, or folders of them, and say what they could not settle."""
    from pydantic import ValidationError

    from crisp_assets.onboarding.draft import draft_feed
    from crisp_assets.onboarding.samples import landed_as, sample_files
    from crisp_assets.programme.feeds import Layout
    from crisp_assets.programme.names import snake_case, source_name

    if not (paths := sample_files(files)):
        raise UsageError(f"There are no files in {', '.join(map(str, files))}.")
    if output and output.exists():
        raise UsageError(f"{output} exists, and is left as it is. Remove it, or give another --output.")
    folder = snake_case(paths[0].parent.name.encode("ascii", "ignore").decode()) or "new_feed"
    name = name or (output and output.stem) or landed_as(paths[0])[0] or folder
    try:
        drafted = source_name(name), paths, _rules_data(), Layout.model_validate(layout)
    except ValidationError as error:
        first = error.errors()[0]
        raise UsageError(f"--{first['loc'][0]}: {first['msg'].removeprefix('Value error, ')}.") from None
    except ValueError as error:
        raise UsageError(f"The feed's name {error}. Give one with --name.") from None
    result = draft_feed(*drafted, own_entities)
    if output:
        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_text(result.text, "utf-8")
        click.echo(f"Wrote {output}. Its extracts go in landing/{name}/.", err=True)
    else:
        click.echo(result.text, nl=False)
    for doubt in result.doubts:
        click.echo(f"Check {escape_line_ends(doubt)}", err=True)
    for where, text in result.additions.items():
        click.echo(f"\n{where}:\n{text}", err=True, nl=False)


def _rules_data() -> Path | None:
    """A draft needs no programme, but one that is named must exist."""
    try:
        rules_data = home().rules_data
    except UsageError:
        if "programme" in click.get_current_context().meta:
            raise
        return None
    return rules_data if rules_data.is_dir() else None


@rules.command()
@source_option
@click.option("--no-header", is_flag=True, help="With csv, leave out the header, so that the rows can be appended.")
@output_options
@programme_option
def unmapped(source: str | None, no_header: bool, form: str | None, output: Path | None) -> None:
    """Print the natives that have no map row, with their rows, amounts and nearest codes.

    As csv they are MAP rows in the columns of your source_value_map.csv: fill in core_code, and paste them there.
    """
    from crisp_assets.cli.output import chosen_format, show, write_text
    from crisp_assets.onboarding import unmapped
    from crisp_assets.onboarding.map_file import read_map_file
    from crisp_assets.warehouse.database import read_warehouse

    with read_warehouse(home()) as warehouse, tempfile.TemporaryDirectory() as folder:
        listing = unmapped.unmapped(warehouse, known_source(source, warehouse.programme.sources))
        if chosen_format(form, output) != "csv":
            return show(warehouse.engine, listing, form, output, ("core_code",))
        map_file = read_map_file(_rules_data() or warehouse.programme.folder)
        plain = Path(folder) / "rows.csv"
        show(warehouse.engine, unmapped.as_map_rows(warehouse, listing, map_file.columns), "csv", plain)
        with plain.open(encoding="utf-8-sig", newline="") as file:
            _, *rows = csv.reader(file)
    write_text(map_file.text(rows if no_header else [map_file.header, *rows]), output)
    return None


@crisp.command()
@click.argument("kind", type=click.Choice(["model", "feed", "identity", "operations"]))
def schema(kind: str) -> None:
    """Print the JSON Schema of a programme's YAML file, for an editor."""
    from crisp_assets.programme.schemas import json_schemas

    click.echo(json.dumps(json_schemas()[kind], indent=2))
