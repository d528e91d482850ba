"""What a file says of a cell beside its text.

A row's `_plain` lists each marked cell as `,<mark><header>,`. What a mark means for the row depends on the table, so it
is worked out when the archive is read, and follows a release.
"""

from crisp_assets.warehouse.sql import Sql

NUMBER = ""
MERGED = "^"  # it repeats the cell above, with which it is merged
PERCENT = "%"  # a number that the workbook shows as a percentage
ERROR = "!"
FORMULA = "="  # with no stored result
FAULTS = {
    ERROR: "is an error cell: correct it in the workbook",
    FORMULA: "is a formula that was never calculated: open the workbook in Excel and save it",
}
# Every row of a workbook has one of these, with no header. Each names the workbook's date system.
EPOCH_1900, EPOCH_1904 = "@1900", "@1904"
NO_HEADER = "no header"  # only in a file's `marks`: it has no header row, and so no rows
MALFORMED = "malformed: "  # starts the problem of a row whose cells, and so its key, cannot be trusted
NUMBERS = ("integer", "decimal", "double")


def has(mark: str, header: str = "") -> Sql:
    return t"coalesce(contains(_plain, {f',{mark}{header},'}), false)"
