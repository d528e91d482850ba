"""The source columns whose values stay out of metadata, logs and alerts."""

from crisp_assets.programme.feeds import Table
from crisp_assets.programme.programme import Programme


def has_personal(programme: Programme) -> bool:
    return any(column.personal for entity in programme.entities.values() for column in entity.columns.values())


def source_columns(programme: Programme, table: Table, entity: str, column: str) -> set[str]:
    """The table's columns that feed a column of the model."""
    found = set[str]()
    for adaptor in table.conform:
        if adaptor.entity == entity and (expression := adaptor.columns.get(column)):
            found |= expression.columns
            if adaptor.split and any(name.startswith("split_") for name in expression.columns):
                split = programme.splits[adaptor.split]
                found |= {c for c in (split.list_column, split.from_column, split.through_column, split.to_column) if c}
    return found & table.columns.keys()


def personal_columns(programme: Programme, feed: str) -> set[str]:
    """Those that feed a personal column, or that a check compares with one. A name counts in all the feed's tables."""
    personal = {
        name
        for table in programme.feeds[feed].tables.values()
        for entity in programme.entities.values()
        for column, spec in entity.columns.items()
        if spec.personal
        for name in source_columns(programme, table, entity.name, spec.of or column)
    }
    checks = [check for check in programme.checks if check.feed == feed]
    compared = [set(pair) for check in checks for pair in check.join_on]
    compared += [{*check.column, check.other_column} for check in checks if check.other_column]
    while more := {name for names in compared if names & personal for name in names} - personal:
        personal |= more
    return personal


def is_personal(programme: Programme, entity: str, column: str) -> bool:
    """The column is marked, or is made from a source column that feeds a marked one."""
    return programme.entities[entity].columns[column].personal or any(
        source_columns(programme, table, entity, column) & personal_columns(programme, table.feed)
        for table in programme.tables()
    )
