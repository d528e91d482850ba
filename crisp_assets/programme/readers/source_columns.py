"""Gathers `Table.columns`: the source columns that a table's extracts must have."""

from collections.abc import Iterable

from crisp_assets.programme.expressions import CLOCK_WORDS, PROVIDED, SPLIT_COLUMNS, Expression
from crisp_assets.programme.feeds import Feed, Table
from crisp_assets.programme.problems import Place, Problems
from crisp_assets.programme.types import TEXT, DataType

A_FEED = "a feed in feeds/"


def table_of(feed: str) -> str:
    return f"a table of {feed}"


def find_table(feeds: dict[str, Feed], feed: str, name: str, place: Place, problems: Problems) -> Table | None:
    if problems.known(place, feed, feeds, A_FEED) and problems.known(place, name, feeds[feed].tables, table_of(feed)):
        return feeds[feed].tables[name]
    return None


def need(table: Table, names: Iterable[str | None], place: Place, problems: Problems, default: DataType = TEXT) -> None:
    """`default` is the type of a column that `types` leaves out. It replaces text, whichever use came first."""
    for name in names:
        if name is None or name in PROVIDED:
            continue
        if name in SPLIT_COLUMNS:
            problems.add(
                place,
                f"{name} exists only in an adaptor with `split`: split_from and split_to for a period, "
                "split_value for a list, split_index for both",
            )
        elif table.columns.get(name, TEXT) == TEXT:
            table.columns[name] = table.types.get(name, default)


def need_for(
    table: Table, expression: Expression | None, place: Place, problems: Problems, given: Iterable[str] = ()
) -> None:
    if expression is None:
        return
    # Among other terms these words nearly always mean the clock, and the extract would be refused much later.
    for word in sorted(expression.columns & CLOCK_WORDS - {expression.column, *table.types}):
        problems.add(place, f"{word} is not repeatable. Use _extract_time, or if it is a column, list it in `types`")
    need(table, sorted(expression.columns.difference(given)), place, problems)
