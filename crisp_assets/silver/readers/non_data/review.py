"""Deciding, from a whole file, which rows are totals and footers, and whether its totals agree with its rows."""

import re
from collections.abc import Iterable
from itertools import combinations

import numpy as np
import pyarrow as pa

from crisp_assets.programme.feeds import Feed
from crisp_assets.silver.readers.non_data.control_totals import ControlTotals
from crisp_assets.silver.readers.non_data.groups import CONVINCING_ROW_COUNT, NOISY_ROW_COUNT, Adder
from crisp_assets.silver.readers.non_data.profile import TAIL_ROWS, Profile
from crisp_assets.silver.readers.non_data.second_table import find_table_end
from crisp_assets.silver.readers.non_data.summary import NumberReader, Splitter, Summary, summarise_rows
from crisp_assets.silver.readers.non_data.traits import Label, RowInspector
from crisp_assets.silver.readers.non_data.verdicts import DECLARE_TOTALS, Verdicts, describe_mismatch
from crisp_assets.silver.readers.rows import Trailer

_MAY_BE_TOTAL = f"the row may be a total: {DECLARE_TOTALS}"
_MAY_BE_NOTE = f"the row looks like a heading or a note: set the table's `layout.footer_rows`, or {DECLARE_TOTALS}"
_COUNT = r"(?:^|(?<=\()|(?<=[:=] )|(?<=[:=]))\d{1,12}(?:,\d{3})*(?=$|\)| \D+$)"  # but no part of a date
_MAY_BE_COUNT = r"\D*\b(?!(?:19|20)\d\d\b)\d+(?:,\d{3})*\b\D*"  # one number, which is no year
_RESEND = f"Have the file resent, or {DECLARE_TOTALS}"
_MAX_CROSSED_COLUMNS = 12
_MAX_TOTAL_CELLS = 3


def review_rows(
    batches: Iterable[pa.RecordBatch], inspector: RowInspector, feed: Feed, split: Splitter | None
) -> Verdicts:
    import duckdb

    profile, verdicts, controls = inspector.profile, Verdicts(), ControlTotals(inspector.profile)
    with duckdb.connect() as connection:
        numbers = NumberReader(connection, profile, feed)
        summary = summarise_rows(batches, inspector, numbers, split, controls.match_rows)
        is_data = np.zeros(0, np.bool_)
        if summary:
            verdicts.total_lines += summary.lines[summary.controls > 0].tolist()
            rows = summary.select(summary.controls == 0)
            rows = rows.select(slice(find_table_end(rows, profile, verdicts)))
            if len(rows) > 1:
                _Review(rows, profile, numbers, verdicts).run()
            elif len(rows):
                _review_lone_row(rows, profile, verdicts)
            is_data = ~verdicts.find_dropped(summary.lines)
            decided = [*summary.lines[~is_data], *verdicts.problems]
            verdicts.is_near_end &= all(line >= summary.lines[-TAIL_ROWS:][0] for line in decided)
        controls.check_rows(summary, is_data, numbers, verdicts)
    return verdicts


def _review_lone_row(row: Summary, profile: Profile, verdicts: Verdicts) -> None:
    """A return with no business may have only its total."""
    cells = row.get_cells(0)
    if row.labels[0] >= Label.BARE and len(cells.keys() - profile.amounts) == 1 < len(profile.header.columns) - len(
        profile.amounts
    ):
        verdicts.total_lines.append(line := int(row.lines[0]))
        for column, stated in zip(profile.amounts, np.nan_to_num(row.amounts[0]).tolist(), strict=True):
            if stated:
                verdicts.report_discrepancy(f"{describe_mismatch(line, column, stated, 0, 0)}. {_RESEND}")


class _Review:
    def __init__(self, summary: Summary, profile: Profile, numbers: NumberReader, verdicts: Verdicts) -> None:
        self._summary, self._profile, self._numbers, self._verdicts = summary, profile, numbers, verdicts
        self._adder = Adder(summary, profile)
        self._is_data = np.ones(len(summary), np.bool_)
        totals = self._adder.find_totals(len(summary))
        # A detailed row equals one or two of its neighbours by chance, so some total must be of another kind.
        is_chance = all(group.row_count < CONVINCING_ROW_COUNT and self._is_detailed(i) for i, group in totals.items())
        self._totals = {} if is_chance else totals

    def run(self) -> None:
        summary, adder = self._summary, self._adder
        footer_start = self._find_footer_start()
        is_settled = len(self._totals) > 1
        for index, group in self._totals.items():
            is_convincing = adder.is_evident[index] or group.row_count >= CONVINCING_ROW_COUNT
            if is_settled or (is_convincing and self._is_bare(index)) or (summary.labels[index] and is_convincing):
                self._drop_total(index)
            else:
                self._verdicts.hold_row(summary.lines[index], _MAY_BE_TOTAL)
        self._verdicts.has_subtotals = any(index < footer_start for index in self._totals)
        self._review_body(footer_start)
        self._review_footer(footer_start)
        if not self._totals and self._is_data[-1] and not self._verdicts.discrepancy:
            self._review_unmarked_totals()
        has_amount = (adder.has_figure | (summary.unreadable_counts > 0)).any(axis=1)
        if (adder.is_candidate & self._is_data & has_amount & ~summary.is_broken).any():
            self._verdicts.depends_on_settings = True
        self._describe_trailer()

    def _describe_trailer(self) -> None:
        """Record the one row, if there is just one, that gives the whole table's figures under a label."""
        summary, adder = self._summary, self._adder
        if len(self._verdicts.total_lines) != 1:
            return
        row_count, sums = int(summary.row_counts[self._is_data].sum()), adder.values[self._is_data].sum(axis=0)
        for index in np.flatnonzero(summary.lines == self._verdicts.total_lines[0]).tolist():
            summed = [
                name
                for name, agrees in zip(self._profile.amounts, adder.find_agreement(index, sums), strict=True)
                if agrees
            ]
            labels = [each for each in summary.get_cells(index).items() if not re.search(r"\d", each[1])]
            if labels:
                count_column = self._find_count_column(index, row_count)
                self._verdicts.trailer = Trailer(*labels[0], count_column, tuple(summed))

    def _find_footer_start(self) -> int:
        """Return where the last run of rows that plainly differ from the table's starts."""
        summary, adder = self._summary, self._adder
        has_no_amount = ~(adder.has_figure | (summary.unreadable_counts > 0)).any(axis=1) & bool(self._profile.amounts)
        is_footer = (adder.is_candidate & adder.is_evident) | (
            ~summary.has_identity & (summary.is_broken | has_no_amount)
        )
        is_footer[list(self._totals)] = True
        is_footer[0] = False
        start = int(np.flatnonzero(~is_footer)[-1]) + 1
        return start if len(is_footer) - start <= TAIL_ROWS else len(is_footer)

    def _review_body(self, end: int) -> None:
        """Find the subtotals that disagree, and the headings, among the rows before `end`."""
        summary, adder = self._summary, self._adder
        signatures = {adder.get_signature(index) for index in self._totals if index < end and not self._is_data[index]}
        start, is_unexplained = 0, adder.is_candidate & self._is_data & adder.has_figure.any(axis=1)
        is_noisy = is_unexplained.sum() >= NOISY_ROW_COUNT
        for index in np.flatnonzero(adder.is_candidate[:end] & (adder.is_evident[:end] | bool(signatures))).tolist():
            if index in self._totals:
                pass
            elif not adder.has_figure[index].any():
                self._review_heading(index)
            elif adder.is_labelled_total(index) or adder.get_signature(index) in signatures:
                self._report_mismatch(index, start, is_certain=adder.is_labelled_total(index))
            elif is_noisy:
                continue
            elif self._is_like_subtotal(index, start):
                self._report_mismatch(index, start, is_certain=False)
            elif self._is_bare(index) and adder.lacks_identifier(index) and self._matches_recent_rows(index):
                self._verdicts.hold_row(summary.lines[index], _MAY_BE_TOTAL)
            else:
                continue
            start = index + 1

    def _review_heading(self, index: int) -> None:
        summary, line = self._summary, self._summary.lines[index]
        if summary.is_broken[index] and not self._verdicts.has_subtotals:
            return
        if summary.unreadable_counts[index].any():
            cells = summary.get_cells(index)
            has_digits = any(re.search(r"\d", cells.get(name, "")) for name in self._profile.amounts)
            is_foreign = self._is_bare(index) and self._adder.lacks_identifier(index)
            if self._adder.is_labelled_total(index) or (is_foreign and has_digits):
                self._verdicts.hold_row(line, f"{_MAY_BE_TOTAL}. Its figure cannot be read: see the feed's `decimal`")
        elif len(summary.get_cells(index)) == 1 and len(self._profile.header.columns) > 2:
            if self._verdicts.has_subtotals and (index == 0 or index - 1 in self._totals or summary.follows_gap[index]):
                self._drop_footer(index)
            elif not summary.is_broken[index] and self._adder.lacks_identifier(index):
                self._verdicts.hold_row(line, _MAY_BE_NOTE)

    def _review_footer(self, start: int) -> None:
        summary, adder = self._summary, self._adder
        footer = range(start, len(summary))
        row_count = int(summary.row_counts[:start][self._is_data[:start]].sum())
        sums = adder.values[:start][self._is_data[:start]].sum(axis=0)
        grand_totals = [i for i in footer if not self._is_data[i] and adder.adds_up(i, sums, row_count)]
        undecided = [index for index in footer if index not in self._totals]
        grand_totals += [i for i in undecided if self._is_bare(i) and self._restates_table(i, sums, row_count)]
        # Totals for each currency, say, add up the table only together.
        parts = [index for index in footer if index not in grand_totals and self._is_bare(index)]
        is_shared = (np.abs(adder.values[parts].sum(axis=0) - sums) <= adder.tolerances) & (sums != 0) & adder.is_loaded
        if len(parts) > 1:
            grand_totals += [index for index in parts if adder.has_figure[index][is_shared].any()]
        is_proven = adder.has_figure[grand_totals].any(axis=0)
        end = min(grand_totals, default=len(summary))
        is_end_certain = row_count >= CONVINCING_ROW_COUNT or summary.labels[grand_totals].any()
        signatures = {adder.get_signature(index) for index in self._totals if index < start}
        for index in undecided:
            has_new_figure = (adder.has_figure[index] & adder.is_loaded & ~is_proven).any()
            if index in grand_totals:
                self._drop_total(index)
            elif index > end and not has_new_figure and (is_end_certain or self._adder.lacks_identifier(index)):
                self._drop_footer(index)
            elif (
                any(total > index >= group.start for total, group in self._totals.items()) and not summary.labels[index]
            ):
                continue  # a total under it has shown it to be data
            elif not adder.has_figure[index].any():
                self._review_note(index, row_count, is_set_apart=bool(summary.follows_gap[start : index + 1].any()))
            elif self._has_only_count(index, row_count):
                self._drop_total(index)
            elif adder.is_labelled_total(index) or self._is_counting_trailer(index, row_count):
                self._report_mismatch(index, 0, is_certain=True)
            elif (
                grand_totals or adder.get_signature(index) in signatures or self._is_like_total(index, sums, row_count)
            ):
                self._report_mismatch(index, 0, is_certain=False)

    def _review_note(self, index: int, row_count: int, is_set_apart: bool) -> None:
        """Decide on a row under the table that has no amount."""
        summary, cells = self._summary, self._summary.get_cells(index)
        text, line = " ".join(cells.values()), int(summary.lines[index])
        is_prose = len(cells) == 1 < len(text.split())
        is_foreign = self._adder.lacks_identifier(index) or summary.is_broken[index] or summary.labels[index]
        is_counted = is_foreign and (is_prose or summary.is_broken[index]) and self._find_count_column(index, row_count)
        if summary.unreadable_counts[index].any() and len(cells) > 1:
            self._review_heading(index)
        elif is_counted or (is_foreign and self._is_counting_trailer(index, row_count)):
            self._drop_total(index)
        elif is_foreign and is_set_apart and is_prose and not re.fullmatch(_MAY_BE_COUNT, text):
            self._drop_footer(index)
        elif summary.is_broken[index]:
            self._verdicts.problems[line] = f"{summary.get_problem(index)}. If it is a footer, set `layout.footer_rows`"
        elif len(cells) == 1 < len(self._profile.header.columns) and (is_foreign or (is_set_apart and is_prose)):
            self._verdicts.hold_row(line, _MAY_BE_NOTE)

    def _review_unmarked_totals(self) -> None:
        """Look for totals that have a key like the rows', or that are in a table whose rows have nothing to lack."""
        summary, adder, last = self._summary, self._adder, len(self._summary) - 1
        indexes = np.flatnonzero(self._is_data)
        row_count, sums = int(summary.row_counts[indexes[:-1]].sum()), adder.values[indexes[:-1]].sum(axis=0)
        differs = bool(summary.lacks[last] & ~np.bitwise_or.reduce(summary.lacks[indexes[:-1]]))
        is_convincing = row_count >= CONVINCING_ROW_COUNT
        is_counted = (differs or is_convincing) and self._find_count_column(last, row_count)
        if adder.adds_up(last, sums, row_count):
            if is_counted or (is_convincing and adder.is_candidate[last]):
                self._drop_total(last)
            elif is_convincing and (differs or summary.labels[last] or self._is_anonymous(last)):
                self._verdicts.hold_row(summary.lines[last], _MAY_BE_TOTAL)
        elif differs and adder.has_figure[last].any() and self._is_bare(last) and is_counted and adder.is_evident[last]:
            self._report_mismatch(last, 0, is_certain=False)
        elif self._profile.is_featureless or adder.is_candidate[last]:
            totals = adder.find_partition(indexes)
            is_largest = (np.abs(adder.values[last]) > np.abs(adder.values[indexes[:-1]]).max(axis=0, initial=0)).any()
            if len(totals) > 1 and adder.is_candidate[totals].all():
                for index in totals:
                    self._drop_total(index)
            elif not self._is_anonymous(last):
                return
            elif len(totals) > 1:
                line = summary.lines[totals[0]]
                self._verdicts.report_discrepancy(
                    f"line {line} and others add up the rows above them, and may be subtotals: {DECLARE_TOTALS}"
                )
            elif row_count > CONVINCING_ROW_COUNT and is_largest and adder.adds_up(last, sums / 2, row_count):
                self._report_mismatch(last, 0, is_certain=False)  # subtotals count every amount twice

    def _restates_table(self, index: int, sums: np.ndarray, row_count: int) -> bool:
        """Return whether the row has a column's total in any cell, or a total of several columns."""
        summary, adder = self._summary, self._adder
        if row_count < 2 and not (summary.labels[index] or adder.lacks_identifier(index)):
            return False
        others = [text for name, text in summary.get_cells(index).items() if name not in self._profile.amounts]
        loaded = summary.amounts[index][adder.is_loaded & adder.has_figure[index]]
        columns = [total for total in sums[:_MAX_CROSSED_COLUMNS] if total]
        crossed = [a + sign * b for a, b in combinations(columns, 2) for sign in (1, -1)]
        known = np.abs([*columns, *crossed, *(sum(each) for each in combinations(columns, 3)), sum(columns)])

        def is_known(figure: float) -> bool:
            return bool(figure and (np.abs(known - abs(figure)) <= adder.tolerances.max(initial=0)).any())

        if len(loaded):
            is_own_column = np.abs(np.abs(summary.amounts[index]) - np.abs(sums)) <= adder.tolerances
            is_reversal = (is_own_column & ~adder.find_agreement(index, sums)).any()  # a payment that settles the rest
            return not is_reversal and all(map(is_known, loaded))
        figures = [text for text in others if re.search(r"\d", text)]
        return any(map(is_known, self._numbers.read_texts(figures)))

    def _is_counting_trailer(self, index: int, row_count: int) -> bool:
        is_reduced = self._is_bare(index) and len(self._adder.list_lacking_columns(index)) > 1
        return is_reduced and self._find_count_column(index, row_count) is not None

    def _has_only_count(self, index: int, row_count: int) -> bool:
        """Return whether the row is like `Record count,,,4`, with the count in a column of amounts."""
        figures, adder = self._summary.amounts[index][self._adder.has_figure[index]], self._adder
        is_foreign = adder.lacks_identifier(index) and len(adder.list_lacking_columns(index)) > 1
        return (
            is_foreign and row_count >= CONVINCING_ROW_COUNT and list(figures) == [row_count] and self._is_bare(index)
        )

    def _find_count_column(self, index: int, row_count: int) -> str | None:
        """Return the column that has `row_count`, other than as the next number of a sequence or a usual value."""
        above = self._summary.get_cells(index - 1)
        for column, text in self._summary.get_cells(index).items():
            numbers = {int(re.sub(r"\D", "", each)) for each in re.findall(_COUNT, text)}
            previous = above.get(column, "").strip().lstrip("0")
            is_continued = previous in (str(row_count), str(row_count - 1))
            if row_count in numbers and not is_continued and column not in self._profile.loaded_amounts:
                return column
        return None

    def _is_like_total(self, index: int, sums: np.ndarray, row_count: int) -> bool:
        """Return whether a last row that adds nothing up has the shape and the size of a total."""
        adder, profile, lacking = self._adder, self._profile, self._adder.list_lacking_columns(index)
        is_distinct = self._summary.lacks[index] & ~np.bitwise_or.reduce(self._summary.lacks[~adder.is_candidate])
        is_distinct = is_distinct or self._summary.labels[index] or (adder.lacks_identifier(index) and len(lacking) > 1)
        if row_count < 2 or not self._is_bare(index) or not is_distinct:
            return False
        stated, total = np.abs(adder.values[index])[adder.is_loaded], np.abs(sums)[adder.is_loaded]
        is_large = stated > np.maximum(adder.maximums, -adder.minimums)[adder.is_loaded]
        if self._adder.lacks_identifier(index) and len(lacking) > 1:
            is_only_label = len(lacking) > 2 and len(self._summary.get_cells(index).keys() - profile.amounts) < 2
            return bool(is_only_label or (is_large | ((stated > 0) & (stated * 2 >= total))).any())
        has_empty_key = bool(profile.key) and not self._summary.get_cells(index).keys() & set(profile.key)
        is_alone = (adder.is_candidate & adder.is_evident & self._is_data).sum() <= CONVINCING_ROW_COUNT
        is_near = is_large & (total <= stated * 2) & (stated <= total * 2)
        # A name beside an unusual key is an ordinary row.
        has_name = len(self._summary.get_cells(index).keys() - profile.amounts) > 1 == len(lacking)
        is_marked = len(lacking) > 1 or adder.lacks_identifier(index) or self._summary.labels[index]
        is_alone &= bool(is_marked) or row_count > CONVINCING_ROW_COUNT
        return bool(is_alone and not has_empty_key and (self._summary.labels[index] or not has_name) and is_near.any())

    def _is_like_subtotal(self, index: int, start: int) -> bool:
        """Return whether a row with no key and no name is near the sum of the rows from `start`, and not equal."""
        lacking, adder = self._adder.list_lacking_columns(index), self._adder
        if not (
            self._adder.lacks_identifier(index) and len(lacking) > 1 and self._is_bare(index) and index - start > 1
        ):
            return False
        stated, group = np.abs(adder.values[index]), adder.values[start:index]
        total = np.abs(group.sum(axis=0))
        is_near = (stated > np.abs(group).max(axis=0)) & (total <= stated * 2) & (stated <= total * 2)
        return bool((is_near & adder.is_loaded).any()) and not self._matches_recent_rows(index)

    def _matches_recent_rows(self, index: int) -> bool:
        """Return whether a row that differs from the table in several columns adds up some rows just above it."""
        if len(self._adder.list_lacking_columns(index)) < 2 or self._is_detailed(index):
            return False
        sums = np.cumsum(self._adder.values[max(0, index - TAIL_ROWS) : index][::-1], axis=0)
        return any(self._adder.adds_up(index, each, count) for count, each in enumerate(sums, 1))

    def _is_detailed(self, index: int) -> bool:
        """Return whether the row has no label, and more filled cells beside its amounts than a total has."""
        cell_count = len(self._summary.get_cells(index).keys() - self._profile.amounts)
        return cell_count > _MAX_TOTAL_CELLS and not self._summary.labels[index]

    def _is_bare(self, index: int) -> bool:
        return bool(self._summary.is_bare[index] or (self._summary.labels[index] and self._summary.lacks[index]))

    def _is_anonymous(self, index: int) -> bool:
        return self._profile.is_featureless and not self._summary.has_identity[index]

    def _report_mismatch(self, index: int, start: int, is_certain: bool) -> None:
        """Make the extract wait. If the row could be data it is also held, so that accepting the file loses nothing."""
        summary, adder = self._summary, self._adder
        rows = np.flatnonzero(self._is_data[start:index]) + start
        if not len(rows):
            rows = np.flatnonzero(self._is_data[:index])
        sums = adder.values[rows].sum(axis=0)
        differs = adder.has_figure[index] & ~adder.find_agreement(index, sums)
        if (adder.has_figure[index] & adder.is_loaded).any():
            differs &= adder.is_loaded
        if not differs.any():
            return self._drop_total(index)
        column = int(np.argmax(differs))
        mismatch = describe_mismatch(
            int(summary.lines[index]),
            self._profile.amounts[column],
            float(adder.values[index, column]),
            float(sums[column]),
            int(summary.unreadable_counts[rows, column].sum()),
        )
        self._verdicts.report_discrepancy(f"{mismatch}. {_RESEND}")
        if is_certain:
            return self._drop_total(index)
        self._is_data[index] = False
        return self._verdicts.hold_row(summary.lines[index], _MAY_BE_TOTAL)

    def _drop_total(self, index: int) -> None:
        self._is_data[index] = False
        self._verdicts.total_lines.append(int(self._summary.lines[index]))

    def _drop_footer(self, index: int) -> None:
        self._is_data[index] = False
        self._verdicts.footer_lines.append(int(self._summary.lines[index]))
