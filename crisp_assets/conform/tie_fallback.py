"""Keeping the loaded belief about a fact on which the rows of a resend tie.

A tie holds a fact, and not a statement. So at the tied statement's system time, that fact alone takes its claims from
the extract's earlier version. They need last only one tick: the tie then resumes, and the belief before it stands.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from crisp_assets.conform.pending import Pending
from crisp_assets.conform.timelines import Contest
from crisp_assets.programme.model import Entity
from crisp_assets.silver.adaptors import BoundAdaptor
from crisp_assets.silver.extracts import Version
from crisp_assets.silver.fallback import find_unmatched_holds
from crisp_assets.silver.statements import DATED, RESTATED, verdicts
from crisp_assets.silver.table import SilverTable
from crisp_assets.silver.versions import list_earlier_versions
from crisp_assets.warehouse.sql import Sql, among, inline_table
from crisp_assets.warehouse.storage import fact_key

_TICK = t"INTERVAL 1 MICROSECOND"


@dataclass(frozen=True)
class TieFallback:
    pending: Pending
    entity: Entity
    adaptors: list[BoundAdaptor]
    select_claims: Callable[[Entity, SilverTable, Sql], Iterator[Sql]]  # a reverted table's, on a table of `_fact`

    def restore_claims(self, contest: Contest) -> None:
        """Exchange pending claims for earlier ones, one version at a time, for as long as their facts are tied."""
        engine = self.pending.warehouse.engine
        tied = first_tied = engine.temp("tied", contest.select_tied_claims())
        for silver in dict.fromkeys(adaptor.silver for adaptor in self.adaptors):
            earlier = _list_fallback_versions(silver)
            if not (indexes := [index for index, versions in enumerate(earlier) if versions]):
                continue
            instants = engine.temp("instants", self._select_instants(silver, indexes, first_tied))
            for index in engine.column(t"SELECT DISTINCT _step FROM {instants} ORDER BY 1"):
                for depth in range(len(earlier[index])):
                    still_tied = t"""
                        SELECT _fact, _at FROM {instants} AS own SEMI JOIN {tied} AS tied
                            ON tied._fact = own._fact AND _tied_from <= _at AND _at < _tied_to
                        WHERE _step = {index}
                    """
                    if not engine.count(targets := engine.temp("targets", still_tied)):
                        break
                    self._exchange_claims(silver, _revert_step(silver, index, earlier[index][depth:]), targets)
                    contest.compare_claims()
                    tied = engine.temp("tied", contest.select_tied_claims())

    def _select_instants(self, silver: SilverTable, indexes: list[int], tied: Sql) -> Sql:
        """Select each fact and system time `_at` at which a statement of one of the steps `indexes` ties."""
        steps = inline_table(
            {"_step": "INTEGER", "step_time": "TIMESTAMPTZ", "is_snapshot": "BOOLEAN"},
            ((index, silver.plan[index].time, silver.plan[index].snapshot) for index in indexes),
        )
        return t"""
            SELECT DISTINCT _step, _fact, _at FROM (
                SELECT *, CASE WHEN _tier = {RESTATED} AND is_snapshot THEN step_time
                    WHEN _tier = {DATED} AND _stated_step = _step THEN system_from END AS _at
                FROM {tied}, {steps} WHERE {self._is_from(silver)}
            )
            WHERE _tied_from <= _at AND _at < _tied_to
        """

    def _is_from(self, silver: SilverTable) -> Sql:
        return among(t"_adaptor", (adaptor.number for adaptor in self.adaptors if adaptor.silver is silver))

    def _exchange_claims(self, silver: SilverTable, reverted: SilverTable, targets: Sql) -> None:
        """Replace `silver`'s claims by `reverted`'s, for one tick at each `_fact` and `_at` of `targets`."""
        engine, key = self.pending.warehouse.engine, fact_key(self.entity)
        table = self.pending.table(self.entity.name, "rows")
        facts = t"(SELECT DISTINCT _fact FROM {targets})"
        exchanged = t"{self._is_from(silver)} AND {key} IN (FROM {facts})"
        gaps = t"""(
            SELECT _fact, lag(_at) OVER (PARTITION BY _fact ORDER BY _at) + {_TICK} AS _gap_from, _at AS _gap_to
            FROM {targets}
            UNION ALL SELECT _fact, max(_at) + {_TICK}, NULL FROM {targets} GROUP BY _fact
        )"""
        remainder = engine.temp(
            "remainder",
            t"""
            SELECT claims.* REPLACE (
                greatest(system_from, _gap_from) AS system_from, least(system_to, _gap_to) AS system_to
            )
            FROM (FROM {table} WHERE {exchanged}) AS claims JOIN {gaps} ON _fact = {key}
            """,
        )
        engine.run(t"""
            DELETE FROM {table} WHERE {exchanged};
            INSERT INTO {table} BY NAME FROM {remainder} WHERE coalesce(system_from < system_to, true)
        """)
        for claims in self.select_claims(self.entity, reverted, facts):
            engine.run(t"""
                INSERT INTO {table} BY NAME
                SELECT claims.* REPLACE (_at AS system_from, _at + {_TICK} AS system_to)
                FROM ({claims}) AS claims JOIN {targets} ON _fact = {key}
                WHERE system_from <= _at AND coalesce(_at < system_to, true)
            """)


def _list_fallback_versions(silver: SilverTable) -> list[tuple[Version, ...]]:
    """Return each step's earlier versions. The last of an overriding step is empty, so the overridden rows stand."""
    earlier = list_earlier_versions(silver.engine, silver.spec, silver.files, silver.plan)
    extract_ids = set()
    for index, step in enumerate(silver.plan):
        if step.extract_id in extract_ids:
            earlier[index] = (*earlier[index], ())
        extract_ids.add(step.extract_id)
    return earlier


def _revert_step(silver: SilverTable, index: int, versions: tuple[Version, ...]) -> SilverTable:
    """Return the table as it would be if step `index` had only `versions`."""
    step, plan = silver.plan[index], list(silver.plan)
    blind = step.snapshot and any(find_unmatched_holds(silver, verdicts(silver), set(versions[0])).values())
    plan[index] = replace(step, files=versions[0], earlier=versions[1:], blind=blind)
    return silver.with_plan(plan)
