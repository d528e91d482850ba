"""What calamine does not report about an xlsx file, found by scanning its XML.

That is: a sheet's size before it is loaded, formulas that were never calculated, the date system, and the
number formats that show leading zeros, a percentage or a currency.
"""

import posixpath
import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import reduce
from xml.etree import ElementTree

from crisp_assets.errors import RefusedFile
from crisp_assets.silver.readers import limits
from crisp_assets.silver.values.currencies import SIGN_PATTERN, has_unlike_currencies

type Places[T] = dict[int, dict[int, T]]  # by row and then column, both from 0

_PIECE_BYTES = 16 << 20
_DENSE_CELLS = 100_000
_BUILT_IN_CODES: dict[str | None, str] = {"9": "0%", "10": "0.00%"}
_REFERENCE = re.compile(rb"""\br=["']([A-Z]+)(\d+)""")


@dataclass
class Hidden:
    uncalculated: Places[str] = field(default_factory=dict)  # the formula
    shown: Places[int | str] = field(
        default_factory=dict
    )  # the digits of a zero-padded number, `%`, or a currency sign


class Package:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        if (size := sum(member.file_size for member in archive.infolist())) > limits.WORKBOOK_BYTES:
            raise RefusedFile(
                f"the workbook unpacks to {size / 2**30:.1f} GiB, and the limit is {limits.WORKBOOK_BYTES >> 30} GiB: "
                "save the sheet as CSV"
            )
        if "xl/workbook.xml" not in archive.namelist():
            raise RefusedFile("the file is a zip archive and not an xlsx workbook: unpack it, or save it as xlsx")
        # calamine checks neither the sizes that the zip states nor all of its checksums.
        if archive.testzip():
            raise zipfile.BadZipFile
        book = self._xml("xl/workbook.xml")
        targets = {each.get("Id"): each.get("Target", "") for each in self._xml("xl/_rels/workbook.xml.rels")}
        self._members = {
            sheet.get("name"): posixpath.normpath(posixpath.join("/xl", targets[value])).lstrip("/")
            for sheet in book.iterfind("{*}sheets/{*}sheet")
            for attribute, value in sheet.items()
            if attribute.endswith("}id")
        }
        # Programs that cannot calculate ask for it on opening, and some of them store 0 as each formula's result.
        self._zero_is_a_stand_in = any(
            each.get("fullCalcOnLoad") in ("1", "true") for each in book.iterfind("{*}calcPr")
        )
        self.is_1904 = any(each.get("date1904") in ("1", "true") for each in book.iterfind("{*}workbookPr"))
        self._styles = self._read_styles()
        self._string_sizes = self._measure_shared_strings()
        self._longest_string = max(self._string_sizes, default=0)
        self._text_limit = max(limits.WORKBOOK_TEXT_BYTES, limits.WORKBOOK_TEXT_RATIO * size)
        self._text_bytes = self._rectangle_cells = self._filled_cells = 0  # of the sheets scanned so far

    def has_values(self, sheet: str) -> bool:
        return any(re.search(rb"<%b(?:v|is)>" % prefix, piece) for piece, prefix in self._pieces(self._members[sheet]))

    def scan(self, sheet: str) -> Hidden:
        """Refuses a sheet that is too large to load."""
        hidden, rows, columns = Hidden(), 0, 1
        for piece, prefix in self._pieces(self._members[sheet]):
            self._filled_cells += (filled_count := piece.count(b"</%bc>" % prefix))
            # A dense piece is taken to reach column Z, which saves listing its cells.
            is_dense = filled_count > _DENSE_CELLS
            columns = max(columns, 26 * is_dense)
            filled_cell = rb"<%bc [^>]*?\br=.([A-Z]{%d,3})\d[^>/]*>" % (prefix, 1 + is_dense)
            if not is_dense or re.search(rb"r=.[A-Z][A-Z]", piece):
                columns = max(columns, *(_column(letters) + 1 for letters in {b"A", *re.findall(filled_cell, piece)}))
            if (last := piece.rfind(b"</%bc>" % prefix)) >= 0:
                reference = _REFERENCE.search(piece, piece.rfind(b"<%bc " % prefix, 0, last), last)
                rows = max(rows, int(reference[2]) if reference else 0)
            if columns > limits.COLUMNS or rows * columns > limits.SHEET_CELLS:
                raise RefusedFile(
                    f"sheet {sheet} reaches row {rows:,} and column {columns:,}, and the limits are "
                    f"{limits.COLUMNS:,} columns and {limits.SHEET_CELLS:,} cells: clear stray cells, or save as CSV"
                )
            self._find_formulas(piece, prefix, hidden)
            self._find_styled(piece, prefix, hidden)
            self._count_text(piece, prefix, filled_count)
        self._rectangle_cells += rows * columns
        if self._rectangle_cells > max(limits.SPARSE_SHEET_CELLS, limits.SPARSE_SHEET_RATIO * self._filled_cells):
            raise RefusedFile(
                f"sheet {sheet} reaches row {rows:,} and column {columns:,} with few values. Over "
                f"{limits.SPARSE_SHEET_CELLS:,} cells, one in {limits.SPARSE_SHEET_RATIO} must be filled: clear stray "
                "cells, or name another sheet in `layout.sheet`"
            )
        return hidden

    def _count_text(self, piece: bytes, prefix: bytes, filled_count: int) -> None:
        """calamine copies a shared string into each cell that uses it."""
        if self._longest_string * filled_count <= limits.WORKBOOK_TEXT_RATIO * len(piece):
            return
        indexes = map(int, re.findall(rb"""\bt=["']s["'][^>]*>\s*<%bv>\s*(\d{1,9})""" % prefix, piece))
        self._text_bytes += sum(self._string_sizes[index] for index in indexes if index < len(self._string_sizes))
        if self._text_bytes > self._text_limit:
            raise RefusedFile(
                f"the workbook repeats long texts, to over {limits.WORKBOOK_TEXT_BYTES >> 20} MiB and over "
                f"{limits.WORKBOOK_TEXT_RATIO} times its unpacked size, which is the limit: save the sheet as CSV"
            )

    def _measure_shared_strings(self) -> list[int]:
        member = next((name for name in self._archive.namelist() if name.lower() == "xl/sharedstrings.xml"), None)
        return [len(each) for each in re.split(rb"<(?:\w+:)?si\b", self._archive.read(member))[1:]] if member else []

    def _find_formulas(self, piece: bytes, prefix: bytes, hidden: Hidden) -> None:
        if b"<%bf" % prefix not in piece:
            return
        stand_in = rb"(?:0|0\.0)?" if self._zero_is_a_stand_in else b""
        pattern = rb"<@c\b([^>]*)>\s*<@f\b[^>]*?(?:/>|>([^<]*)</@f>)\s*(<@v\s*/>|<@v>%b</@v>)?\s*</@c>" % stand_in
        for attributes, formula, result in re.findall(pattern.replace(b"@", prefix), piece):
            if result and re.search(rb"\bt=.str", attributes):
                continue  # calculated, and its result is empty text
            if not _record(hidden.uncalculated, attributes, f"={formula.decode(errors='replace')}"):
                raise RefusedFile("the workbook has formulas that were never calculated: open it in Excel and save it")

    def _find_styled(self, piece: bytes, prefix: bytes, hidden: Hidden) -> None:
        if self._styles:
            pattern = rb"""<%bc( [^>]*?\bs=.(%b)["'][^>/]*)>""" % (prefix, b"|".join(self._styles))
            for attributes, style in re.findall(pattern, piece):
                _record(hidden.shown, attributes, self._styles[style])

    def _read_styles(self) -> dict[bytes, int | str]:
        """Return what each style shows beside the number. Currency signs count only if the workbook has unlike ones."""
        if "xl/styles.xml" not in self._archive.namelist():
            return {}
        styles = self._xml("xl/styles.xml")
        codes = {each.get("numFmtId"): each.get("formatCode", "") for each in styles.iterfind("{*}numFmts/{*}numFmt")}
        used = [(_BUILT_IN_CODES | codes).get(each.get("numFmtId"), "") for each in styles.iterfind("{*}cellXfs/{*}xf")]
        shown: dict[bytes, int | str] = {}
        signs: dict[bytes, str] = {}
        for index, code in enumerate(used):
            if re.fullmatch("00+", code):
                shown[b"%d" % index] = len(code)
            elif "%" in re.sub(r'"[^"]*"|\\.', "", code):
                shown[b"%d" % index] = "%"
            elif sign := re.search(SIGN_PATTERN, re.sub(r"\[\$([^-\]]*)[^\]]*\]|\\", r"\1", code)):
                signs[b"%d" % index] = sign[0]
            elif re.search(r"\[\$[^-\]]", code):
                signs[b"%d" % index] = "¤"  # any other currency
        return shown | signs if has_unlike_currencies(signs.values()) else shown

    def _xml(self, member: str) -> ElementTree.Element:
        return ElementTree.fromstring(self._archive.read(member))

    def _pieces(self, member: str) -> Iterator[tuple[bytes, bytes]]:
        """The XML, cut between rows, with the namespace prefix of its tags."""
        with self._archive.open(member) as stream:
            rest = stream.read(_PIECE_BYTES)
            root = re.search(rb"<(\w+:)worksheet", rest[:4096])
            prefix = root[1] if root else b""
            while more := stream.read(_PIECE_BYTES):
                piece, end, rest = (rest + more).rpartition(b"</%brow>" % prefix)
                yield (piece, prefix) if end else (rest, prefix)
                rest = rest if end else b""
            yield rest, prefix


def _record[T](places: Places[T], attributes: bytes, value: T) -> bool:
    if reference := _REFERENCE.search(attributes):
        places.setdefault(int(reference[2]) - 1, {})[_column(reference[1])] = value
    return bool(reference)


def _column(letters: bytes) -> int:
    return reduce(lambda number, letter: number * 26 + letter - ord("A") + 1, letters, 0) - 1
