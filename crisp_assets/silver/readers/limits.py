"""Input past these limits is refused. docs/files.md states them."""

LINE_BYTES = 4 << 20
COLUMNS = 2_000
ROWS_ABOVE_HEADER = 200
JSON_DEPTH = 100
WORKBOOK_BYTES = 2 << 30  # unpacked
SHEET_CELLS = 100_000_000  # rows times columns, since a sheet is held as a rectangle
# A sheet with over SPARSE_SHEET_CELLS in its rectangle must have a value in one of every SPARSE_SHEET_RATIO.
SPARSE_SHEET_CELLS, SPARSE_SHEET_RATIO = 5_000_000, 100
# Cells with over WORKBOOK_TEXT_BYTES in all may hold no more than WORKBOOK_TEXT_RATIO times the unpacked size.
WORKBOOK_TEXT_BYTES, WORKBOOK_TEXT_RATIO = 256 << 20, 10
