"""Compiling a query with no cluster, to learn whether Spark could run it."""

from collections.abc import Sequence
from dataclasses import dataclass

import duckdb

from crisp_assets.warehouse.spark.dialect import plans
from crisp_assets.warehouse.spark.dialect.kinds import Kind
from crisp_assets.warehouse.spark.dialect.relations import Place, Relation, for_duckdb, source
from crisp_assets.warehouse.spark.dialect.terms import Term


def rehearse(connection: duckdb.DuckDBPyConnection, query: str) -> None:
    """Raises NotOnSpark, naming the construct. Every table is taken to be on the cluster, and to have rows."""
    if plan := plans.plan_of(connection, query):
        site = _Stage()
        site.to_spark(plans.Compiler(site, plan).relation(plan))
    else:
        plans.refuse_unless_local(connection, query, lambda _: True)


@dataclass(frozen=True)
class _Rows:
    kinds: list[Kind]

    def read(self) -> Relation:
        return source(Place.SPARK, "rows", ((f"CAST(NULL AS {kind.spark})", kind) for kind in self.kinds))


class _Stage:
    def table(self, path: Sequence[str], columns: dict[str, Kind]) -> Relation:
        return _Rows(list(columns.values())).read()

    def parquet(self, paths: list[str], kinds: list[Kind]) -> Relation:
        return _Rows(kinds).read()

    def to_spark(self, relation: Relation) -> Relation:
        relation.as_carried()  # which refuses a type that cannot travel
        return Relation(Place.SPARK, "rows", relation.columns, order=relation.order)

    def in_groups(self, relation: Relation, keys: Sequence[Term]) -> Relation:
        return for_duckdb(self.to_spark(relation))

    def store(self, relation: Relation) -> _Rows:
        return _Rows([each.kind for each in relation.columns])
