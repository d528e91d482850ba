"""Delta, Hudi and Iceberg tables are never read as plain Parquet."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from crisp_assets.errors import RefusedFile
from tests.silver import reading
from tests.silver.loading import amounts, items, ledger
from tests.silver.test_external import read, write_parquet

UUID = "7dfa915d-2099-4cd6-ab6d-68b2f92591bc"
ROW = {"policy_no": ["P1"], "name": ["a"], "premium": [1]}
MARKERS = [
    ("Delta", "_delta_log/00000000000000000000.json"),
    ("Hudi", ".hoodie/hoodie.properties"),
    ("Iceberg", "metadata/v2.metadata.json"),
    ("Iceberg", f"metadata/00001-{UUID}.gz.metadata.json"),
]


def create_file(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()


@pytest.mark.parametrize(("format_name", "marker"), MARKERS)
def test_a_table_is_refused_by_name_from_any_path_that_reaches_it(tmp_path, format_name, marker):
    table = tmp_path / "lake/policy"
    write_parquet(table / "data/year=2025/0.parquet", **ROW)
    create_file(table / marker)
    links = {"link": table, "parent/link": table / "data", "files/0.parquet": table / "data/year=2025/0.parquet"}
    for name, target in links.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).symlink_to(target)
    expected = f"policy is an? {format_name} table"
    for directory in (
        "lake",
        "lake/policy",
        "lake/policy/data",
        "lake/policy/data/year=2025",
        "link",
        "parent",
        "files",
    ):
        with pytest.raises(RefusedFile, match=expected):
            read(tmp_path, parquet=directory)
    with pytest.raises(RefusedFile, match=expected):
        reading.read(tmp_path / "files/0.parquet")


@pytest.mark.parametrize(("format_name", "marker"), [*MARKERS[::2], ("Hudi", "data/.hoodie_partition_metadata")])
def test_a_landed_table_loads_nothing(project, format_name, marker):
    items(project, "extract: snapshot", files="*.parquet")
    write_parquet(project.root / "landing/f/2025-01-31/data/0.parquet", id=["A"], amount=[1])
    create_file(project.root / "landing/f/2025-01-31" / marker)
    project.load()
    [(state, note)] = ledger(project, "state, note")
    assert (state, amounts(project)) == ("refused", {})
    assert f"{format_name} table" in note


@pytest.mark.parametrize(
    ("format_name", "file_name", "footer", "field_metadata"),
    [
        ("Iceberg", "0.parquet", {"iceberg.schema": "{}"}, None),
        ("Iceberg", f"00000-0-{UUID}.parquet", None, {"PARQUET:field_id": "1"}),
        ("Hudi", "0.parquet", {"hoodie_min_record_key": "P1"}, None),
        ("Hudi", f"{UUID}-0_1-4-0_20231030232758468.parquet", None, None),
    ],
)
def test_a_data_file_copied_without_its_metadata_is_refused(tmp_path, format_name, file_name, footer, field_metadata):
    rows = pa.table(ROW | {"_hoodie_commit_time": ["20231030232758468"]})
    schema = pa.schema([field.with_metadata(field_metadata or {}) for field in rows.schema], footer)
    pq.write_table(pa.table(rows.columns, schema=schema), tmp_path / file_name)
    with pytest.raises(RefusedFile, match=f"{file_name}: the file is part of an? {format_name} table"):
        read(tmp_path, parquet=".")


def test_an_export_beside_a_table_is_read(tmp_path):
    create_file(tmp_path / "table/_delta_log/00000000000000000000.json")
    create_file(tmp_path / "export/metadata/2025-01-31.metadata.json")
    write_parquet(tmp_path / f"export/part-00000-{UUID}-c000.snappy.parquet", **ROW, _hoodie_commit_time=["1"])
    assert read(tmp_path, parquet="table/../export").good == [("P1", "a", "1", "1")]


def test_a_symlinked_partition_is_read_once(tmp_path):
    write_parquet(tmp_path / "lake/name=a/0.parquet", policy_no=["P1"], premium=[1])
    write_parquet(tmp_path / "elsewhere/0.parquet", policy_no=["P2"], premium=[2])
    for name, target in {"latest": "name=a", "name=b": "../elsewhere", "name=a/loop": "..", "parent": ".."}.items():
        (tmp_path / "lake" / name).symlink_to(target)
    assert read(tmp_path, parquet="lake").good == [("P1", "1", "a"), ("P2", "2", "b")]
