"""Holding the rows that cannot be taken at their word, whatever the integrity checks say."""

from collections.abc import Iterator, Mapping
from datetime import timedelta

from crisp_assets.programme.types import INTEGER, TEXT
from crisp_assets.silver import archive, holds, mixed_currencies, values
from crisp_assets.silver.conversion import first_of
from crisp_assets.silver.extracts import File, Files, progress_of
from crisp_assets.silver.table import SilverTable
from crisp_assets.silver.values.texts import find_damage
from crisp_assets.warehouse.sql import Sql, among, any_of, inline_table, union_all

GRACE = timedelta(days=1)  # how far a source's clock may run ahead of ours
ROW_RULES = ("MALFORMED_ROW", "EMPTY_KEY", "UNREADABLE_VALUE", holds.FUTURE_TIME, "DELETED_AND_PRESENT")


def from_the_future(file: File, zone: str) -> bool:
    return file.time(zone) > file.arrived_at + GRACE


def find_arrival_timed_files(silver: SilverTable) -> Files:
    """Return the files whose time is from the warehouse's clock. It may be after `arrived_at`, since it only rises.

    A file dated after every `arrived_at` has that time from its name, under an earlier `time_from`.
    """
    if silver.spec.time_from != "arrival" or not silver.files:
        return {}
    limit = max(file.arrived_at for file in silver.files.values()) + GRACE
    return {file_id: file for file_id, file in silver.files.items() if file.time(silver.zone) <= limit}


def hold_unreadable(silver: SilverTable, files: list[File], retried: Sql) -> None:
    """Judges the rows that these files added, and those of the `retried` holds."""
    retried = t"stage = 'row' AND rule_id <> 'DELETED_AND_PRESENT' AND {retried}"
    spec = silver.spec
    unzoned = set(spec.columns) - {spec.system_time, *(spec.deleted.columns if spec.deleted else ())}
    candidates = [t"FROM {silver.rows(files, with_text=True, unzoned=unzoned)}"] if files else []
    file_ids = {file.file_id for file in files}
    if again := holds.rows_with_holds(silver, retried, with_text=True):
        file_ids.update(
            silver.engine.column(t"SELECT {archive.file_of(t'_row_id')} FROM {holds.held_rows(silver, retried)}")
        )
        candidates.append(t"FROM {again} WHERE NOT {archive.from_files(file.file_id for file in files)}")
    if candidates:
        mixed = mixed_currencies.find_mixed_currencies(silver, sorted(file_ids))
        holds.settle(silver, "row", t"({faults(silver, t'({union_all(candidates)})', mixed)})", tried=retried)
    _hold_deleted_and_present(silver, files)


def faults(silver: SilverTable, rows: Sql, mixed: Mapping[str, list[int]]) -> Sql:
    """Select the failures among `rows`. `mixed` has, by column, the files in which it has unlike currency signs."""
    spec = silver.spec
    naming = {*spec.key, *spec.scope} if spec.key else set(spec.columns)
    ordering = {spec.system_time, spec.sequence} & set(spec.columns)
    periods = [e for a in spec.conform for e in (a.valid_from, a.valid_to, a.valid_through) if e]
    dating = {column for expression in periods for column in expression.columns}
    # A row that deletes needs only to say what it deletes, and when.
    needed = naming | ordering | (spec.deleted.columns if spec.deleted else set())
    needed |= dating if spec.extract == "patch" else set()

    bad, messages, compared = {}, [], []
    for column in spec.columns:
        text = t"{f'_text_{column}':name}"
        if causes := list(_list_causes(silver, column, text, mixed.get(column, []))):
            fails = t"coalesce({any_of(test for test, _ in causes)}, false)"
            bad[column] = t"({fails} AND ({column in needed} OR NOT _deleted))"
            why = first_of([t"WHEN {test} THEN {message}" for test, message in causes])
            messages.append(t"CASE WHEN {bad[column]} THEN {f'{column} '} || {why} END")
            compared.append(t"CASE WHEN {bad[column]} THEN {f'{column}: '} || {text} END")
    undecidable = silver.converter.condition(spec.deleted, "deleted", default=False).problem
    unreadable = any_of([*bad.values(), t"{undecidable} IS NOT NULL"])
    unnamed = t"(_key IS NULL OR {any_of(test for column, test in bad.items() if column in naming)})"
    # Waiving loads an unreadable value as null, which would change the meaning of a key, a time or a period.
    vital = set(spec.key) | set(spec.scope) | ordering | dating
    unloadable = any_of([*(test for column, test in bad.items() if column in vital), t"{undecidable} IS NOT NULL"])

    arrival_timed = find_arrival_timed_files(silver)
    limits = inline_table(
        {"_file_id": "INTEGER", "latest": "TIMESTAMPTZ", "_snapshot": "BOOLEAN", "_arrival_timed": "BOOLEAN"},
        (
            (f.file_id, f.arrived_at + GRACE, spec.extract == "snapshot" and not f.changes, f.file_id in arrival_timed)
            for f in silver.files.values()
        ),
    )
    system_time = stated_at(silver, t"limits._snapshot")
    future = t"({system_time} > limits.latest AND NOT (limits._arrival_timed AND {system_time} = _extract_time))"
    empty = f"the key ({', '.join(spec.key or spec.scope)}) is empty"
    described = holds.failure(
        rule=t"""CASE WHEN _problem IS NOT NULL THEN 'MALFORMED_ROW' WHEN {unreadable} THEN 'UNREADABLE_VALUE'
            WHEN _key IS NULL THEN 'EMPTY_KEY' ELSE {holds.FUTURE_TIME} END""",
        message=t"""CASE WHEN _problem IS NOT NULL THEN regexp_replace(_problem, '^malformed: *', '')
            WHEN {unreadable} THEN concat_ws('; ', {[*messages, undecidable]})
            WHEN _key IS NULL THEN {empty} ELSE 'its system time is more than a day after it arrived' END""",
        compared=t"nullif(concat_ws('; ', {[t'NULL', *compared]}), '')",
        # A snapshot dated in the future must not retire keys either.
        key_unknown=t"{unnamed} OR (limits._snapshot AND {future})",
        loadable=t"_key IS NOT NULL AND NOT {unloadable} AND NOT ({future} AND (_problem IS NOT NULL OR {unreadable}))",
    )
    return t"""
        SELECT {described}
        FROM {rows} JOIN {limits} AS limits ON limits._file_id = {archive.file_of(t"_row_id")}
        WHERE _problem IS NOT NULL OR _key IS NULL OR {unreadable} OR {future}
    """


def _list_causes(silver: SilverTable, column: str, text: Sql, mixed_file_ids: list[int]) -> Iterator[tuple[Sql, Sql]]:
    """Yield each condition under which the `text` of `column` cannot be trusted, with its message."""
    spec, data_type = silver.spec, silver.spec.columns[column]
    cell = values.Cell.from_column(column, spec.formats.get(column), text)
    if data_type != TEXT:
        yield t"{column:name} IS NULL AND {text} IS NOT NULL", values.why_unreadable(cell, data_type, silver.feed)
    is_identifier = column in silver.clean_columns or column not in silver.numeric_columns or data_type == INTEGER
    for test, message in find_damage(cell, data_type, is_identifier):
        yield test, t"{message}"
    if column in silver.money_columns and not cell.value_format:
        yield cell.is_percent, t"'is shown as a percentage in the workbook, and the model takes it for money'"
    if mixed_file_ids:
        has_sign = t"{mixed_currencies.extract_sign(text)} IS NOT NULL"
        yield t"{archive.from_files(mixed_file_ids)} AND {has_sign}", t"{mixed_currencies.MESSAGE}"


def stated_at(silver: SilverTable, in_snapshot: Sql) -> Sql:
    """The system time of a row in the extract that first gave it."""
    column = silver.spec.system_time
    return (
        t"coalesce(CASE WHEN NOT {in_snapshot} THEN {column:name} END, _extract_time)" if column else t"_extract_time"
    )


def _hold_deleted_and_present(silver: SilverTable, files: list[File]) -> None:
    """A delete speaks for its whole key, so it cannot share a statement with a row that is not one.

    The two may be in different files, so an extract is judged whole whenever it gains or loses a file or a row.
    """
    spec, engine = silver.spec, silver.engine
    if spec.extract != "upsert" and not spec.change_files:
        return
    before = progress_of(engine, "silver", spec)
    discarded = holds.held_rows(silver, t"decision = 'discard' AND event_id > {before.event_id}")
    touched = {*engine.column(t"SELECT {archive.file_of(t'_row_id')} FROM {discarded}"), *(f.file_id for f in files)}
    followed = set(before.plan)
    steps = [s for s in silver.plan if not s.snapshot and (s not in followed or touched.intersection(s.files))]
    file_ids = [file_id for step in steps for file_id in step.files]
    tried = t"rule_id = 'DELETED_AND_PRESENT' AND {among(archive.file_of(t'row_id'), file_ids)}"
    if not file_ids or not (spec.deleted or engine.count(holds.held_rows(silver, tried))):
        return
    message = (
        "the key is both deleted and given at one system time. Give the table a `sequence` or `system_time` column"
    )
    statement = [
        t"_key",
        t"_extract_time",
        stated_at(silver, t"false"),
        *([t"{spec.sequence:name}"] if spec.sequence else []),
    ]
    gone = holds.held_rows(silver, t"decision = 'discard'")
    # A row that was loaded before its rival arrived gets no hold, so that the statement can fall back to it.
    unloaded = archive.from_files(file_id for file_id in file_ids if not silver.files[file_id].loaded)
    unaccepted = t"({unloaded} OR _row_id IN {holds.held_rows(silver, t'{tried} AND {holds.UNDECIDED}')})"
    failures = t"""(
        SELECT {holds.failure(t"'DELETED_AND_PRESENT'", t"{message}", loadable=t"false")}
        FROM {silver.rows(silver.files[file_id] for file_id in file_ids)}
        WHERE _key IS NOT NULL AND _row_id NOT IN {gone}
        QUALIFY count(DISTINCT _deleted) OVER (PARTITION BY {statement}) = 2
            AND {unaccepted} = bool_or({unaccepted}) OVER (PARTITION BY {statement})
    )"""
    discards = engine.count(gone)
    holds.settle(silver, "row", failures, tried=tried)
    if engine.count(gone) > discards:  # a resend repeats a discarded row, so its rivals have none
        holds.settle(silver, "row", failures, tried=tried)
