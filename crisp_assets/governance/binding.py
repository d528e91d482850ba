"""The checks on `rules_data` that need the engine: that each expression, check and mart binds. No warehouse is used."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import duckdb

from crisp_assets.conform import checks as conform_checks
from crisp_assets.errors import UsageError
from crisp_assets.governance.comparisons import check_comparisons
from crisp_assets.governance.own_sql import own_sql
from crisp_assets.governance.reserved_names import find_reserved_rule_ids
from crisp_assets.governance.table_settings import check_column_settings
from crisp_assets.identity.fields import matchers
from crisp_assets.identity.parties import latest
from crisp_assets.programme.operations import OperationsFile
from crisp_assets.programme.problems import InvalidRules, Place, Problem
from crisp_assets.programme.programme import Programme
from crisp_assets.publish.charts import charts_of
from crisp_assets.publish.marts import create_mart
from crisp_assets.publish.measures import grain_of
from crisp_assets.silver.adaptors import BoundAdaptor
from crisp_assets.silver.checks import CheckRun
from crisp_assets.silver.statements import statements
from crisp_assets.silver.table import silver_tables
from crisp_assets.span.views import create_span
from crisp_assets.warehouse import ledger
from crisp_assets.warehouse.database import Warehouse
from crisp_assets.warehouse.engine import Engine
from crisp_assets.warehouse.home import Home
from crisp_assets.warehouse.sql import inline_table, render
from crisp_assets.warehouse.storage import fit_table


def check_bindings(home: Home, programme: Programme) -> None:
    """Runs it all on an empty warehouse in memory, and reports every failure at once."""
    engine = Engine()
    problems = [
        *find_reserved_rule_ids(programme),
        *check_column_settings(programme, engine),
        *check_comparisons(programme),
    ]
    ledger.prepare(engine)
    warehouse = Warehouse(home, engine, 0, programme)

    @contextmanager
    def binding(place: Place, what: str) -> Iterator[None]:
        try:
            yield
        except (duckdb.Error, UsageError) as error:
            problems.append(Problem(place, f"{what}: {str(error).splitlines()[0]}"))

    for entity in programme.entities.values():
        fit_table(engine, entity)
    create_span(engine, programme, "memory")
    tables = silver_tables(warehouse)
    for silver in tables.values():
        at = partial(programme.feed_yaml[silver.spec.feed].at, "tables", silver.spec.name)
        with binding(at("deleted"), f"the table {silver.spec.name}"):
            stated = engine.temp("stated", t"FROM {statements(silver, silver.rows())}")
            for number, adaptor in enumerate(silver.spec.conform):
                with binding(at("conform", number), f"the adaptor for {adaptor.entity}"):
                    engine.types(t"FROM {BoundAdaptor(silver, adaptor, number).claims(stated)}")
        for index, entry in enumerate(silver.spec.control_totals or ()):
            with binding(at("control_totals", index, "where"), "control_totals, which sees each cell as text"):
                cells = inline_table(dict.fromkeys(["_line", *entry.where.columns], "VARCHAR"), [])
                if engine.type_of(t"SELECT {entry.where} FROM {cells}") != "BOOLEAN":
                    raise UsageError("`where` must be a condition, such as record_type = '9'")
    for check in programme.checks:
        with binding(check.place, check.rule_id):
            if check.runs_on == "conform":
                conform_checks.report(warehouse, "", [check])
            else:
                own = {silver.spec.name: silver for silver in tables.values() if silver.spec.feed == check.feed}
                CheckRun(check, own, {check.table: None}).retry_and_report(rules_changed=True)
    for name, rules in programme.identity.items():
        for matcher, node in zip(matchers(rules), programme.identity_yaml[name], strict=True):
            with binding(node.at("where"), name):
                engine.types(t"FROM {latest(warehouse, programme.entities[name], [matcher], t'true')}")
    engine.run(t"CREATE SCHEMA publish")
    for mart in programme.marts.values():
        with binding(Place(f"marts/{mart.name}.sql", 1), "the mart"):
            create_mart(engine, mart, "memory")
            grain_of(engine, mart)
            charts_of(engine, mart)
    if not problems and OperationsFile.read(home.root).spark():
        from crisp_assets.warehouse.spark.dialect.rehearsal import rehearse

        for place, what, query in own_sql(warehouse):
            with binding(place, what):
                rehearse(engine.connection, render(query))
    engine.connection.close()
    if problems:
        raise InvalidRules(problems)
