"""Running one integrity check on source tables, over the rows that a change can have touched."""

from collections.abc import Mapping

from crisp_assets.programme.rules import Check
from crisp_assets.silver import archive, holds, integrity
from crisp_assets.silver.extracts import File
from crisp_assets.silver.partners import standing_at
from crisp_assets.silver.readability import stated_at
from crisp_assets.silver.statements import standing, statements
from crisp_assets.silver.table import SilverTable
from crisp_assets.warehouse.ledger import WAIVER_UNDONE
from crisp_assets.warehouse.sql import Sql, all_of, among, union_all
from crisp_assets.warehouse.storage import AFTER_TIME

# By table name, the reaches that changed: None for all. A table that did not change is left out.
type Changed = Mapping[str, Sql | None]

_AS_SENT = t"stage <> 'row'"


def tables_read(check: Check) -> set[str]:
    """The tables that a row is compared with."""
    if check.kind == "sql":
        return set(check.reads) | {check.table}
    return {check.table} if check.kind == "unique" else {check.other_table} if check.other_table else set()


def settle_check(silver: SilverTable, check: Check, failures: Sql, tried: Sql = t"false") -> int:
    """Call `holds.settle` for `check`.

    A hold that an undone waiver reopened stops nothing once its file is loaded, or its row could never be withdrawn.
    """
    stage, stops = "conform" if check.runs_on == "conform" else "check", check.on_failure == "stop"
    excluded_count = holds.settle(silver, stage, failures, tried, stops=stops)
    if stops and excluded_count:
        silver.engine.run(t"""
            UPDATE crisp_ledger.hold SET stops = false
            WHERE stops AND event_id IN (SELECT event_id FROM crisp_ledger.event WHERE kind = {WAIVER_UNDONE})
              AND {archive.file_of(t"row_id")} IN (SELECT file_id FROM crisp_ledger.file WHERE loaded)
        """)
    return excluded_count


class CheckRun:
    def __init__(self, check: Check, tables: Mapping[str, SilverTable], changed: Changed) -> None:
        self.check, self.tables, self.changed = check, tables, changed
        self.own, self.engine = tables[check.table], tables[check.table].engine
        self.other = tables[check.other_table or check.table]
        self.mine = t"stage = 'check' AND rule_id = {check.rule_id}"
        self.sides = [
            (self.own, [a for a, _ in integrity.pairs(check)]),
            (self.other, [b for _, b in integrity.pairs(check)]),
        ]
        whole = check.kind == "sql" or any(changed.get(silver.spec.name, t"") is None for silver, _ in self.sides)
        if whole or check.kind == "condition":
            self.touched = None
            self.own_rows = self.own.pick(None if whole else changed[check.table])
            self.other_rows = self.other.rows()
        else:
            self.touched = self._values(0, 1)
            self.own_rows, self.other_rows = (self._rows_having(side, self.touched) for side in (0, 1))
        self.whole = whole

    def judge(self, files: list[File], since_event: int) -> None:
        """Holds the new rows that fail, each against the other table as of its own system time.

        A row that could not be read until after `since_event` is new too, since no check has seen it.
        """
        own = self.own
        freed = holds.held_rows(own, t"stage = 'row' AND decision IN ('load', 'passed') AND event_id > {since_event}")
        if self.check.on_failure == "warn" or not (files or self.engine.count(freed)):
            return
        snapshots = (f.file_id for f in own.files.values() if own.spec.extract == "snapshot" and not f.changes)
        new = t"""(
            SELECT *, {self._identity(own)} AS _identity, {stated_at(own, archive.from_files(snapshots))} AS _at
            FROM {self.own_rows}
            WHERE ({archive.from_files(file.file_id for file in files)} OR _row_id IN {freed}) AND NOT _deleted
              AND _row_id NOT IN {holds.held_rows(own, t"stage = 'row' AND {holds.UNDECIDED}")}
        )"""
        if self.check.kind == "sql":  # one query cannot be asked at a different time for each row
            origins = self.engine.column(t"SELECT DISTINCT {archive.file_of(t'_row_id')} FROM {freed}")
            times = sorted({file.time(own.zone) for file in (*files, *(own.files[f] for f in origins))})
            found = [self._failing(t"(FROM {new} WHERE _extract_time = {time})", t"{time}") for time in times]
            failures = t"({union_all(t'FROM {part}' for part in found)})"
        else:
            failures = self._failing(new, AFTER_TIME)
        settle_check(self.own, self.check, failures)

    def retry_and_report(self, rules_changed: bool) -> None:
        """Reads the latest: lets go of held rows that now pass, and reports the failing rows that are not held."""
        check = self.check
        tried = t"{self.mine} AND {holds.UNDECIDED if rules_changed else holds.OPEN}"
        if not rules_changed and not tables_read(check) & self.changed.keys():
            tried = t"false"
        elif self.touched is not None:
            compared = self._matching(0, self.own_rows, self._values(1))
            tried = t"{tried} AND row_id IN (SELECT _row_id FROM {compared})"
        self.retry_holds(tried)

    def retry_holds(self, tried: Sql) -> None:
        """Retry the holds that meet the condition `tried` against the latest rows, and update the findings."""
        check, engine = self.check, self.engine
        present = t"SELECT _row_id FROM {standing(statements(self.own, self.own_rows, _AS_SENT))} WHERE _until IS NULL"
        looked_at = self._matching(0, self.own_rows, self.touched) if self.touched is not None else self.own_rows
        subject = t"""(
            SELECT *, {self._identity(self.own)} AS _identity, {AFTER_TIME} AS _at FROM {looked_at}
            WHERE NOT _deleted AND _row_id IN ({present} UNION ALL FROM {holds.held_rows(self.own, tried)})
        )"""
        failures = engine.temp("failures", t"FROM {self._failing(subject, AFTER_TIME)}")
        still = (
            t"(FROM {failures} WHERE {check.on_failure != 'warn'} AND _row_id IN {holds.held_rows(self.own, tried)})"
        )
        settle_check(self.own, check, still, tried)
        stale = t"true" if self.whole else t"row_id IN (SELECT _row_id FROM {looked_at}) OR NOT {self._in_force()}"
        settled = holds.held_rows(self.own, t"{self.mine} AND decision IS DISTINCT FROM 'passed'")
        engine.run(t"""
            DELETE FROM crisp_ledger.finding WHERE rule_id = {check.rule_id} AND ({stale});
            INSERT INTO crisp_ledger.finding
            SELECT {check.rule_id}, {check.feed}, {check.table}, _row_id, min(message), min(compared)
            FROM {failures} ANTI JOIN {settled} USING (_row_id) GROUP BY _row_id
        """)

    def _in_force(self) -> Sql:
        return among(archive.file_of(t"row_id"), (file.file_id for file in self.own.archived()))

    def _failing(self, subject: Sql, at: Sql) -> Sql:
        check, own = self.check, self.own.spec.columns
        self.engine.use_zone(self.own.zone)
        if check.kind == "sql":
            views = {
                name: t"""(
                    SELECT {list(self.tables[name].spec.columns):name}
                    FROM {self._stated(self.tables[name], self.tables[name].rows(), _AS_SENT)} AS o
                    WHERE {standing_at(at, "o")}
                    QUALIFY row_number() OVER (PARTITION BY _identity) = 1
                )"""
                for name in sorted(tables_read(check))
            }
            return integrity.failing_sql(self.engine, check, subject, views, own)
        # A total or a duplicate is a matter of what the source sent, but only an accepted row can be a partner.
        ignoring = t"false" if check.kind in ("agrees", "references") and self.other is not self.own else _AS_SENT
        other = self._stated(self.other, self.other_rows, ignoring)
        return integrity.failing(self.engine, check, subject, other, own, self.other.spec.columns)

    def _stated(self, silver: SilverTable, rows: Sql, ignoring: Sql) -> Sql:
        stated = standing(statements(silver, rows, ignoring))
        if silver.spec.extract == "patch" or (silver.spec.extract == "append" and silver.spec.key):
            stated = _latest_of_each(silver, stated)
        identity = self._identity(silver)
        if silver.spec.extract == "append" and not silver.spec.key:  # files archived as snapshots can share a row
            identity = t"{identity} + (CAST(_in_file - {archive.file_of(t'_row_id')} AS HUGEINT) << 64)"
        return t"(SELECT *, {identity} AS _identity FROM {stated} WHERE NOT _deleted)"

    @staticmethod
    def _identity(silver: SilverTable) -> Sql:
        """Identical rows under one key are one row."""
        return silver.content() if silver.spec.key else t"_row_id"

    def _join_values(self, side: int) -> list[Sql]:
        (own, mine), (other, theirs) = self.sides
        kinds = [(own.spec.columns[a], other.spec.columns[b]) for a, b in zip(mine, theirs, strict=True)]
        return [integrity.comparable(t"{c:name}", *kind) for c, kind in zip(self.sides[side][1], kinds, strict=True)]

    def _values(self, *sides: int) -> Sql:
        """The join values that the changed rows of these sides have, or had."""
        selects = []
        for side in sides:
            silver, values = self.sides[side][0], self._join_values(side)
            reaches = self.changed.get(silver.spec.name)
            rows = silver.rows(
                [] if reaches is None else [f for f in silver.files.values() if f.judged or f.state == "admitted"],
                reaches=reaches,
            )
            selects.append(t"SELECT {[t'{v} AS {f"_value_{n}":name}' for n, v in enumerate(values)]} FROM {rows}")
        return self.engine.temp("values", t"SELECT DISTINCT * FROM ({union_all(selects)})")

    def _matching(self, side: int, rows: Sql, values: Sql) -> Sql:
        on = all_of(t"{v} IS NOT DISTINCT FROM {f'_value_{n}':name}" for n, v in enumerate(self._join_values(side)))
        return t"(SELECT * FROM {rows} SEMI JOIN {values} ON {on})"

    def _rows_having(self, side: int, values: Sql) -> Sql:
        silver = self.sides[side][0]
        reaches = t"SELECT DISTINCT _reach FROM {self._matching(side, silver.rows(), values)}"
        return silver.pick(self.engine.temp("reaches", reaches))


def _latest_of_each(silver: SilverTable, stated: Sql) -> Sql:
    """Statements that stand side by side still replace one another, for a check, where they give one key and period."""
    spec = silver.spec
    periods = [e for a in spec.conform[:1] for e in (a.valid_from, a.valid_to, a.valid_through) if e]
    same_thing = sorted({*spec.key, *(c for e in periods for c in e.columns if c in spec.columns)})
    return t"""(
        SELECT * REPLACE (min(_since) OVER (
            PARTITION BY {same_thing:name} ORDER BY _time, _sequence NULLS FIRST, _step
            GROUPS BETWEEN 1 FOLLOWING AND 1 FOLLOWING
        ) AS _until) FROM {stated}
    )"""
