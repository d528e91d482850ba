"""The rows that a table's `control_totals` declare, and the proof of their counts and sums."""

import math
import re
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from crisp_assets.errors import RefusedFile
from crisp_assets.programme.feeds import ControlTotal
from crisp_assets.silver.readers.arrays import Integers, Mask, as_numpy, integers
from crisp_assets.silver.readers.non_data.profile import Profile
from crisp_assets.silver.readers.non_data.summary import NumberReader, Summary
from crisp_assets.silver.readers.non_data.verdicts import Verdicts, describe_mismatch
from crisp_assets.silver.readers.rows import counted
from crisp_assets.warehouse.sql import joined, render

if TYPE_CHECKING:
    import duckdb

_FLOAT_ERROR = 4e-16  # of the sum of the magnitudes


class ControlTotals:
    def __init__(self, profile: Profile) -> None:
        self._profile, self._entries = profile, profile.table.control_totals or []
        header = profile.header
        self._headers = {f"column_{position}": name for position, name in enumerate(header.columns, 1)}
        self._headers |= {name: name for name in header.columns} | {name: own for own, name in header.used.items()}
        named = {name for e in self._entries for name in (*e.where.columns, e.count, *e.sum, *e.sum.values()) if name}
        if missing := sorted(named - self._headers.keys()):
            raise RefusedFile(f"`control_totals` names {', '.join(missing)}, which the file's header does not have")
        summed = (self._headers[column] for entry in self._entries for column in entry.sum)
        profile.amounts = list(dict.fromkeys([*profile.amounts, *summed]))

    def match_rows(self, connection: duckdb.DuckDBPyConnection, batch: pa.RecordBatch) -> Integers:
        """Return, for each row, a bit for each entry whose `where` it meets."""
        import duckdb

        if not self._entries:
            return np.zeros(len(batch), np.int64)
        names = sorted({name for entry in self._entries for name in entry.where.columns})
        cells = [t"_line", *(t"trim({self._headers[name]:name}) AS {name:name}" for name in names)]
        bits = (t"CASE WHEN TRY({e.where}) THEN {1 << bit} ELSE 0 END" for bit, e in enumerate(self._entries))
        try:
            rows = connection.from_arrow(pa.Table.from_batches([batch])).project(render(t"{cells}"))
            return as_numpy(rows.project(render(joined(" + ", bits))).to_arrow_table()[0].combine_chunks())
        except duckdb.BinderException as error:
            cause = str(error).splitlines()[0]
            raise RefusedFile(f"a `where` of `control_totals`, which sees each cell as text, fails: {cause}") from None

    def check_rows(self, summary: Summary | None, is_data: Mask, numbers: NumberReader, verdicts: Verdicts) -> None:
        """A row's figures may be those of the whole file, or of the rows since the last that met its entry."""
        for bit, entry in enumerate(self._entries):
            if not (entry.count or entry.sum):
                continue
            indexes = np.flatnonzero(summary.controls >> bit & 1).tolist() if summary else []
            if summary is None or not indexes:
                verdicts.report_discrepancy(
                    f"no row meets the `control_totals` condition {entry.where.text}, so the file may be cut short"
                )
                continue
            rows = summary.cells.take(integers(summary.cell_indexes[indexes]))
            stated = {
                self._headers[column]: numbers.read_columns(rows, {self._headers[cell]: self._headers[column]})[:, 0]
                for column, cell in entry.sum.items()
            }
            for number, (start, index) in enumerate(zip([0, *indexes], indexes, strict=False)):
                figures = {column: float(each[number]) for column, each in stated.items()}
                group = summary.select(np.flatnonzero(is_data[start:index]) + start)
                if (of_group := self._compare_figures(entry, summary, index, figures, group)) and (
                    of_file := self._compare_figures(entry, summary, index, figures, summary.select(is_data))
                ):
                    verdicts.report_discrepancy(of_group if len(group) and len(indexes) > 1 else of_file)
                    return
            # Unless the last such row has the figures of the whole file, it proves nothing of the rows below it.
            if is_data[index:].any() and self._compare_figures(entry, summary, index, figures, summary.select(is_data)):
                verdicts.report_discrepancy(
                    f"there are rows below line {summary.lines[index]}, the last that meets the `control_totals` "
                    f"condition {entry.where.text}, so the file may be cut short"
                )

    def _compare_figures(
        self, entry: ControlTotal, summary: Summary, index: int, figures: dict[str, float], data: Summary
    ) -> str | None:
        line, row_count = int(summary.lines[index]), int(data.row_counts.sum())
        if entry.count:
            found = re.findall(r"\d+(?:[,.' ]\d{3})*", summary.get_cells(index).get(self._headers[entry.count], ""))
            if len(found) != 1:
                return f"line {line} has no one number of rows in {entry.count}, which `control_totals` names"
            if (stated_count := int(re.sub(r"\D", "", found[0])[:30])) != row_count:
                return f"line {line} counts {counted(stated_count, 'row')}, but there are {row_count:,}"
        for column, stated in figures.items():
            if stated == -math.inf:  # a SUM that was never calculated says nothing
                continue
            if not math.isfinite(stated):
                return f"line {line} has no total of {column} that can be read: check `control_totals` and `decimal`"
            position = self._profile.amounts.index(column)
            amounts = np.nan_to_num(data.amounts[:, position])
            actual = math.fsum(amounts)
            if abs(stated - actual) > float(entry.tolerance) + _FLOAT_ERROR * (np.abs(amounts).sum() + abs(stated)):
                return describe_mismatch(line, column, stated, actual, int(data.unreadable_counts[:, position].sum()))
        return None
