from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from crisp_assets.errors import RefusedFile
from tests.silver.reading import read


@pytest.mark.parametrize(
    ("value", "text", "plain"),
    [
        (5.0, "5", True),
        (1e21, "1000000000000000000000", True),
        (2.5e-7, "0.00000025", True),
        (2**63 - 1, "9223372036854775807", True),
        (Decimal("1234567890123456789.78"), "1234567890123456789.78", True),
        ("5.0", "5.0", False),
        ("", None, False),
        (b"abc", "abc", False),
        (True, "true", False),
        (date(2025, 4, 25), "2025-04-25", False),
        (datetime(2025, 4, 25, 10), "2025-04-25 10:00:00", False),
        # As an instant, since importing Pandera makes pyarrow ignore the offset of a Python datetime.
        (pa.scalar(1745568000, pa.timestamp("s", "+02:00")), "2025-04-25 08:00:00+00", False),
        ([1, 2], "[1,2]", False),
    ],
)
def test_a_typed_value_becomes_text_with_one_reading(tmp_path, value, text, plain):
    path = tmp_path / "policy[1].parquet"
    pq.write_table(pa.table({"Policy No": ["P1", "P2"], "name": [None, None], "Premium": [value, None]}), path)
    result = read(path)
    assert (result.good, result.lines) == ([("P1", None, text), ("P2", None, None)], [1, 2])
    assert result.plain[0] == (",premium," if plain else None)


def test_a_file_cut_short_or_without_a_column_is_refused(tmp_path):
    path = tmp_path / "policy.parquet"
    pq.write_table(pa.table({"policy_no": ["P1"], "name": ["a"]}), path)
    with pytest.raises(RefusedFile, match="column premium is missing"):
        read(path)
    with pytest.raises(RefusedFile, match="cut short"):
        read(path, path.read_bytes()[:-20])


def test_a_needed_column_twice_is_refused(tmp_path):
    pq.write_table(
        pa.table({"policy_no": ["P1"], "name": ["a"], "premium": [1], "Premium": [2]}), tmp_path / "a.parquet"
    )
    with pytest.raises(RefusedFile, match="premium twice"):
        read(tmp_path / "a.parquet")
