"""Reads `feeds/<feed>.yaml`."""

import re
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

from crisp_assets.programme.expressions import PROVIDED
from crisp_assets.programme.feeds import ControlTotal, External, Feed, Layout, Table
from crisp_assets.programme.formats.folder import YAML, Folder
from crisp_assets.programme.formats.specs import build, entries, items, settings
from crisp_assets.programme.formats.yaml_file import Node, read_yaml
from crisp_assets.programme.model import Model
from crisp_assets.programme.names import name_header, plain_name, source_name
from crisp_assets.programme.problems import Place, Problems
from crisp_assets.programme.readers.adaptors import read_adaptor
from crisp_assets.programme.readers.source_columns import A_FEED, need, need_for, table_of
from crisp_assets.programme.rules import Split
from crisp_assets.programme.types import TIMESTAMP, DataType
from crisp_assets.programme.value_formats import can_give_type, get_default_type

_SEQUENCE = DataType("decimal", 38, 9)
_A_CONTROL = "an entry of control_totals"


def read_feeds(folder: Folder, model: Model, splits: dict[str, Split]) -> tuple[dict[str, Feed], dict[str, Node]]:
    """The feeds, and the YAML of each."""
    problems = folder.problems
    files = list(folder.files_in("feeds", YAML))
    problems.unique(((name, Place(file)) for name, file in files), "feed name")
    feeds, documents = {}, {}
    for name, file in files:
        problems.parsed(Place(file), "the feed's name", source_name, name)
        document = read_yaml(folder, file)
        node = document and settings(Feed, document, "a feed", problems)
        if node is None:
            problems.excuse(A_FEED, name)
            continue
        listed = entries(node.get("tables"), "tables", problems)
        if not listed:
            problems.add(node.at("tables"), "a feed needs `tables`, with at least one")
            problems.excuse(table_of(name))
        tables = {}
        for table_name, child in listed.items():
            problems.parsed(child.place, "table", plain_name, table_name)
            if table := _table(name, table_name, child, model, splits, problems):
                tables[table_name] = table
            else:
                problems.excuse(table_of(name), table_name)
        feeds[name] = build(Feed, node, "a feed", problems, name=name, tables=tables) or Feed(name=name, tables=tables)
        for table in tables.values():
            if table.null_values or "null_values" not in table.model_fields_set:
                table.null_values.extend(feeds[name].null_values)
        documents[name] = node
    return feeds, documents


def _table(
    feed: str, name: str, written: Node, model: Model, splits: dict[str, Split], problems: Problems
) -> Table | None:
    what = f"the table {name}"
    if (node := settings(Table, written, what, problems)) is None:
        return None
    before = len(problems)
    parts: dict[str, object] = {}
    for key, spec in (("layout", Layout), ("external", External)):
        if child := node.get(key):
            part = settings(spec, child, key, problems)
            parts[key] = (part and build(spec, part, key, problems)) or spec()
    if child := node.get("control_totals"):
        entries_given = (
            settings(ControlTotal, each, _A_CONTROL, problems) for each in items(child, "control_totals", problems)
        )
        built = (build(ControlTotal, each, _A_CONTROL, problems) for each in entries_given if each)
        parts["control_totals"] = list(filter(None, built))
    parts_are_sound = len(problems) == before
    table = build(Table, node, what, problems, feed=feed, name=name, conform=[], columns={}, text_columns=[], **parts)
    if table:
        for key, fault in [*_faults(table), *(_external_faults(table) if parts_are_sound else ())]:
            problems.add(node.at(key), fault)
        _need_own_columns(table, node, problems)
    # The adaptors of a faulty table are still checked against the model.
    reader = table or Table(feed=feed, name=name, extract="snapshot")
    for child in items(node.get("conform"), "conform", problems):
        if adaptor := read_adaptor(child, reader, model, splits, problems):
            reader.conform.append(adaptor)
    if table:
        _check_aliases(table, node, problems)
    return table


def _faults(table: Table) -> Iterator[tuple[str, str]]:
    """Each setting that does not fit the others, and why."""
    snapshot = table.extract == "snapshot"
    if (table.files is None) == (table.external is None):
        yield "external", "give exactly one of `files` and `external`"
    for key, pattern in (("files", table.files), ("change_files", table.change_files)):
        if pattern is not None and (not pattern or pattern.startswith("/") or ".." in PurePosixPath(pattern).parts):
            yield key, f"{key} must be a pattern within landing/{table.feed}/, such as {table.name}_*.csv"
    if table.extract in ("upsert", "patch") and not table.key:
        yield "extract", f"`extract: {table.extract}` needs a `key`"
    if table.scope and not snapshot:
        yield "scope", "`scope` goes only with `extract: snapshot`"
    elif table.key and (outside := [column for column in table.scope if column not in table.key]):
        yield "scope", f"scope must be within the key, which does not have {', '.join(outside)}"
    if table.change_files and not (snapshot and table.key):
        yield "change_files", "`change_files` goes only with a snapshot that has a `key`"
    elif table.change_files and table.change_files == table.files:
        yield "change_files", "`change_files` must match other files than `files` does"
    if table.system_time and (table.extract == "append" or (snapshot and not table.change_files)):
        yield (
            "system_time",
            "`system_time` goes with upsert, patch or `change_files`. These rows take the extract's time",
        )
    if table.system_time and table.types.get(table.system_time, TIMESTAMP).kind not in ("timestamp", "date"):
        yield "system_time", f"system_time: {table.system_time} must be a timestamp or a date in `types`"
    for column, value_format in table.formats.items():
        if column in table.types and not can_give_type(value_format, table.types[column]):
            yield "formats", f"the format {value_format} cannot give {column} the type {table.types[column]}"
    for key, names in (("key", table.key), ("scope", table.scope)):
        if len(set(names)) < len(names):
            yield key, f"{key} names a column twice"
    if optional := [column for column in table.key if column in table.optional]:
        yield "optional", f"{', '.join(optional)} is in the key, so it cannot be optional"


def _external_faults(table: Table) -> Iterator[tuple[str, str]]:
    if (external := table.external) is None:
        return
    if sum(map(bool, (external.duckdb, external.parquet, external.postgres))) != 1:
        yield "external", "external takes exactly one of `duckdb`, `parquet` and `postgres`"
    elif bool(external.table) == bool(external.parquet):
        yield "external", "external takes a `table` with `duckdb` and `postgres`, and none with `parquet`"
    if external.postgres and not re.fullmatch(r"[A-Za-z_]\w*", external.postgres):
        yield "external", "postgres takes the name of an environment variable that holds the URL, not the URL"
    if table.extract == "append":
        yield "extract", "an external table is read whole each time, so `append` would repeat its rows. Use snapshot"
    if table.time_from != "arrival":
        yield "time_from", "an external table takes the time at which it is read. Leave `time_from` out"
    for key in sorted(table.model_fields_set & {"change_files", "control_totals", "expect_files", "layout"}):
        yield key, f"`{key}` goes with `files`, not with `external`"


def _need_own_columns(table: Table, node: Node, problems: Problems) -> None:
    named: dict[str, Sequence[str | None]] = {
        "key": table.key,
        "scope": table.scope,
        "types": list(table.types),
        "formats": list(table.formats),
        "system_time": [table.system_time],
        "sequence": [table.sequence],
        "optional": table.optional,
        "aliases": list(table.aliases),
    }
    for name, value_format in table.formats.items():
        need(table, [name], node.at("formats"), problems, get_default_type(value_format))
    defaults = {"system_time": [TIMESTAMP], "sequence": [_SEQUENCE]}
    for key, names in named.items():
        for name in (name for name in names if name in PROVIDED):
            problems.add(node.at(key), f"{key} takes the file's own columns, and {name} is not one")
        need(table, names, node.at(key), problems, *defaults.get(key, []))
    need_for(table, table.deleted, node.at("deleted"), problems)
    for key in ("types", "formats", "aliases"):
        written = entries(node.get(key), key, problems)
        problems.unique(((name_header(name), child.place) for name, child in written.items()), "column")


def _check_aliases(table: Table, node: Node, problems: Problems) -> None:
    owners = {name: name for name in table.columns}
    for name, headers in table.aliases.items():
        for header in headers:
            if (owner := owners.setdefault(header, name)) != name:
                problems.add(node.at("aliases", name), f"the header {header} would be both {name} and {owner}")
