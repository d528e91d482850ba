"""What a review decides about a file's rows."""

from dataclasses import dataclass, field

import numpy as np

from crisp_assets.silver.readers.arrays import Integers, Mask
from crisp_assets.silver.readers.rows import Trailer, counted

DECLARE_TOTALS = "declare such rows under the table's `control_totals`, or give it `control_totals: []` if all are data"
_LISTED_LINES = 5


@dataclass
class Verdicts:
    total_lines: list[int] = field(default_factory=list)
    footer_lines: list[int] = field(default_factory=list)  # notes and section headings
    second_table_line: int | None = None  # nothing from this line on is data
    problems: dict[int, str] = field(default_factory=dict)  # by line, for the rows that are to be held
    discrepancy: str | None = None  # why the extract must wait
    trailer: Trailer | None = None
    has_subtotals: bool = False
    is_near_end: bool = True  # every verdict is on one of the file's last rows
    depends_on_settings: bool = False  # another key, other types or another `decimal` could change a verdict

    def report_discrepancy(self, reason: str) -> None:
        self.discrepancy, self.depends_on_settings = self.discrepancy or reason, True

    def hold_row(self, line: int, problem: str) -> None:
        self.problems[int(line)], self.depends_on_settings = problem, True

    def find_dropped(self, lines: Integers) -> Mask:
        is_dropped = np.isin(lines, [*self.total_lines, *self.footer_lines])
        return is_dropped if self.second_table_line is None else is_dropped | (lines >= self.second_table_line)

    def list_notes(self) -> list[str]:
        notes = [
            f"{counted(len(lines), noun)} left out, at {_format_lines(lines)}"
            for lines, noun in ((self.total_lines, "totals row"), (self.footer_lines, "heading or footer row"))
            if lines
        ]
        return notes + [f"a second table left out, from line {self.second_table_line}"] * bool(self.second_table_line)


def format_amount(value: float) -> str:
    whole, _, fraction = f"{value + 0.0:,.6f}".partition(".") if abs(value) < 1e8 else f"{value:,.2f}".partition(".")
    return f"{whole}.{fraction.rstrip('0').ljust(2, '0')}"


def describe_mismatch(line: int, column: str, stated: float, actual: float, unreadable_count: int) -> str:
    unread = f" ({counted(unreadable_count, 'cell')} cannot be read)" * bool(unreadable_count)
    return (
        f"line {line} gives {format_amount(stated)} as the total of {column}, but the rows add up to "
        f"{format_amount(actual)}{unread}"
    )


def _format_lines(lines: list[int]) -> str:
    listed = ", ".join(map(str, sorted(lines)[:_LISTED_LINES])) + ", …" * (len(lines) > _LISTED_LINES)
    return f"line{'s' * (len(lines) > 1)} {listed}"
