"""Parquet types whose zone or digits DuckDB alone would lose."""

from datetime import datetime, timedelta
from decimal import Decimal

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from crisp_assets.errors import RefusedFile
from crisp_assets.silver.readers import databases, parquet_types
from tests.silver.reading import read

LATE_EVENING = datetime(2025, 6, 30, 23, 30)
WIDE_DECIMAL = "12345678901234567890123456789012345678901.25"


def write_int96(path, columns, **options):
    pq.write_table(pa.table(columns), path, use_deprecated_int96_timestamps=True, store_schema=False, **options)


def read_values(path):
    return read(path, columns={"value": "text"}, key=()).good


def edit_footer(path, old_hex, new_hex):
    """Replaces Thrift bytes in the footer, to get a schema that pyarrow does not write."""
    content, old, new = path.read_bytes(), bytes.fromhex(old_hex), bytes.fromhex(new_hex)
    assert content.count(old) == 1
    footer_length = int.from_bytes(content[-8:-4], "little") - len(old) + len(new)
    path.write_bytes(content[:-8].replace(old, new) + footer_length.to_bytes(4, "little") + b"PAR1")


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (pa.array([LATE_EVENING]), "2025-06-30 23:30:00+00"),
        (pa.array([datetime(9999, 12, 31, 23, 59, 59, 999999)]), "9999-12-31 23:59:59.999999+00"),
        (pa.array([[{"n": 1, "at": LATE_EVENING}, None]]), '[{"n":1,"at":"2025-06-30 23:30:00+00"},null]'),
        (
            pa.array([[("at", LATE_EVENING)]], pa.map_(pa.string(), pa.timestamp("us"))),
            '{"at":"2025-06-30 23:30:00+00"}',
        ),
        (pa.array([Decimal(WIDE_DECIMAL)]), WIDE_DECIMAL),
        (pa.array([Decimal("-1e-30")], pa.decimal256(76, 30)), "-0.000000000000000000000000000001"),
        (pa.array([[Decimal(WIDE_DECIMAL)]]), f'["{WIDE_DECIMAL}"]'),
    ],
)
def test_int96_is_utc_and_a_wide_decimal_keeps_its_digits(tmp_path, values, expected):
    write_int96(tmp_path / "a.parquet", {"value": pa.concat_arrays([values, pa.nulls(1, values.type)])})
    assert read_values(tmp_path / "a.parquet") == [(expected,), (None,)]


def test_a_timestamp_with_only_the_legacy_annotation_is_utc(tmp_path):
    path = tmp_path / "a.parquet"
    pq.write_table(pa.table({"value": pa.array([LATE_EVENING], pa.timestamp("us", "UTC"))}), path, store_schema=False)
    edit_footer(path, "2514 4c8c111c2c00000000", "2514")  # keeps TIMESTAMP_MICROS, and drops the logical type
    assert read_values(path) == [("2025-06-30 23:30:00+00",)]


def test_a_decimal_too_wide_for_arrow_is_refused_with_the_cause(tmp_path):
    path = tmp_path / "a.parquet"
    pq.write_table(pa.table({"value": pa.array([Decimal(1)], pa.decimal256(76, 0))}), path, store_schema=False)
    edit_footer(path, "1540 1502 1805", "1550 1502 1805")  # type_length 40
    edit_footer(path, "5c 1500 159801", "5c 1500 15a001")  # precision 80
    with pytest.raises(RefusedFile, match="more than 76 digits"):
        read_values(path)


def test_exact_columns_stay_aligned_with_the_others_across_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(databases, "BATCH_ROWS", 7)
    monkeypatch.setattr(parquet_types, "BATCH_ROWS", 3)
    times = [LATE_EVENING + timedelta(days=index) for index in range(20)]
    columns = {"pair": [{"a": 1, "b": 2}] * 20, "value": times, "index": range(20), "a.b": times}
    write_int96(tmp_path / "a.parquet", columns, row_group_size=5)
    assert read_values(tmp_path / "a.parquet") == [
        ('{"a":1,"b":2}', f"{time}+00", str(index), f"{time}+00") for index, time in enumerate(times)
    ]


def test_other_types_keep_their_text(tmp_path):
    path = tmp_path / "a.parquet"
    values = {
        "{'a': 1}::VARIANT": "{'a': 1}",
        "INTERVAL 3 DAY": "3 days",
        "TIME '10:00'": "10:00:00",
        "TIMESTAMP '2025-06-30 23:30'": "2025-06-30 23:30:00",
        "['1234567890123456789.78'::JSON]": "[1234567890123456789.78]",
    }
    columns = ", ".join(f"{value} AS value{'_2' * index}" for index, value in enumerate(values))
    duckdb.sql(f"COPY (SELECT {columns}) TO '{path}'")
    assert read_values(path) == [tuple(values.values())]


def test_int96_and_a_wide_decimal_load_exactly_from_a_source_in_another_zone(project):
    model = 'entities: {item: {key: [id], columns: {id: text, paid: timestamp, amount: "decimal(38,2)"}}}'
    feed = """
        decimal: ","
        tables:
          item:
            files: "*.parquet"
            extract: snapshot
            key: id
            types: {paid: timestamp, amount: "decimal(38,2)"}
            conform: [{entity: item, columns: {id: id, paid: paid, amount: amount}}]
    """
    project.rules(model, {"f": feed}, zone="Europe/London")
    amount = Decimal("123456789012345678901234.56")
    columns = {"id": ["A"], "paid": [LATE_EVENING], "amount": pa.array([amount], pa.decimal256(76, 38))}
    write_int96(project.land("f/2025-07-31.parquet", ""), columns)
    project.load()
    assert project.sql("SELECT timezone('UTC', paid), amount FROM span.item") == [(LATE_EVENING, amount)]
