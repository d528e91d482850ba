"""How each row differs from its table's profile, and whether that calls for a review of the file."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from crisp_assets.silver.readers.arrays import Integers, Mask, as_mask, booleans, integers
from crisp_assets.silver.readers.non_data.profile import TAIL_ROWS, Profile, match_cells

_LABEL_COLUMNS = 6  # a label is looked for in so many of the first columns of text
_USUAL_ROW_COUNT = 3  # what so many data rows lack is no sign of a total

# A label never removes a row. It stands in for a missing name, in a table whose rows have nothing else to lack.
_WORD = r"(?:sub|grand)?[ -]?(?:totaa?l(?:s|es?|t)?|totaux|sum(?:a|ma)?|\pL*summe|gesamt)"
_LABEL_PATTERNS = (
    rf"(?i)(?:^|\PL){_WORD}(?:\PL|$)",
    rf"(?i)^\PL*{_WORD}(?:\PL*$| ?[(:]| (?:for|of)\b)",
    r"(?i)^\PL*(?:sub|grand)[ -]?total",
)


class Label(IntEnum):
    NONE = 0
    MENTION = 1  # `London Total`, or a company such as `Total Insurance Ltd`
    BARE = 2  # `Total:`, which a company could still be
    CERTAIN = 3  # `Subtotal`


@dataclass(frozen=True)
class Traits:
    lacks: Integers
    labels: Integers
    has_identity: Mask  # it has a key or values of its own, as a data row does
    is_bare: Mask  # it lacks more than it has of its own, or has only one such cell, as a total has its label


class RowInspector:
    def __init__(self, profile: Profile) -> None:
        self.profile = profile
        texts = [name for name in profile.header.columns if name not in profile.amounts][:_LABEL_COLUMNS]
        self._label_columns = [name for name in texts if not _is_mostly_labels(profile.head[name])]
        # A row without identity is irregular if it has more gaps than the first, and starts a review at the second.
        self._usual_gap_count, self._review_gap_count = 0, 1

    def accept_usual_gaps(self, data: pa.RecordBatch) -> None:
        """Take the gaps that are usual in `data`, which has no total, for no sign of one."""
        gap_counts = np.sort(self._count_gaps(data, self._match_anchor(data)))
        self._usual_gap_count = int(gap_counts[-_USUAL_ROW_COUNT:][0])
        self._review_gap_count = max(self._usual_gap_count + 1, (len(self.profile.columns) + 1) // 2)

    def needs_review(self, batch: pa.RecordBatch, is_last: bool) -> bool:
        if self.find_irregular_rows(batch, self._review_gap_count).any():
            return True
        if not is_last or not len(batch):
            return False
        # The last row may be a trailer with a key like any other. It then lacks something that the rows above have.
        tail = self.profile.clear_fillers(batch[-TAIL_ROWS:])
        traits, amounts = self.compute_traits(tail), self.profile.amounts
        is_new = traits.lacks[-1] & ~np.bitwise_or.reduce(traits.lacks[:-1])
        has_no_amount = bool(amounts) and not any(tail[column][-1].is_valid for column in amounts)
        return bool(
            is_new or traits.labels[-1] or (not traits.has_identity[-1] and (traits.lacks[-1] or has_no_amount))
        )

    def find_irregular_rows(self, batch: pa.RecordBatch, min_gap_count: int | None = None) -> Mask:
        """Find the rows that may not be data. It is quick on a table whose rows each have a key."""
        profile, fits_anchor = self.profile, self._match_anchor(batch)
        is_fresh, gap_counts = (
            fits_anchor & self._find_changes(batch, profile.anchor),
            self._count_gaps(batch, fits_anchor),
        )
        is_sparse = gap_counts >= (min_gap_count or self._usual_gap_count + 1)
        is_irregular = as_mask(batch["_problem"].is_valid()) | (is_sparse & ~is_fresh)
        if (is_suspect := is_sparse & is_fresh & (gap_counts * 2 > len(profile.columns))).any():
            is_irregular[is_suspect] |= ~self._has_usual_anchor(batch, np.flatnonzero(is_suspect))
        if (is_suspect := ~is_fresh | is_sparse | (not profile.has_identifier)).any():
            rows = batch if is_suspect.all() else batch.filter(booleans(is_suspect))
            is_irregular[is_suspect] |= self._find_labels(rows, self._label_columns[: _LABEL_COLUMNS // 2]) > 0
        return is_irregular

    def compute_traits(self, batch: pa.RecordBatch) -> Traits:
        profile = self.profile
        lacks, lacking_counts, own_counts, own_pattern_counts = np.zeros((4, len(batch)), np.int64)
        for index, column in enumerate(profile.columns):
            is_like = match_cells(batch[column.name], column.pattern)
            lacks |= (as_mask(batch[column.name].is_null()) + 2 * ~is_like) << 2 * index
            lacking_counts += ~is_like
            own_counts += (is_own := is_like & self._find_changes(batch, column.name))
            own_pattern_counts += is_own & (column.name in profile.patterned)
        labels, fits_anchor = self._find_labels(batch, self._label_columns), self._match_anchor(batch)
        is_fresh, is_reduced = fits_anchor & self._find_changes(batch, profile.anchor), lacking_counts > own_counts
        has_identity = is_fresh & (~is_reduced | self._has_usual_anchor(batch, np.arange(len(batch))))
        has_identity |= fits_anchor & (own_pattern_counts > 0) & ~is_reduced
        # A row that has more of its own than it lacks is data, unless a word stands in place of its key.
        has_word = ~fits_anchor & as_mask(batch[profile.anchor].is_valid()) if profile.anchor else False
        has_identity |= (own_counts > np.maximum(lacking_counts, 1)) & (labels == 0) & ~np.asarray(has_word)
        if profile.key:  # a whole row with no key is held for that, and it keeps its snapshot from retiring any
            has_no_key = np.logical_and.reduce([as_mask(batch[column].is_null()) for column in profile.key])
            has_identity |= has_no_key & (labels == 0) & (lacking_counts * 2 < len(profile.columns))
        if profile.has_identifier:  # `999999,Total` with no date is a total only if its figure says so
            is_labelled = has_identity & (labels >= Label.BARE) & (lacks & profile.strong_bits > 0)
            labels[is_labelled], has_identity[is_labelled] = Label.MENTION, False
        return Traits(lacks, labels, has_identity, is_reduced | (own_counts < 2))

    def _count_gaps(self, batch: pa.RecordBatch, fits_anchor: Mask) -> Integers:
        """Count each row's empty cells, and its anchor if that is unlike the others."""
        counts = (~fits_anchor).astype(np.int8) if self.profile.anchor else np.zeros(len(batch), np.int8)
        for column in self.profile.columns:
            if batch[column.name].null_count and column.name != self.profile.anchor:
                counts += as_mask(batch[column.name].is_null())
        return counts

    def _find_labels(self, batch: pa.RecordBatch, columns: list[str]) -> Integers:
        labels = np.zeros(len(batch), np.int64)
        for column in columns:
            if match_cells(batch[column], _LABEL_PATTERNS[0]).any():
                for label, pattern in enumerate(_LABEL_PATTERNS, Label.MENTION):
                    labels = np.maximum(labels, label * match_cells(batch[column], pattern))
        return labels

    def _match_anchor(self, batch: pa.RecordBatch) -> Mask:
        anchor = self.profile.anchor
        return match_cells(batch[anchor], self.profile.anchor_pattern) if anchor else np.zeros(len(batch), np.bool_)

    def _has_usual_anchor(self, batch: pa.RecordBatch, indexes: Integers) -> Mask:
        """Return whether each of these rows has an identifier that, but for its digits, a row beside it has too."""
        anchor = self.profile.anchor
        if anchor not in self.profile.patterned or not self.profile.has_identifier:
            return np.full(len(indexes), self.profile.has_identifier)
        own, above, below = (
            pc.replace_substring_regex(batch[anchor].take(integers((indexes + step) % len(batch))), r"\d+", "9")
            for step in (0, -1, 1)
        )
        return as_mask(pc.equal(own, above)) | as_mask(pc.equal(own, below))

    @staticmethod
    def _find_changes(batch: pa.RecordBatch, column: str | None) -> Mask:
        """Find the rows whose cell in `column` differs from the one above."""
        if column is None or not len(batch):
            return np.ones(len(batch), np.bool_)
        return ~np.append(False, as_mask(pc.equal(batch[column][1:], batch[column][:-1])))


def _is_mostly_labels(cells: pa.Array) -> bool:
    return bool(match_cells(cells, _LABEL_PATTERNS[0]).sum() * 4 > len(cells) * 3 > 3)
