"""Finding the rows that add up a group of other rows."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from crisp_assets.silver.readers.arrays import Integers, Mask
from crisp_assets.silver.readers.non_data.profile import Profile
from crisp_assets.silver.readers.non_data.summary import NEAR_ROWS, Floats, Summary
from crisp_assets.silver.readers.non_data.traits import Label

CONVINCING_ROW_COUNT = 3  # 30 after 10 and 20 is as often a payment
NOISY_ROW_COUNT = 4  # with so many irregular rows that add nothing up, gaps are ordinary in the table
_NOISY_GROUP_ROWS = 12  # there, totals must add up so many rows between them
_MAX_UNMATCHED = 5_000  # irregular rows in succession that add nothing up; after them only the last rows are tried


@dataclass(frozen=True)
class Group:
    """The data rows that a total adds up."""

    start: int
    row_count: int


class Adder:
    """Compares rows with sums of other rows."""

    def __init__(self, summary: Summary, profile: Profile) -> None:
        self.summary, self.profile = summary, profile
        self.values = np.nan_to_num(summary.amounts)
        # A total is often shown to two places when its column has more.
        self.tolerances = 0.00501 + 1e-14 * np.abs(self.values).sum(axis=0)
        self.is_loaded = np.isin(profile.amounts, profile.loaded_amounts)
        self.has_figure = ~np.isnan(summary.amounts) | summary.is_sum_formula
        # A fresh date is no identity where the row is labelled, since totals are often dated.
        may_be_total = ~summary.has_identity | ((summary.labels > 0) & (not profile.has_identifier))
        self.is_candidate = summary.is_irregular & may_be_total & ((summary.lacks > 0) | (summary.labels > 0))
        # It may be a company with `Total` in its name.
        self._may_be_company = summary.has_identity & (summary.labels == Label.MENTION)
        self.is_evident = ((summary.lacks & profile.strong_bits > 0) | (summary.labels > 0)) & ~self._may_be_company
        regular = self.values[~self.is_candidate & (summary.row_counts == 1)]
        self.minimums, self.maximums = regular.min(axis=0, initial=np.inf), regular.max(axis=0, initial=-np.inf)

    def find_agreement(self, index: int, sums: Floats) -> Mask:
        """Return, for each column of `sums`, whether the row at `index` has that figure. `sums` may have many rows."""
        is_equal = np.abs(sums - self.summary.amounts[index]) <= self.tolerances
        return np.asarray(is_equal | self.summary.is_sum_formula[index])

    def find_conflicts(self, index: int, sums: Floats, row_count: int) -> Mask:
        """Find the loaded columns in which the row has a figure that is not the sum, the count, or like an average."""
        stated = self.summary.amounts[index]
        is_excused = ((self.minimums <= stated) & (stated <= self.maximums)) | (stated == row_count)
        return np.asarray(self.is_loaded & self.has_figure[index] & ~self.find_agreement(index, sums) & ~is_excused)

    def adds_up(self, index: int, sums: Floats, row_count: int) -> bool:
        agrees = self.find_agreement(index, sums)
        if not self.is_evident[index] or (self.values[index].any() and not self.summary.is_sum_formula[index].any()):
            agrees &= self.values[index] != 0
        if (self.is_loaded & self.has_figure[index]).any():
            agrees &= self.is_loaded
        return bool(row_count and agrees.any() and not self.find_conflicts(index, sums, row_count).any())

    def get_signature(self, index: int) -> tuple[int, int]:
        """Rows with one signature lack the same things."""
        if self._may_be_company[index]:
            return -1, Label.MENTION
        return int(self.summary.lacks[index]), int(self.summary.labels[index])

    def find_totals(self, end: int) -> dict[int, Group]:
        """Return the totals among the rows before `end`, by index. Subtotals may be under their rows, or above."""
        order = np.arange(end)
        below = self._match_groups(order)
        if (self.is_candidate & self.is_evident & self.has_figure.any(axis=1))[:end].sum() > len(below):
            above = self._match_groups(order[::-1], self.is_evident)
            if len(above) > len(below):
                return self._exclude_chance_sums(above | self._match_groups(np.setdiff1d(order, list(above))))
        return self._exclude_chance_sums(below)

    def _exclude_chance_sums(self, totals: dict[int, Group]) -> dict[int, Group]:
        """Exclude unlabelled totals of few rows whose signature many rows have that add nothing up."""
        tried = np.flatnonzero(self.is_candidate & self.has_figure.any(axis=1)).tolist() if totals else []
        unmatched_counts = Counter(self.get_signature(index) for index in tried if index not in totals)
        row_counts = Counter[tuple[int, int]]()
        for index, group in totals.items():
            row_counts[self.get_signature(index)] += group.row_count
        return {
            index: group
            for index, group in totals.items()
            if self.summary.labels[index]
            or unmatched_counts[self.get_signature(index)] < NOISY_ROW_COUNT
            or row_counts[self.get_signature(index)] >= _NOISY_GROUP_ROWS
        }

    def _match_groups(self, order: Integers, is_eligible: Mask | None = None) -> dict[int, Group]:
        """One row can equal a sum by chance, so most rows with its signature must do so, and not trivially."""
        is_tried = self.is_candidate & self.has_figure.any(axis=1) & (True if is_eligible is None else is_eligible)
        matched = dict(self._scan_rows(order, is_tried, self.is_evident & (self.summary.labels > 0)))
        by_signature = defaultdict(list)
        for index in order[is_tried[order]].tolist():
            by_signature[self.get_signature(index)].append(index)
        is_proven = np.zeros(len(is_tried), np.bool_)
        is_noisy = is_tried[order].sum() - len(matched) >= max(NOISY_ROW_COUNT, len(matched))
        for indexes in by_signature.values():
            sizes = [matched[index].row_count for index in indexes if index in matched]
            # Among many data rows with gaps, a few short sums match by chance.
            is_chance = is_noisy and not self.summary.labels[indexes[0]] and sum(sizes) < _NOISY_GROUP_ROWS
            is_proven[indexes] = self._is_pattern(indexes, sizes) and not is_chance
        if is_proven.any():  # a group of one row beside larger ones
            is_proven[[index for index in matched if self.is_labelled_total(index)]] = True
        return dict(self._scan_rows(order, is_proven, is_proven & self.is_evident)) if is_proven.any() else {}

    def _is_pattern(self, indexes: list[int], group_sizes: list[int]) -> bool:
        """Return whether rows with one signature are totals, given the sizes of the groups that some add up."""
        largest, share = max(group_sizes, default=0), len(group_sizes) / len(indexes)
        if self._may_be_company[indexes[0]]:
            return len(group_sizes) > 1 and largest > 1 and share > 0.75
        if not self.is_evident[indexes[0]]:
            return largest > (2 if self.profile.key and len(indexes) == 1 else 1) and share > 0.5
        if largest < 2:  # each repeats the one row above it, as an instalment or a flat fee does
            first = indexes[0]
            is_foreign = self.lacks_identifier(first) and self.summary.is_bare[first]
            is_repeated = len(indexes) > 1 or len(self.list_lacking_columns(first)) > 1
            return share == 1 and bool(self.is_labelled_total(first) or (is_foreign and is_repeated))
        if largest >= CONVINCING_ROW_COUNT:
            return share >= 0.2
        # One row with a key like the others and one empty cell is not shown to be a total by two rows.
        lacking, has_label = self.list_lacking_columns(indexes[0]), self.summary.labels[indexes[0]]
        if len(group_sizes) == 1 and self.profile.key and len(lacking) < 2 and not has_label:
            return share == 1 and not lacking.isdisjoint(self.profile.key)
        return share > 0.5 or (share == 0.5 and bool(has_label or self.lacks_identifier(indexes[0])))

    def _scan_rows(self, order: Integers, is_tried: Mask, may_start_anywhere: Mask) -> Iterator[tuple[int, Group]]:
        """Yield each tried row that adds up the rows before it in `order`, from the top or from a boundary."""
        summary = self.summary
        sums = np.cumsum(np.vstack([np.zeros(self.values.shape[1]), self.values[order]]), axis=0)
        counts = np.append(0, np.cumsum(summary.row_counts[order]))
        # A group may start after any irregular row, after the last evident one, or after a gap.
        candidates = (self.is_candidate, self.is_candidate & self.is_evident)
        is_boundary = np.array([*(np.roll(each[order], 1) for each in candidates), summary.follows_gap[order]])
        last_boundaries = np.maximum.accumulate(is_boundary * np.arange(len(order)), axis=1)
        removed_sum, removed_count, segment_start, unmatched_count = sums[0], 0, 0, 0
        # The starts of earlier groups, by column and by the sum of the data before them, for totals of subtotals.
        earlier: dict[tuple[int, float], tuple[int, Floats, int]] = {}
        for position in np.flatnonzero(is_tried[order]).tolist():
            if unmatched_count > _MAX_UNMATCHED and position < len(order) - NEAR_ROWS:
                continue
            index = int(order[position])
            nearby = sorted(
                {segment_start, *np.maximum(last_boundaries[:, max(position - 1, 0)], segment_start).tolist()}
            )
            if may_start_anywhere[index]:
                first = max(segment_start, position - NEAR_ROWS)
                agrees = self.find_agreement(index, sums[position] - sums[first:position]).any(axis=1)
                nearby += (np.flatnonzero(agrees)[:3] + first).tolist()
            before, count_before = sums[position] - removed_sum, int(counts[position]) - removed_count
            starts = [(start, sums[start] - removed_sum, int(counts[start]) - removed_count) for start in nearby]
            starts.append((0, sums[0], 0))
            if position == segment_start:
                keys = enumerate(np.round(before - summary.amounts[index], 2).tolist())
                starts += [earlier[key] for key in keys if key in earlier]
            for start, start_sum, start_count in starts:
                if self.adds_up(index, before - start_sum, count_before - start_count):
                    yield index, Group(int(order[start]), count_before - start_count)
                    for key in enumerate(np.round(start_sum, 2).tolist()):
                        earlier.setdefault(key, (start, start_sum, start_count))
                    removed_sum, removed_count = removed_sum + self.values[index], removed_count + 1
                    segment_start, unmatched_count = position + 1, 0
                    break
            else:
                unmatched_count += 1

    def find_partition(self, indexes: Integers) -> list[int]:
        """Return the totals among `indexes`, if those rows divide wholly into groups that each end with their sum."""
        for column in np.flatnonzero(self.is_loaded):
            amounts, tolerance = self.values[indexes, column], self.tolerances[column]
            sums = np.append(0, np.cumsum(amounts))
            totals, start = list[int](), 0
            while start < len(amounts):
                window = slice(start + 1, start + NEAR_ROWS if totals else len(amounts))
                is_total = np.abs(sums[:-1][window] - sums[start] - amounts[window]) <= tolerance
                found = np.flatnonzero(is_total & (amounts[window] != 0)) + start + 1
                if len(totals) > 1 and start == len(amounts) - 1 and abs(sums[start] / 2 - amounts[start]) <= tolerance:
                    found = np.array([start])  # the grand total
                elif len(found) > 1 and found[0] == start + 1:  # two equal rows need not be a group
                    found = found[1:]
                if not len(found):
                    break
                totals.append(int(found[0]))
                start = totals[-1] + 1
            # Two rows and their sum are too few to tell from three payments, and equal rows prove nothing.
            if start == len(amounts) and len(amounts) - 2 * len(totals) >= 2:
                return [int(indexes[position]) for position in totals]
        return []

    def list_lacking_columns(self, index: int) -> set[str]:
        return self.profile.list_lacking_columns(int(self.summary.lacks[index]))

    def lacks_identifier(self, index: int) -> bool:
        profile = self.profile
        is_own = profile.has_identifier and (not profile.key or profile.anchor in profile.key)
        return is_own and profile.anchor in self.list_lacking_columns(index)

    def is_labelled_total(self, index: int) -> bool:
        """Return whether the row says that it is a total, in a way that a company named Total would not."""
        label = self.summary.labels[index]
        is_anonymous = self.summary.lacks[index] or (self.profile.is_featureless and index == len(self.summary) - 1)
        return bool(self.is_candidate[index] and (label == Label.CERTAIN or (label == Label.BARE and is_anonymous)))
