"""Commands for the stewards of Identity."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from crisp_assets.cli.base import crisp, home, output_options, programme_option
from crisp_assets.errors import UsageError

if TYPE_CHECKING:
    from crisp_assets.warehouse.database import Warehouse


@crisp.group()
def identity() -> None:
    """Review, explain and retrain the matching of parties."""


def _entities(warehouse: Warehouse, name: str | None) -> list[str]:
    """The named entity, or all that have an identity rule and have been resolved."""
    from crisp_assets.programme.problems import advice

    ruled = warehouse.programme.identity
    if not ruled:
        raise UsageError("The release in force has no identity.yaml. Write one, and run `crisp rules release`.")
    if name is not None and name not in ruled:
        raise UsageError(f"identity.yaml has no rule for '{name}'{advice(name, ruled)}")
    resolved = warehouse.engine.column(
        t"SELECT entity FROM sp_core_identity.run WHERE release_id = {warehouse.release_id}"
    )
    if not (entities := [entity for entity in ruled if name in (None, entity) and entity in resolved]):
        raise UsageError("No parties have been loaded yet. Run `crisp run` first.")
    return entities


@identity.command()
@click.argument("entity", required=False)
@click.option("--limit", type=click.IntRange(1, 2**31), help="Only this many pairs, the likeliest first.")
@output_options
@programme_option
def review(entity: str | None, limit: int | None, form: str | None, output: Path | None) -> None:
    """List the doubtful pairs. Fill in `decision` with same or different, and put the rows in identity_decision.csv."""
    from crisp_assets.cli.output import show
    from crisp_assets.identity.review import review
    from crisp_assets.warehouse.database import read_warehouse

    with read_warehouse(home()) as warehouse:
        warehouse.engine.use_zone(warehouse.programme.model.timezone)
        rows = review(warehouse, _entities(warehouse, entity), limit)
        show(warehouse.engine, rows, form, output, brief=("decision", "evidence"))


@identity.command()
@click.argument("entity")
@click.argument("parties", nargs=-1, metavar="[PARTY [PARTY]]")
@click.option("--id", "identity_id", type=click.IntRange(1, 2**63 - 1), help="An identity_id, retired or not.")
@programme_option
def explain(entity: str, parties: tuple[str, ...], identity_id: int | None) -> None:
    """Show why two parties are, or are not, one. With one party or --id, show that identity and its history.

    A party is SOURCE:KEY, or its key alone if only one source has it.
    """
    from crisp_assets.cli.output import printable
    from crisp_assets.identity.explain import explain_id, explain_pair, find_party
    from crisp_assets.warehouse.database import read_warehouse

    if len(parties) > 2 or bool(parties) == bool(identity_id):
        raise UsageError("Give one party, two parties, or --id.")
    with read_warehouse(home()) as warehouse:
        _entities(warehouse, entity)
        warehouse.engine.use_zone(warehouse.programme.model.timezone)
        found = [find_party(warehouse, entity, text) for text in parties]
        if len(found) == 2:
            lines = explain_pair(warehouse, entity, *found)
        else:
            lines = explain_id(warehouse, entity, identity_id or found[0]["identity_id"])
        click.echo("\n".join(map(printable, lines)))


@identity.command()
@click.option("--dry-run", is_flag=True, help="Say what would change, and keep nothing.")
@programme_option
def train(dry_run: bool) -> None:
    """Learn the weights again from the present parties, and compare all of them afresh."""
    from crisp_assets.governance.applying import publish_all
    from crisp_assets.identity.fields import matchers
    from crisp_assets.identity.membership import resolve
    from crisp_assets.identity.weights import in_force
    from crisp_assets.warehouse.database import open_warehouse
    from crisp_assets.warehouse.locks import sole_turn

    with sole_turn(home()), open_warehouse(home()) as warehouse:
        engine, entities = warehouse.engine, _entities(warehouse, None)
        listed = [m for entity in entities for m in matchers(warehouse.programme.identity[entity]) if m.fields]
        before = [in_force(engine, matcher).version for matcher in listed]
        with engine.transaction(keep=not dry_run):
            moved = resolve(warehouse, retrain=True)
            after = [in_force(engine, matcher) for matcher in listed]
        if not dry_run:
            publish_all(warehouse)
    for matcher, old, new in zip(listed, before, after, strict=True):
        kept = f"weights version {old}" if old else "the built-in weights"
        outcome = f"weights version {new.version}" if new.version > old else f"too little to learn from; keeps {kept}"
        click.echo(
            f"{matcher.rule.entity}, rule {matcher.number + 1}: {outcome}{', with loose names' * new.loose_names}"
        )
    click.echo(f"Parties that {'would change' if dry_run else 'changed'} identity_id: {moved:,}")
