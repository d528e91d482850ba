"""Commands that start a programme."""

import shlex
from pathlib import Path

import click

from crisp_assets.cli.base import OPEN_PROBLEMS, crisp
from crisp_assets.cli.console import print_styled
from crisp_assets.demo import POLICIES
from crisp_assets.errors import CrispError
from crisp_assets.warehouse.home import Home

_FOLDER = click.Path(file_okay=False, path_type=Path)


@crisp.command()
@click.argument("folder", metavar="DIR", type=_FOLDER)
def init(folder: Path) -> None:
    """Make a programme in DIR from the insurance starter. Nothing is overwritten."""
    from crisp_assets.demo.starter import make_programme

    make_programme(Home(folder.expanduser().resolve()))
    click.echo(f"""\
Made a programme in {folder}. From that folder:
  1. Describe your entities in rules_data/model.yaml, and your extracts in rules_data/feeds/.
  2. Give each feed its source system, zone and codes in rules_data/source_value_map.csv.
  3. Run `crisp rules check`, put the extracts in landing/<feed>/, and run `crisp run`.""")


@crisp.command()
@click.argument("folder", metavar="[DIR]", type=_FOLDER, default="crisp-demo")
@click.option(
    "--policies", default=POLICIES, show_default=True, type=click.IntRange(100, 1_000_000), help="The size of the book."
)
def demo(folder: Path, policies: int) -> None:
    """Run the starter on six months of generated extracts, in DIR (default: crisp-demo).

    An earlier demo there is replaced, unless its rules or extracts were edited.
    """
    from crisp_assets.demo.story import NEXT, tell

    home = Home(folder.expanduser().resolve())

    def say(text: str) -> None:
        print_styled(f"\n{text}", bold=True)

    def command(*arguments: str) -> None:
        print_styled(f"$ crisp {' '.join(map(_typed, arguments))}", fg="cyan")
        status = crisp.main(["--programme", str(home.root), *arguments], "crisp", standalone_mode=False)
        if status not in (None, 0, OPEN_PROBLEMS):
            raise CrispError(f"The demo stopped, because `crisp {arguments[0]}` failed.")

    click.echo(f"A policy system, a claims system and a coverholder send extracts to {folder}. All data is generated.")
    tell(home, policies, say, command)
    say(f"Try these next, after `cd {shlex.quote(str(folder))}`:")
    for arguments, shows in NEXT.items():
        click.echo(f"  {f'crisp {arguments}':<51}  # {shows}")


def _typed(argument: str) -> str:
    """As a person would quote it."""
    return f'"{argument}"' if "'" in argument else shlex.quote(argument)
