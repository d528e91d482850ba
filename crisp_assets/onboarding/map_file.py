"""The user's own `source_value_map.csv`, so that new rows can be written to fit under its header."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from zoneinfo import ZoneInfo

from crisp_assets.programme.formats.csv_file import Shape, read_csv
from crisp_assets.programme.formats.folder import Folder
from crisp_assets.programme.names import snake_case
from crisp_assets.programme.problems import Problems
from crisp_assets.programme.readers.vocabulary import FILE, read_vocabulary
from crisp_assets.programme.rules import SOURCE_SYSTEM, TIMEZONE, VocabularyRow

_COLUMNS = ("row_kind", "spec_type", "spec_entity", "scope_source_system", "native_value", "core_code")


@dataclass(frozen=True)
class MapFile:
    header: Sequence[str] = _COLUMNS  # as written
    delimiter: str = ","
    rows: list[VocabularyRow] = field(default_factory=list)

    @property
    def columns(self) -> list[str]:
        return [snake_case(cell) for cell in self.header]

    def text(self, rows: Iterable[Sequence[str]]) -> str:
        csv.writer(text := io.StringIO(), delimiter=self.delimiter, lineterminator="\n").writerows(rows)
        return text.getvalue()

    def rows_for_feed(self, feed: str, zone: str) -> list[list[str]]:
        """The rows that a new feed needs before it can load: its source system and its zone."""
        needed: list[Mapping[str, str]] = []
        for vocabulary, code in ((SOURCE_SYSTEM, feed.upper()), (TIMEZONE, zone)):
            own = [row for row in self.rows if row.vocabulary == vocabulary]
            named = {"spec_type" if "spec_type" in self.columns else "spec_entity": vocabulary, "core_code": code}
            if not any(feed.lower() in ((r.native_value or "").lower(), (r.scope_feed or "").lower()) for r in own):
                if not any(row.core_code == code for row in own):
                    needed.append({"row_kind": "CATALOGUE", **named})
                needed.append({"row_kind": "MAP", "native_value": feed, **named})
        return [[row.get(column, "") for column in self.columns] for row in needed]


def read_map_file(rules_data: Path) -> MapFile:
    """What can be read of it. Its mistakes are for `crisp rules check` to report."""
    folder = Folder(rules_data, Problems())
    sheet = read_csv(folder, FILE, Shape(dict.fromkeys(_COLUMNS, str), (), open=True))
    if not sheet.records:
        return MapFile()
    header = (folder.text(FILE) or "").split("\n")[sheet.header.line - 1]
    delimiter = max(",;\t|", key=header.count)
    cells = next(csv.reader([header], delimiter=delimiter, skipinitialspace=True))
    return MapFile(cells, delimiter, read_vocabulary(folder, ZoneInfo("UTC")).rows)
