"""Printing a query's rows. Only `table` shortens, and text stays text in a spreadsheet."""

import io
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import date
from pathlib import Path
from typing import IO, Any

import click

from crisp_assets.cli.base import FORMATS
from crisp_assets.cli.console import queue_file
from crisp_assets.errors import UsageError
from crisp_assets.publish.marts import write_parquet
from crisp_assets.warehouse.engine import Engine, is_number
from crisp_assets.warehouse.sql import Sql, portable

TABLE_ROWS, TABLE_WIDTH = 100, 90
SHEET_ROWS, SHEET_DIGITS = 1_048_575, 15


def chosen_format(form: str | None, output: Path | None) -> str:
    ending = output.suffix[1:].lower() if output else ""
    form = form or (ending if ending in FORMATS else "table")
    if form in ("parquet", "xlsx") and not output and sys.stdout.isatty():
        raise UsageError(f"--format {form} is not text: give --output FILE.")
    return form


def show(engine: Engine, query: Sql, form: str | None, output: Path | None, brief: tuple[str, ...] = ()) -> None:
    """`brief` names columns that a table leaves out."""
    form = chosen_format(form, output)
    engine.run(t"SET preserve_insertion_order = true")
    types = engine.types(t"FROM ({query})")
    with _destination(output) as path:
        if form == "parquet":
            write_parquet(engine, query, path, {})
        elif form == "xlsx":
            _write_sheet(engine, query, types, path)
        elif form == "table":
            path.write_text(_table(engine, query, {n: kind for n, kind in types.items() if n not in brief}), "utf-8")
        else:
            cell, options = (
                (_csv_cell, t"FORMAT csv, HEADER") if form == "csv" else (portable, t"FORMAT json, ARRAY true")
            )
            columns = [t"{cell(name, kind)} AS {name:name}" for name, kind in types.items()]
            engine.copy(t"SELECT {columns} FROM ({query})", path, t"{options}, COMPRESSION none")


def write_text(text: str, output: Path | None) -> None:
    """Write `text` as UTF-8 to the file `output`, which only its owner can read, or to standard output."""
    _write_content(io.BytesIO(text.encode()), output)


@contextmanager
def _destination(output: Path | None) -> Iterator[Path]:
    """Nothing is printed or overwritten unless the whole query succeeds."""
    with tempfile.TemporaryDirectory() as folder:
        yield (path := Path(folder) / "rows")
        _write_content(path.open("rb"), output)  # the open file outlasts its directory


def _write_content(content: IO[bytes], output: Path | None) -> None:
    """Write `content` and close it. A pipe is written after the command has released the warehouse."""
    if output and output.exists() and not output.is_file():
        click.get_current_context().call_on_close(lambda: _copy_to_private_file(content, output))
    elif output:
        _copy_to_private_file(content, output)
    elif sys.stdout.isatty():
        with io.TextIOWrapper(content, "utf-8") as decoded:  # as text, so that control characters are escaped
            while text := decoded.read(1 << 20):
                sys.stdout.write(text)
    else:
        queue_file(content)


def _copy_to_private_file(content: IO[bytes], output: Path) -> None:
    """Create `output` with mode 0600. An existing file that excludes other users keeps its mode, for its group."""
    with content, open(output, "wb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
        if output.is_file() and output.stat().st_mode & 0o007:
            with suppress(PermissionError):  # the file has another owner, or its file system has no modes
                output.chmod(0o600)
        shutil.copyfileobj(content, file)


def _csv_cell(name: str, kind: str) -> Sql:
    """Text that a spreadsheet would run as a formula gets an apostrophe before it. A signed number is left alone."""
    if kind != "VARCHAR":
        return portable(name, kind)
    runs, number = r"^\s*[=@+-]|^[\t\r]", r"\s*[+-][\d.,]*"
    formula = t"regexp_matches({name:name}, {runs}) AND NOT regexp_full_match({name:name}, {number})"
    return t"CASE WHEN {formula} THEN '''' || {name:name} ELSE {name:name} END"


def _texts(engine: Engine, query: Sql, types: dict[str, str], limit: int) -> list[tuple[Any, ...]]:
    columns = [t"CAST({portable(name, kind)} AS VARCHAR)" for name, kind in types.items()]
    return engine.rows(t"SELECT {columns} FROM ({query}) LIMIT {limit + 1}")


def printable(text: str) -> str:
    """A source's text sends no control codes to the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def _table(engine: Engine, query: Sql, types: dict[str, str]) -> str:
    def short(text: str | None) -> str:
        shown = printable(text or "")
        return shown if len(shown) <= TABLE_WIDTH else f"{shown[: TABLE_WIDTH - 1]}…"

    found = _texts(engine, query, types, TABLE_ROWS)
    rows = [[short(cell) for cell in row] for row in (types, *found[:TABLE_ROWS])]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    align = [str.rjust if is_number(kind) else str.ljust for kind in types.values()]
    lines = [
        "  ".join(pad(cell, width) for pad, cell, width in zip(align, row, widths, strict=True)).rstrip()
        for row in rows
    ]
    total = engine.count(t"({query})") if len(found) > TABLE_ROWS else len(found)
    shortened = f"; the first {TABLE_ROWS} are shown, and --format csv gives all" * (total > TABLE_ROWS)
    return "\n".join([*lines, f"({total:,} row{'s' * (total != 1)}{shortened})", ""])


def _write_sheet(engine: Engine, query: Sql, types: dict[str, str], path: Path) -> None:
    import xlsxwriter

    rows = _texts(engine, query, types, SHEET_ROWS)
    if len(rows) > SHEET_ROWS:
        raise UsageError(
            f"A sheet holds {SHEET_ROWS:,} rows, and there are more. Narrow the rows, or use --format csv."
        )
    with xlsxwriter.Workbook(path, {"constant_memory": True}) as workbook:
        sheet, bold = workbook.add_worksheet(), workbook.add_format({"bold": True})
        sheet.freeze_panes(1, 0)
        for column, (name, kind) in enumerate(types.items()):
            widest = max(len(text or "") for text in (name, *(row[column] for row in rows[:TABLE_ROWS])))
            style = workbook.add_format({"num_format": _cell_format(kind)})
            sheet.set_column(column, column, min(widest + 4, TABLE_WIDTH), style)
            sheet.write_string(0, column, name, bold)
        for line, row in enumerate(rows, 1):
            for column, (text, (name, kind)) in enumerate(zip(row, types.items(), strict=True)):
                if text is None:
                    continue
                digits = len(text.replace(".", "").strip("-0"))
                if kind in ("DOUBLE", "FLOAT") or (is_number(kind) and digits <= SHEET_DIGITS):
                    sheet.write_number(line, column, float(text))
                elif kind == "DATE" and len(text) == len("1900-03-01") and text >= "1900-03-01":  # a sheet's first
                    sheet.write_datetime(line, column, date.fromisoformat(text))
                elif sheet.write_string(line, column, text):
                    raise UsageError(f"Row {line:,} of {name} is too long for a cell. Use --format csv.")


def _cell_format(kind: str) -> str:
    if places := re.fullmatch(r"DECIMAL\(\d+,(\d+)\)", kind):
        return f"#,##0.{'0' * int(places[1])}".rstrip(".")
    return "yyyy-mm-dd" if kind == "DATE" else "General"
