"""Each asset's columns, and where they come from. A stage holds many tables, so a name is `entity.column`."""

from collections import defaultdict
from typing import Any

import dagster as dg

from crisp_assets.programme.personal import is_personal, personal_columns, source_columns
from crisp_assets.programme.programme import Programme
from crisp_assets.publish.lineage import mart_columns

type Lineage = dict[str, list[tuple[str, str]]]  # for each column, assets and their columns

_TIMES = ("valid_from", "valid_to", "system_from")
_INSTANT = "TIMESTAMPTZ"


def described_columns(programme: Programme) -> dict[str, dict[str, Any]]:
    """The metadata of each asset, by its key."""
    described, columns = dict[str, dict[str, Any]](), dict[str, dg.TableColumn]()
    made_by: dict[str, str] = {}  # the last asset that wrote each column

    def column(name: str, kind: str, about: str = "", personal: bool = False) -> str:
        columns[name] = dg.TableColumn(name, kind, about or None, tags={"personal": ""} if personal else None)
        return name

    def asset(key: str, lineage: Lineage) -> None:
        made_by.update(dict.fromkeys(lineage, key))
        described[key] = {"dagster/column_schema": dg.TableSchema([columns[name] for name in lineage])}
        if deps := {
            name: [dg.TableColumnDep(dg.AssetKey.from_user_string(a), c) for a, c in dict.fromkeys(parents)]
            for name, parents in lineage.items()
            if parents
        }:
            described[key]["dagster/column_lineage"] = dg.TableColumnLineage(deps)

    def modelled(entity: str, name: str, stored: str) -> str:
        spec = programme.entities[entity].columns[name]
        return column(f"{entity}.{stored}", spec.type.sql, spec.description, is_personal(programme, entity, name))

    def latest(*names: str) -> list[tuple[str, str]]:
        return [(made_by[name], name) for name in names if name in made_by]

    asset(
        "silver",
        {
            column(f"{table.label}.{name}", kind.sql, personal=name in personal): []
            for table in programme.tables()
            for personal in [personal_columns(programme, table.feed)]
            for name, kind in table.columns.items()
        },
    )
    natives: Lineage = defaultdict(list)
    for entity in programme.entities.values():
        for name in (name for name, spec in entity.columns.items() if spec.rule is None):
            natives[modelled(entity.name, name, entity.native_name(name))] = [
                ("silver", f"{table.label}.{source}")
                for table in programme.tables()
                for source in sorted(source_columns(programme, table, entity.name, name))
            ]
        for name in _TIMES:
            natives[column(f"{entity.name}.{name}", _INSTANT)] = []
    for table in programme.tables():
        for adaptor in table.conform:
            ends = (adaptor.valid_from, adaptor.valid_to or adaptor.valid_through)
            for name, read in zip(_TIMES, [*(e.columns if e else () for e in ends), {table.system_time}], strict=True):
                natives[f"{adaptor.entity}.{name}"] += [
                    ("silver", f"{table.label}.{source}") for source in table.columns if source in read
                ]
    asset("conform", natives)

    stored = list(natives)
    for rule_pass in programme.passes:
        stamps: Lineage = {}
        for entity in programme.entities.values():
            if rule_pass.spec_kind == "FEED_TO_CANON":
                stamps[column(f"{entity.name}.source_system", "VARCHAR")] = []
            for name in entity.stamps:
                spec = entity.columns[name]
                if (spec.rule or "SOURCE_VALUE_MAP") == rule_pass.spec_kind:
                    rows = (row for row in programme.decisions if (row.entity, row.target) == (entity.name, name))
                    inputs = {spec.of or entity.native_name(name), *(c for row in rows for c in row.conditions)}
                    stamps[modelled(entity.name, name, name)] = latest(*(f"{entity.name}.{c}" for c in sorted(inputs)))
        asset(f"rules/{rule_pass.pass_name}", stamps)
        stored += stamps
    stored += [column(f"{name}.warehouse_from", _INSTANT) for name in programme.entities]
    stored.sort(key=lambda name: list(programme.entities).index(name.split(".")[0]))
    asset("load_ready", {name: latest(name) for name in stored})

    matched: Lineage = {}
    for name, rules in programme.identity.items():
        compared = sorted({f"{name}.{c}" for rule in rules for c in (*rule.identifiers, *rule.compare)})
        matched[column(f"{name}.identity_id", "BIGINT")] = latest(*compared)
    asset("identity", matched)
    asset("span", {name: latest(name) for name in [*stored, *matched]})

    totals = {"source_system": "VARCHAR", "entity": "VARCHAR", "facts": "BIGINT", "amount": "DECIMAL(38,9)"}
    totals |= dict.fromkeys(("feed", "column_name", "native"), "VARCHAR")
    asset("publish", {column(name, kind): [] for name, kind in totals.items()})
    for mart, found in mart_columns(programme).items():
        asset(
            f"marts/{mart}",
            {
                column(c.name, c.type): [
                    ("span", f"{table}.{name}") if schema == "span" else (f"marts/{table}", name)
                    for schema, table, name in c.reads
                ]
                for c in found
            },
        )
    return described
