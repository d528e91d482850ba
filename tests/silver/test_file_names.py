"""Landed files whose names are not UTF-8, or have line ends."""

import os

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.operations.small import FEED, land, small

UPSERT_FEED = FEED.replace("snapshot", "upsert")


def test_a_file_whose_name_is_not_utf8_loads_once_under_an_escaped_name(project):
    land(small(project, feed=UPSERT_FEED), 1, "M1,A,1\n")
    project.land(os.fsdecode(b"north/member_2025-01-02_Z\xfcrich.csv"), "id,name,fee\nM2,B,2\n")
    project.land("north/member_2025-01-02_Zürich.csv", "id,name,fee\nM3,C,3\n")
    project.land(os.fsdecode(b"north/\xe9t\xe9/member_undated.csv"), "id,name,fee\nM4,D,4\n")
    project.land(os.fsdecode(b"north/notes\xe9.txt"), "")
    project.land(os.fsdecode(b"\xe9/notes.txt"), "")
    output = project.crisp("run", "--source", "NORTH", status=1).out
    assert r"north/\xe9t\xe9/member_undated.csv" in output
    assert r"north/notes\xe9.txt matches no table" in output
    assert project.load()["NORTH"].counts.read == 0
    assert sorted(project.rows("member", "member_id")) == [("M1",), ("M2",), ("M3",)]
    assert r"member_2025-01-02_Z\xfcrich.csv" in str(project.crisp("extracts").out)


def test_a_parquet_file_whose_name_is_not_utf8_is_refused_by_name_and_the_rest_loads(project):
    land(small(project, feed=UPSERT_FEED.replace("*.csv", "*")), 1, "M1,A,1\n")
    with project.land(os.fsdecode(b"north/member_2025-01-02_\xfc.parquet"), "").open("wb") as file:
        pq.write_table(pa.table({"id": ["M2"], "name": ["B"], "fee": [2]}), file)
    project.load()
    assert r"member_2025-01-02_\xfc.parquet (E2) is refused: the path of" in project.crisp("status", status=3).out
    assert project.rows("member", "member_id") == [("M1",)]


def test_a_feed_is_drafted_from_a_file_whose_name_is_not_utf8(project, tmp_path):
    sample = small(project).land(os.fsdecode(b"west/Z\xfcrich_2025-01-02.csv"), "id,fee\nM2,2\n")
    project.crisp("feed", "draft", sample, "--output", tmp_path / "west.yaml")
    assert "xfcrich" in (tmp_path / "west.yaml").read_text()


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\u2028"])
def test_a_line_end_in_a_file_name_adds_no_line_to_a_message(project, line_end):
    suffix = f"{line_end}FORGED{line_end}"
    land(small(project, feed=UPSERT_FEED), 1, "M1,A,1\n")
    project.land(f"north/member_2025-01-02{suffix}.csv", "id,name,fee\nM2,B,2\nM3,C,unreadable\n")
    for name in (f"north/member_undated{suffix}.csv", f"north/notes{suffix}.txt", f"other{suffix}/notes.txt"):
        project.land(name, "")
    waive = ("waive", "1", "--discard", "--reason", "test")
    for words in (("run", "--source", "NORTH"), ("status",), ("extracts",), waive):
        output = project.crisp(*words, status=None).text
        assert ascii(suffix)[1:-1] in output
        assert "FORGED" not in map(str.strip, output.splitlines())
