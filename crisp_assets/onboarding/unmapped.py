"""The natives that have no map row, with the codes that come nearest. Nothing here stamps."""

from collections.abc import Sequence

from crisp_assets.programme.formats.csv_file import NOTES
from crisp_assets.publish.sources import unknowns
from crisp_assets.rules.passes import folded
from crisp_assets.warehouse.database import Warehouse
from crisp_assets.warehouse.sql import Sql, inline_table, union_all

_NEAR, _SHOWN = 0.7, 3


def unmapped(warehouse: Warehouse, source: str | None) -> Sql:
    """A row for each native of each column. `core_code` is filled only where the spelling leaves no doubt."""
    programme = warehouse.programme
    vocabularies = inline_table(
        dict.fromkeys(("entity", "column_name", "vocabulary"), "VARCHAR"),
        ((e.name, n, c.vocabulary) for e in programme.entities.values() for n, c in e.columns.items() if c.mapped),
    )
    # A native that holds for another source, feed or time is a hint and no more.
    spellings = inline_table(
        {"vocabulary": "VARCHAR", "spelling": "VARCHAR", "code": "VARCHAR", "own": "VARCHAR", "firm": "BOOLEAN"},
        (
            (r.vocabulary, r.native_value or r.core_code, r.core_code, r.scope_source_system, not limited)
            for r in programme.vocabulary
            for limited in [r.scope_feed or r.applies_from or r.applies_until]
        ),
    )
    unknown = union_all(
        t"SELECT *, {earlier} AS earlier FROM {unknowns(warehouse, each, earlier)}"
        for each in ([source] if source else programme.sources)
        for earlier in (False, True)
    )
    return t"""
        WITH natives AS (
            SELECT source_system, vocabulary, entity, column_name, min(trim(native)) AS native,
                CAST(coalesce(sum(facts) FILTER (NOT earlier), 0) AS BIGINT) AS facts,
                CAST(coalesce(sum(facts) FILTER (earlier), 0) AS BIGINT) AS earlier_rows,
                sum(amount) FILTER (NOT earlier) AS amount
            FROM ({unknown}) AS unknown JOIN {vocabularies} USING (entity, column_name)
            GROUP BY source_system, vocabulary, entity, column_name, {folded(t"unknown.native")}
        ),
        scored AS (
            SELECT source_system, vocabulary, native, code,
                max(jaro_winkler_similarity({_letters(t"native")}, {_letters(t"spelling")})) AS likeness,
                bool_or({_letters(t"native")} = nullif({_letters(t"spelling")}, '')
                    AND firm AND coalesce(own = source_system, true)) AS same
            FROM natives JOIN {spellings} USING (vocabulary) GROUP BY source_system, vocabulary, native, code
        ),
        nearest AS (
            SELECT source_system, vocabulary, native,
                array_to_string(list(code ORDER BY likeness DESC, code)[:{_SHOWN}], ', ') AS nearest_codes,
                CASE WHEN count(*) FILTER (same) = 1 THEN min(code) FILTER (same) END AS core_code
            FROM (
                FROM scored
                QUALIFY likeness >= {_NEAR}
                    OR count(*) OVER (PARTITION BY source_system, vocabulary, native) <= {_SHOWN}
            ) GROUP BY source_system, vocabulary, native
        )
        SELECT source_system, vocabulary, entity, column_name AS "column", native, facts AS "rows",
            CAST(amount AS DECIMAL(38,2)) AS amount, earlier_rows, nearest_codes, core_code
        FROM natives LEFT JOIN nearest USING (source_system, vocabulary, native)
        ORDER BY source_system, vocabulary, facts DESC, native, entity, column_name
    """


def as_map_rows(warehouse: Warehouse, listing: Sql, columns: Sequence[str]) -> Sql:
    """The listing as one MAP row for each native, with these columns of `source_value_map.csv`."""
    families = [row.vocabulary for row in warehouse.programme.vocabulary if row.spec_entity]
    by_entity = t"list_contains(CAST([{sorted(set(families))}] AS VARCHAR[]), vocabulary)"
    scope = t"source_system" if "scope_source_system" in columns else t"NULL"
    cells = {
        "row_kind": t"'MAP'",
        "spec_type": t"CASE WHEN NOT {by_entity} THEN vocabulary END",
        "spec_entity": t"CASE WHEN {by_entity} THEN vocabulary END",
        "scope_source_system": t"scope",
        "native_value": t"min(native)",
        "core_code": t"CASE WHEN count(core_code) = count(*) AND count(DISTINCT core_code) = 1 THEN min(core_code) END",
    } | dict.fromkeys(NOTES, t"'nearest: ' || min(nearest_codes)")
    chosen = [t"CAST({cells.get(name, t'NULL')} AS VARCHAR) AS {f'cell_{n}':name}" for n, name in enumerate(columns)]
    return t"""
        SELECT {chosen} FROM (SELECT *, {scope} AS scope FROM ({listing}))
        GROUP BY scope, vocabulary, {folded(t"native")} ORDER BY vocabulary, scope, min(native)
    """


def _letters(text: Sql) -> Sql:
    """Without case, accents, spaces or underscores. Signs are kept, since `A+` is not `A-`."""
    return t"regexp_replace(lower(strip_accents({text})), '[\\s_]', '', 'g')"
