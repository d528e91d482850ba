"""Finding the columns whose amounts have unlike currency signs. Reading drops a sign, so they would be added up."""

from collections import defaultdict
from collections.abc import Iterable

from crisp_assets.silver import archive
from crisp_assets.silver.extracts import lineage
from crisp_assets.silver.table import SilverTable
from crisp_assets.silver.values.currencies import SIGN_PATTERN, has_unlike_currencies
from crisp_assets.warehouse.sql import Sql, any_of

MESSAGE = (
    "has a currency sign, and other rows of its file have another. If another column gives each row's currency, "
    "give this one the `formats` entry any_currency"
)


def find_mixed_currencies(silver: SilverTable, file_ids: Iterable[int]) -> dict[str, list[int]]:
    """Return, for each amount column, those of `file_ids` in which it has unlike signs."""
    spec, home, engine = silver.spec, silver.warehouse.home, silver.engine
    columns = sorted(column for column in silver.numeric_columns if column not in spec.formats)
    files = [silver.files[file_id] for file_id in file_ids]
    mixed: dict[str, list[int]] = defaultdict(list)
    if not columns or not files:
        return mixed
    signs = [extract_sign(t"{column:name}") for column in columns]
    for file_id in engine.column(t"""
        SELECT DISTINCT {archive.file_of(t"_row_id")} FROM {archive.text_rows(home, spec, files)}
        WHERE {any_of(t"{sign} IS NOT NULL" for sign in signs)}
    """):
        chain = [silver.files[ancestor] for ancestor in lineage(silver.files, [file_id])]
        combinations = engine.rows(t"""
            SELECT DISTINCT {signs} FROM {archive.text_rows(home, spec, chain)} AS cells
            ANTI JOIN {archive.dropped_rows(home, chain)} AS dropped USING (_row_id) WHERE _problem IS NULL
        """)
        for index, column in enumerate(columns):
            if has_unlike_currencies({row[index] for row in combinations} - {None}):
                mixed[column].append(file_id)
    return mixed


def extract_sign(text: Sql) -> Sql:
    return t"CASE WHEN try_cast({text} AS DOUBLE) IS NULL THEN nullif(regexp_extract({text}, {SIGN_PATTERN}), '') END"
