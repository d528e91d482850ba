"""Finding the header, and naming its columns."""

import difflib
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import count

from crisp_assets.errors import RefusedFile
from crisp_assets.programme.feeds import Table
from crisp_assets.programme.names import name_header, remove_currency_signs
from crisp_assets.silver.readers import limits


@dataclass(frozen=True)
class Header:
    cells: Sequence[str]  # as written
    columns: list[str]  # in snake case, and unique
    used: dict[str, str]  # for each of `columns` that the table reads, the table's name for it

    @property
    def notes(self) -> list[str]:
        extra = [
            name for name, cell in zip(self.columns, self.cells, strict=True) if cell.strip() and name not in self.used
        ]
        return [f"columns that the table does not use: {', '.join(extra)}"] if extra and self.used else []


def read_header(cells: Sequence[str], table: Table) -> Header:
    """Refuses a header that lacks a needed column, or has one twice."""
    check_width(len(cells))
    if _missing(cells, table, is_padded=False):
        raise RefusedFile(why_not_header(cells, table))
    spellings = _spellings(table)
    names = name_cells(cells, spellings)
    columns = _number_repeats(names)
    used: dict[str, str] = {}
    positions: dict[str, int] = {}
    for position, (name, unique_name) in enumerate(zip(names, columns, strict=True), 1):
        if column := spellings.get(unique_name) or spellings.get(name):
            if column in positions:
                other = f", or list {unique_name} under `types` if they are different columns" * (unique_name != name)
                raise RefusedFile(
                    f"the header has column {column} twice, as columns {positions[column]} and {position}: "
                    f"rename or remove one of them{other}"
                )
            positions[column], used[unique_name] = position, column
    return Header(cells, columns, used)


def get_last_position(table: Table) -> int:
    """Return the highest N for which `table` reads `column_N`, or 0."""
    matches = (re.fullmatch(r"column_(\d{1,4})", name) for name in _spellings(table))
    return max((int(match[1]) for match in matches if match), default=0)


def check_width(columns: int) -> None:
    if columns > limits.COLUMNS:
        raise RefusedFile(f"there are {columns:,} columns, and the limit is {limits.COLUMNS:,}")


def empty_header(table: Table) -> Header:
    """A file with nothing in it lacks no column."""
    return read_header(list(table.columns), table)


def _missing(cells: Sequence[str], table: Table, is_padded: bool = True) -> list[str]:
    found = _found(cells, table, is_padded)
    return [column for column in table.columns if column not in found and column not in table.optional]


def is_header(cells: Sequence[str], table: Table) -> bool:
    return bool(_found(cells, table)) and not _missing(cells, table)


def choose(candidates: Iterable[Sequence[str]], table: Table) -> int:
    """Which row is the header: the first with the needed columns, or else the one that comes nearest."""
    fits = []
    for index, cells in enumerate(candidates):
        if is_header(cells, table):
            return index
        fits.append((len(_found(cells, table)), sum(bool(cell.strip()) for cell in cells)))
    if any(found for found, _ in fits):
        return fits.index(max(fits))
    # With no name to go by, as when a feed is being drafted, titles are the rows much narrower than the widest.
    widest = max(filled for _, filled in fits)
    return next(index for index, (_, filled) in enumerate(fits) if filled * 3 >= widest * 2)


def _spellings(table: Table) -> dict[str, str]:
    return {header: column for column in table.columns for header in table.list_headers(column)}


def _found(cells: Sequence[str], table: Table, is_padded: bool = True) -> set[str]:
    """With `is_padded`, the header may stop before its last unnamed columns."""
    spellings = _spellings(table)
    names = name_cells(cells[: limits.COLUMNS], spellings)
    # A row that fits only by the positions of its empty cells is no header.
    if spellings.keys().isdisjoint(names) and not all(name.startswith("column_") for name in spellings):
        return set()
    names += [""] * (get_last_position(table) - len(names)) * is_padded
    return {spellings[name] for name in _number_repeats(names) if name in spellings}


def name_cells(cells: Sequence[str], requested: Collection[str] = ()) -> list[str]:
    """Name each header cell. `requested` has the names that the table reads.

    `%` always gives a name the suffix `_pct`. A currency sign gives it one such as `_gbp` where that tells two columns
    apart or is requested. `_id` beside `id` is `id_2`.
    """
    signed = [name_header(cell) for cell in cells]
    plain = [name_header(remove_currency_signs(cell)) for cell in cells]
    spelling_counts = Counter(name for name, _ in set(zip(plain, signed, strict=True)))
    names = [
        full if full in requested or spelling_counts[name] > 1 else name
        for name, full in zip(plain, signed, strict=True)
    ]
    is_prefixed = [cell.startswith(("_", "@")) for cell in cells]
    owned = {name for name, prefixed in zip(names, is_prefixed, strict=True) if name and not prefixed}
    for index, name in enumerate(names):
        if is_prefixed[index] and name in owned:
            names[index] = next(each for number in count(2) if (each := f"{name}_{number}") not in names)
    return names


def _number_repeats(names: list[str]) -> list[str]:
    taken = set(names)
    seen: Counter[str] = Counter()
    unique = []
    for position, name in enumerate(names, 1):
        seen[name] += 1
        if not name or seen[name] > 1:
            name = f"{name}_{seen[name]}" if name else f"column_{position}"
            while name in taken:
                name += "_2"
            taken.add(name)
        unique.append(name)
    return unique


def why_not_header(cells: Sequence[str], table: Table) -> str:
    spellings, missing = _spellings(table), _missing(cells, table, is_padded=False)
    unused = [name for name in name_cells(cells, spellings) if name and name not in spellings]

    def described(column: str) -> str:
        # When no row is a header, the nearest row is data, which a message must not quote: hence the cutoff.
        nearest = [name for name in unused if name.startswith(f"{column}_")][:3]
        nearest = nearest or difflib.get_close_matches(column, unused, n=1, cutoff=0.5)
        label = "headers are" if len(nearest) > 1 else "header is"
        return f"{column} (the nearest {label} {' and '.join(nearest)})" if nearest else column

    return (
        f"{'column' if len(missing) == 1 else 'columns'} {', '.join(map(described, missing))} "
        f"{'is' if len(missing) == 1 else 'are'} missing. Give a renamed column under the table's `aliases`, "
        "or list one that may be absent under `optional`"
    )
