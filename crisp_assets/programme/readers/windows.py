"""`applies_from` and `applies_until`, and the rows whose windows clash."""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, tzinfo
from math import inf

from crisp_assets.programme.formats import cells
from crisp_assets.programme.formats.csv_file import Record
from crisp_assets.programme.problems import Problems
from crisp_assets.programme.rules import Dated


def window_cells(zone: tzinfo) -> dict[str, Callable[[str], datetime | None]]:
    def until(cell: str) -> datetime | None:
        end = cells.instant(cell, zone)
        return None if end.year == 9999 else end

    return {"applies_from": lambda cell: cells.instant(cell, zone), "applies_until": until}


def window_is_sound(record: Record, problems: Problems) -> bool:
    start, end = record.values.get("applies_from"), record.values.get("applies_until")
    if start and end and start.timestamp() >= end.timestamp():
        problems.add(record.place, "applies_until must be after applies_from: it is the first instant left out")
        return False
    return True


def clashes[R: Dated](outcome: Callable[[R], str], *sides: Sequence[R]) -> Iterator[tuple[R, R]]:
    """Pairs with overlapping windows and different outcomes, by line: within one side, or between two."""
    # Taken by their starts, a row clashes with some earlier row only if it does with one of the two, of different
    # outcomes, that end last.
    longest: list[list[R]] = [[] for _ in sides]
    for side, row in sorted(((i, row) for i, rows in enumerate(sides) for row in rows), key=lambda x: _start(x[1])):
        for other in longest[(side + 1) % len(sides)]:
            if outcome(other) != outcome(row) and _end(other) > _start(row):
                yield (other, row) if other.line < row.line else (row, other)
                break
        first, *rest = sorted([*longest[side], row], key=_end, reverse=True)
        longest[side] = [first, *(other for other in rest if outcome(other) != outcome(first))][:2]


def _start(row: Dated) -> float:
    return row.applies_from.timestamp() if row.applies_from else -inf


def _end(row: Dated) -> float:
    return row.applies_until.timestamp() if row.applies_until else inf
