"""Finding the header of another table under the first."""

import re

import numpy as np

from crisp_assets.silver.readers.non_data.profile import Profile
from crisp_assets.silver.readers.non_data.summary import Summary
from crisp_assets.silver.readers.non_data.verdicts import Verdicts

_COMPARED_ROWS = 20
_MAX_TRIED_ROWS = 1_000


def find_table_end(summary: Summary, profile: Profile, verdicts: Verdicts) -> int:
    """Return the index of the second table's header, or the number of rows.

    A header is words where the table has numbers, dates or keys, and so is a row of bad data. What follows tells which.
    """
    is_double_spaced = summary.follows_gap.sum() * 2 > len(summary) > 3
    may_be_header = np.isnan(summary.amounts).all(axis=1) & ~summary.is_sum_formula.any(axis=1) & ~summary.has_identity
    is_unreadable = summary.unreadable_counts.any(axis=1)
    may_be_header &= is_unreadable | ((summary.lacks & profile.strong_bits > 0) & summary.follows_gap)
    for index in (np.flatnonzero(may_be_header[1:-1])[:_MAX_TRIED_ROWS] + 1).tolist():
        cells = summary.get_cells(index)
        words = [text for text in cells.values() if re.search(r"[^\W\d_]{2}", text) and not re.search(r"\d", text)]
        if len(set(words)) < max(2, len(cells)):
            continue
        below = summary.select(slice(index + 1, index + 1 + _COMPARED_ROWS))
        fits_table = bool((below.lacks == 0).any())
        if fits_table and not is_unreadable[index] and not summary.is_broken[index]:
            continue  # the heading of a section
        # A title or a total may be between the gap and the header.
        above = index - 1
        is_set_apart = bool(summary.is_irregular[above] and (summary.follows_gap[above] or summary.labels[above]))
        is_set_apart = (is_set_apart or bool(summary.follows_gap[index])) and not is_double_spaced
        has_other_keys = _has_other_keys(summary, profile, index)
        if not is_set_apart and not has_other_keys:
            continue
        verdicts.second_table_line, verdicts.is_near_end = int(summary.lines[index]), False
        has_dates = sum(column.is_strong for column in profile.columns) > 1
        if not (is_set_apart and has_other_keys) or (fits_table and has_dates):
            verdicts.report_discrepancy(
                f"line {summary.lines[index]} looks like the header of a second table, so the rows from there on are "
                "not read. If it is, set the table's `layout.ends_at_blank_row` or `layout.footer_rows`. If they are "
                "data, give the table `control_totals: []`"
            )
        return index
    return len(summary)


def _has_other_keys(summary: Summary, profile: Profile, header_index: int) -> bool:
    """Return whether the rows under `header_index` differ from those above it, in their keys or in their width."""
    below = range(header_index + 1, min(header_index + 1 + _COMPARED_ROWS, len(summary)))
    if summary.is_broken[header_index] and summary.is_broken[below].all():
        return True
    if profile.anchor is None:
        return False

    def collect_shapes(indexes: range) -> set[str]:
        anchors = (summary.get_cells(index).get(profile.anchor or "", "") for index in indexes)
        return {re.sub(r"\d+", "9", anchor) for anchor in anchors if anchor}

    above = collect_shapes(range(max(0, header_index - _COMPARED_ROWS), header_index))
    return len(above) * 2 <= max(min(header_index, _COMPARED_ROWS), 4) + 2 and above.isdisjoint(collect_shapes(below))
