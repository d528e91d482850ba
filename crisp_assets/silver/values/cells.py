"""A cell's text, with the evidence on how to read it."""

from dataclasses import dataclass
from typing import Self

from crisp_assets.silver import marks
from crisp_assets.warehouse.sql import Sql

EXCEL_EPOCH = t"TIMESTAMP '1899-12-30'"
# The day that serial number 0 means in the row's workbook, or NULL for a row of any other format.
WORKBOOK_EPOCH = t"""CASE WHEN {marks.has(marks.EPOCH_1900)} THEN {EXCEL_EPOCH}
    WHEN {marks.has(marks.EPOCH_1904)} THEN TIMESTAMP '1904-01-01' END"""


@dataclass(frozen=True)
class Cell:
    text: Sql
    value_format: str | None = None  # from the table's `formats`
    is_number: Sql = t"false"  # the file stores a number, so its decimal mark is a point whatever the feed says
    is_percent: Sql = t"false"  # the workbook shows that number as a percentage
    workbook_epoch: Sql = t"CAST(NULL AS TIMESTAMP)"

    @classmethod
    def from_column(cls, column: str, value_format: str | None = None, text: Sql | None = None) -> Self:
        """Describe the cell of `column` in a row that has `_plain`. `text` replaces the column itself."""
        is_number, is_percent = marks.has(marks.NUMBER, column), marks.has(marks.PERCENT, column)
        return cls(text or t"{column:name}", value_format, is_number, is_percent, WORKBOOK_EPOCH)
