"""Statements that write, where they read bulk rows or write to a bulk table. Each gives DuckDB's part of the work.

A bulk work table has no constraints, and is never altered.
"""

from collections.abc import Sequence

from crisp_assets.warehouse.engine import LAKE
from crisp_assets.warehouse.spark import work
from crisp_assets.warehouse.spark.dialect.grouping import distinct
from crisp_assets.warehouse.spark.dialect.joining import Match, joined
from crisp_assets.warehouse.spark.dialect.kinds import BIGINT, Kind, Node, NotOnSpark, quoted
from crisp_assets.warehouse.spark.dialect.plans import ROW_ID, table_of
from crisp_assets.warehouse.spark.dialect.relations import Place, Relation, projected
from crisp_assets.warehouse.spark.dialect.terms import case, term_of, test
from crisp_assets.warehouse.spark.site import ClusterSite, table_name
from crisp_assets.warehouse.spark.work import Part
from crisp_assets.warehouse.sql import render

_CREATE = {"REPLACE_ON_CONFLICT": "OR REPLACE {}TABLE", "IGNORE_ON_CONFLICT": "{}TABLE IF NOT EXISTS"}


class Writer:
    """What is derived from bulk rows stays on the cluster, unless it is for the ledger or is to be `gathered`."""

    def __init__(self, site: ClusterSite, plan: Node, gathered: bool) -> None:
        info = plan.get("table_info") or plan["info"]
        self.site, self.plan, self.path = site, plan, table_of(plan) or info["qualified_name"]["path"]
        self.table, self.info = table_name(self.path), info
        self.columns = {each["name"]: Kind.of(each["type"]) for each in info["columns"]["columns"]}
        self.may_be_bulk = self.path[0] != "crisp" and not gathered

    def create(self, rows: Relation) -> str:
        words = _CREATE.get(self.info["on_conflict"], "{}TABLE").format("TEMP " * self.info["temporary"])
        if rows.place is Place.LEDGER or not self.may_be_bulk:
            return f"CREATE {words} {self.table} AS {selected(self.site, rows, list(self.columns))}"
        part = self._part(rows)
        columns = ", ".join(f"{quoted(name)} {kind.duckdb}" for name, kind in self.columns.items())
        self.site.connection.execute(f"CREATE {words} {self.table} ({columns})")
        return self._keep([part], part.rows)

    def insert(self, rows: Relation) -> str:
        site, bulk = self.site, self.site.is_bulk(self.path)
        if self.path[1] == LAKE:
            if (part := site.write(rows.unordered(), site.passing, table=True)).rows:
                site.delta.append(site.connection, self.path[2], self.columns, part)
            return f"SELECT {part.rows}"
        if not bulk and (rows.place is Place.LEDGER or not self.may_be_bulk):
            return f"INSERT INTO {self.table} {selected(site, rows, list(self.columns))}"
        part = self._part(rows)
        if bulk:
            return self._keep([*site.work_tables[tuple(self.path)], part], part.rows)
        before = self._part(site.table(self.path, self.columns))
        site.connection.execute(f"DELETE FROM {self.table}")
        return self._keep([before, part], part.rows)

    def delete(self, rows: Relation) -> str:
        ids = projected(rows, [term_of(each, rows.columns) for each in self.plan["expressions"][:1]])
        if not self.site.is_bulk(self.path):
            return f"DELETE FROM {self.table} WHERE rowid IN ({selected(self.site, ids, [ROW_ID])})"
        return self._rewrite(ids, [])

    def update(self, rows: Relation) -> str:
        changed = [list(self.columns)[place] for place in self.plan["columns"]]
        values = [term_of(each, rows.columns) for each in self.plan["expressions"]]
        rows = projected(rows, [*values, rows.columns[-1]])
        if self.site.is_bulk(self.path):
            return self._rewrite(rows, changed)
        new = selected(self.site, rows, [*changed, "_row"])
        settings = ", ".join(f"{name} = new.{name}" for name in map(quoted, changed))
        return f"UPDATE {self.table} AS old SET {settings} FROM ({new}) AS new WHERE old.rowid = new._row"

    def _rewrite(self, rows: Relation, changed: list[str]) -> str:
        """`rows` end in a row's number. They give it these columns anew, or if there are none they delete it."""
        site = self.site
        if rows.empty:
            return "SELECT 0"
        if self.path[1] == LAKE:
            raise NotOnSpark("a change to accepted rows")
        once = distinct(site, rows.unordered(), rows.columns[-1:])
        if not (part := site.write(once, site.passing, table=True)).rows:
            return "SELECT 0"
        rows = part.on_spark(site.cluster, list(enumerate(each.kind for each in rows.columns)))
        old = site.table(self.path, self.columns | {ROW_ID: BIGINT})
        both = joined(site, "LEFT" if changed else "ANTI", old, rows, [Match(old.columns[-1], "=", rows.columns[-1])])
        new = dict(zip(changed, both.columns[len(old.columns) :], strict=False))
        values = [
            case(test("IS NOT NULL", both.columns[-1]), new[name], value) if name in new else value
            for name, value in zip(self.columns, both.columns, strict=False)
        ]
        return self._keep([self._part(projected(both, values))], part.rows)

    def _part(self, rows: Relation) -> Part:
        return self.site.write(rows.unordered(), self.site.folder_of(self.path[0]), table=True)

    def _keep(self, parts: Sequence[Part], written: int) -> str:
        """With no rows, it is an ordinary empty table."""
        parts = [part for part in parts if part.rows]
        comment = work.encoded(parts) if parts else None
        self.site.connection.execute(f"COMMENT ON TABLE {self.table} IS {render(t'{comment}')}")
        return f"SELECT {written}"


def selected(site: ClusterSite, rows: Relation, names: Sequence[str]) -> str:
    """DuckDB's query for the rows, under these names."""
    rows = site.to_ledger(rows)
    values = [f"{each.value} AS {quoted(name)}" for each, name in zip(rows.columns, names, strict=True)]
    order = ", ".join(f"{rows.name}.{each.term.value} {each.words}" for each in rows.order)
    return rows.query(values, f"ORDER BY {order}" if order else "")
