"""Reads the adaptors under a table's `conform`."""

from crisp_assets.programme.expressions import SPLIT_COLUMNS
from crisp_assets.programme.feeds import Adaptor, Table
from crisp_assets.programme.formats.specs import build, settings
from crisp_assets.programme.formats.yaml_file import Node
from crisp_assets.programme.model import STORAGE_COLUMNS, Entity, Model
from crisp_assets.programme.problems import Problems
from crisp_assets.programme.readers.model import AN_ENTITY, column_of
from crisp_assets.programme.readers.source_columns import need_for
from crisp_assets.programme.readers.splits import A_SPLIT
from crisp_assets.programme.rules import Split
from crisp_assets.programme.types import TEXT

_NOT_AN_ADAPTORS = {
    "warehouse": "no warehouse time can come from an adaptor: only the load assigns it",
    "system": "system time cannot come from an adaptor. Use the table's `system_time`",
    "valid": "valid time goes beside `columns`, not among them",
}


def read_adaptor(
    written: Node, table: Table, model: Model, splits: dict[str, Split], problems: Problems
) -> Adaptor | None:
    if isinstance(written.value, dict):
        times = [key for key in written.value if key.startswith(("warehouse_", "system_"))]
        for key in times:
            problems.add(written.at(key), f"{key}: {_NOT_AN_ADAPTORS[key.split('_')[0]]}")
        written = Node(written.place, {key: child for key, child in written.value.items() if key not in times})
    if (node := settings(Adaptor, written, "an adaptor", problems)) is None:
        return None
    entity, columns = node.get("entity"), node.get("columns")
    if (
        entity
        and isinstance(entity.value, str)
        and problems.known(entity.place, entity.value, model.entities, AN_ENTITY)
        and columns
    ):
        _check_columns(columns, model.entities[entity.value], problems)
    if node.get("valid_to") and node.get("valid_through"):
        problems.add(node.at("valid_through"), "give valid_to (excluded) or valid_through (included), not both")
    if (adaptor := build(Adaptor, node, "an adaptor", problems)) is None:
        return None

    given = _split_columns(adaptor, node, table, splits, problems)
    for name, expression in adaptor.columns.items():
        need_for(table, expression, node.at("columns", name), problems, given)
        filled = model.entities[adaptor.entity].columns.get(name) if adaptor.entity in model.entities else None
        if expression.column and filled and filled.type == TEXT:
            table.text_columns.append(expression.column)
    for key in ("where", "valid_from", "valid_to", "valid_through"):
        need_for(table, getattr(adaptor, key), node.at(key), problems, given)
    return adaptor


def _check_columns(columns: Node, entity: Entity, problems: Problems) -> None:
    if not isinstance(columns.value, dict):
        return
    for name, child in columns.value.items():
        if name in entity.columns:
            if rule := entity.columns[name].rule:
                problems.add(child.place, f"{name} is stamped by the {rule} pass, so an adaptor cannot give it")
        elif name in STORAGE_COLUMNS or name in ("valid_through", "system_time", "warehouse_time"):
            reason = _NOT_AN_ADAPTORS.get(name.split("_")[0], "the load fills this column, so an adaptor cannot")
            problems.add(child.place, f"{name}: {reason}")
        else:
            problems.known(child.place, name, entity.columns, column_of(entity.name))
    if missing := [name for name in entity.key if name not in columns.value or columns.value[name].null]:
        problems.add(columns.place, f"the adaptor must give {', '.join(missing)}, in the key of {entity.name}")


def _split_columns(
    adaptor: Adaptor, node: Node, table: Table, splits: dict[str, Split], problems: Problems
) -> frozenset[str]:
    """The columns that the adaptor's split adds."""
    if adaptor.split is None:
        return frozenset()
    if not problems.known(node.at("split"), adaptor.split, splits, A_SPLIT):
        return SPLIT_COLUMNS
    split = splits[adaptor.split]
    if (split.feed, split.table) != (table.feed, table.name):
        problems.add(node.at("split"), f"{split.rule_id} splits {split.feed}.{split.table}, not {table.label}")
    return SPLIT_COLUMNS - ({"split_from", "split_to"} if split.unit == "list" else {"split_value"})
