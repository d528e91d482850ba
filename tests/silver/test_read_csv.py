import csv
import gzip
import io
import subprocess
import sys
from functools import partial

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from crisp_assets.errors import RefusedFile
from crisp_assets.silver import gzip_limit
from crisp_assets.silver.readers import limits, text
from tests.silver import reading

HEADER = "policy_no,name,premium\n"
CLEAN = HEADER + "007,Zoë,10.50\nP2,Bolt £,20.00\n"
ROWS = [("007", "Zoë", "10.50"), ("P2", "Bolt £", "20.00")]


@pytest.fixture
def read(tmp_path):
    return partial(reading.read, tmp_path / "policy.csv")


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 64)


SAVED = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "cr twice": CLEAN.replace("\n", "\r\r\n"),
    "no last line end": CLEAN.rstrip(),
    "dos end mark": CLEAN + "\x1a",
    "bom": CLEAN.encode("utf-8-sig"),
    "rules of dashes": CLEAN.replace("\n007", "\n-----,----,=======\n007") + "+----------+\n",
    "gzip": gzip.compress(CLEAN.encode()),
    "titles": 'Bordereau; April, "final\n\nPeriod:,2025,\n' + CLEAN,
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "blank rows": CLEAN.replace("\nP2", "\n\n,,\n  \n,\nP2") + ",,\n\n",
    "header spelling": CLEAN.replace(HEADER, "Policy No,NAME,Premium \n"),
    "header of two lines": CLEAN.replace("policy_no", '"Policy\nNo"'),
    "space after commas": CLEAN.replace(",", ", "),
    "space before quotes": 'policy_no, name, premium\n007, "Zoë", 10.50\n"P2" , "Bolt £" , 20.00\n',
    "aligned": "policy_no | name   | premium\n007       | Zoë    |   10.50\nP2        | Bolt £ |   20.00\n",
    "header ends with a comma": CLEAN.replace("premium", "premium,"),
    "joined files": CLEAN.replace("\nP2", "\n\ufeffPolicy No,Name,Premium\nP2"),
}


@pytest.mark.parametrize("saved", SAVED)
def test_a_file_as_people_save_it_gives_the_clean_rows(read, saved):
    result = read(SAVED[saved])
    assert (result.columns, result.good, result.held) == (["policy_no", "name", "premium"], ROWS, {})


def test_rows_that_all_end_with_a_delimiter_are_whole(read):
    assert read(HEADER + "P1,a,1,\nP2,b,2,\n").good == [("P1", "a", "1", None), ("P2", "b", "2", None)]


def test_blank_cells_are_null_and_other_text_is_verbatim(read):
    result = read(HEADER + 'P1, \u00a0,""\nP2, two  spaces ,NULL\nP3,12" pipe,NA\n')
    assert result.good == [("P1", None, None), ("P2", " two  spaces ", "NULL"), ("P3", '12" pipe', "NA")]


def test_every_header_gets_its_own_name_and_extras_are_reported(read):
    result = read("Note,Premium,,PolicyNo,Note,Name,Premium %\na,1,b,P1,c,d,5\n")
    assert result.columns == ["note", "premium", "column_3", "policy_no", "note_2", "name", "premium_pct"]
    assert result.notes == ["columns that the table does not use: note, note_2, premium_pct"]


def test_an_alias_or_an_optional_column_satisfies_the_table(read):
    result = read("Pol Ref,premium\nP1,5\n", aliases={"policy_no": ["pol_ref"]}, optional=["name"])
    assert (result.columns, result.good, result.notes) == (["pol_ref", "premium"], [("P1", "5")], [])


def test_a_table_that_names_no_column_still_finds_the_header(read):
    result = read("Bordereau\n\na;b;c\n1,5;2;3\n", columns={}, key=())
    assert (result.columns, result.good) == (["a", "b", "c"], [("1,5", "2", "3")])


@pytest.mark.parametrize("content", ["", "\n\n", "\ufeff", HEADER, HEADER.rstrip(), gzip.compress(b"")])
def test_a_file_without_rows_gives_none(read, content):
    result = read(content)
    assert (result.columns, result.records) == (["policy_no", "name", "premium"], [])


def test_lines_are_physical_lines(read):
    result = read("Title\r\n" + HEADER + 'P1,"1 High St,\r\nLeeds",1\r\n\r\nP2,"a\n\nb"\nP3,c,3\n')
    assert result.lines == [3, 6, 9]
    assert result.good == [("P1", "1 High St,\nLeeds", "1"), ("P3", "c", "3")]


def test_a_line_with_the_wrong_number_of_cells_is_held_whole(read):
    result = read(HEADER + "P1,Smith, John,1\nP2,b\nP3,c,3\n")
    assert result.good == [("P3", "c", "3")]
    assert [(row["policy_no"], row["name"]) for row in result.records[:2]] == [
        ("P1,Smith, John,1", None),
        ("P2,b", None),
    ]
    assert result.held[2].startswith("malformed: the line has 4 cells and the header has 3")
    assert result.held[3].startswith("malformed: the line has 2 cells")


@pytest.mark.parametrize(("last", "held"), [("12.50", False), ("12.5", True), ("12", True), ("", True), ("1\n", False)])
def test_a_last_cell_that_stops_short_of_its_column_is_held(read, last, held):
    result = read(HEADER + "".join(f"P{n},a,{n * 37}.25\n" for n in range(12)) + f"P99,b,{last}")
    assert [problem[:10] for problem in result.held.values()] == ["malformed:"] * held
    assert len(result.good) == 13 - held


def test_a_last_cell_is_trusted_where_its_column_has_no_pattern(read):
    assert read(HEADER + "".join(f"P{n},a,{n / 4}\n" for n in range(12)) + "P99,b,1").held == {}


REFUSED = {
    "missing column": (
        "policy_no,name,premum\nP1,a,1\n",
        r"column premium \(the nearest header is premum\) is missing",
    ),
    "no header": ("P1,Secret,1\n", "columns policy_no, name, premium are missing"),
    "header twice": ("policy_no,name,premium,Premium\n", "premium twice, as columns 3 and 4"),
    "open quote": (HEADER + 'P1,a,1\nP2,"b,2\nP3,c,3\n', "line 3 opens a quote"),
    "cut inside a quote": (HEADER + 'P1,a,1\nP2,b,"2', "line 3 opens a quote"),
    "open quote in the last cell": (HEADER + 'P1,a,"1\n', "line 2 opens a quote"),
    "two stray quotes": (HEADER + 'P1,"a,1\nP2,b,2\nP3,c",3\nP4,d,4\n', "line 2 opens a quote"),
    "stray quote before a quoted cell": (HEADER + 'P1,"a,1\nP2,"b",2\n', "line 2 opens a quote"),
    "open quote in the header": ('policy_no,name,premium,"note\nP1,a,1,x\n', "line 1 opens a quote"),
    "gzip cut short": (gzip.compress(CLEAN.encode())[:-12], "gzip file is cut short"),
    "second header in another order": (CLEAN + "name,policy_no,premium\nx,P3,1\n", "line 4 is a second header"),
    "utf-16": (CLEAN.encode("utf-16"), "line 1 has bytes that are not utf-8.*layout.encoding"),
    "utf-16 with no mark": (HEADER.encode("utf-16-le"), "NUL bytes.*layout.encoding"),
    "windows-1252": (CLEAN.encode("cp1252"), "line 2 has bytes that are not utf-8.*layout.encoding"),
    "a character cut short": (CLEAN.encode() + b"P3,c,\xc2", "line 4 has bytes"),
    "XML": ('<?xml version="1.0"?><Workbook/>', "the file is XML"),
    "binary": (bytes(range(256)) * 4, "layout.encoding"),
    "too wide": (HEADER.rstrip() + ",x" * limits.COLUMNS, "the limit is 2,000"),
    "line too long": (CLEAN + "x" * (limits.LINE_BYTES + 1), "line 4 is longer than the limit of 4 MiB"),
}


@pytest.mark.parametrize("fault", REFUSED)
def test_a_file_that_cannot_be_read_is_refused_with_the_cause(read, fault):
    content, message = REFUSED[fault]
    with pytest.raises(RefusedFile, match=message):
        read(content)


def test_a_column_and_its_alias_together_are_refused(read):
    with pytest.raises(RefusedFile, match="policy_no twice"):
        read("policy_no,ref,name,premium\n", aliases={"policy_no": ["ref"]})


def test_the_layout_states_the_encoding_and_the_delimiter(read):
    content = "policy_no~name~premium\nP1~Łódź~1\n".encode("cp1250")
    assert read(content, layout={"encoding": "cp1250", "delimiter": "~"}).good == [("P1", "Łódź", "1")]


@pytest.mark.usefixtures("small_blocks")
def test_bytes_that_do_not_decode_refuse_the_file_by_line(read):
    with pytest.raises(RefusedFile, match=r"line 24 has bytes that are not utf-8.*layout\.encoding"):
        read(CLEAN.encode() + b"P3,c,3\n" * 20 + b"P4,Jos\xe9,4\n")


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16", "utf-16-le", "cp037"])
def test_an_accent_far_into_the_file_is_read(read, encoding):
    content = (HEADER + "P3,c,3\n" * 40 + "P4,José,4\n").encode(encoding)
    assert read(content, layout={"encoding": encoding}).good[-1] == ("P4", "José", "4")


def test_an_escape_covers_delimiters_line_ends_and_control_characters(read):
    content = HEADER + "P1,a\\,b\\\\,1\nP2,two\\\nlines,2\nP3,a\\tb\\nc,\\N\n"
    result = read(content, layout={"escape": "\\", "quote": "none"})
    assert result.good == [("P1", "a,b\\", "1"), ("P2", "two\nlines", "2"), ("P3", "a\tb\nc", "\\N")]
    assert result.lines == [2, 3, 5]


@pytest.mark.parametrize("name", ['"The \\"Bell\\" Inn"', 'The \\"Bell\\" Inn', "Smith\\, John"])
def test_a_row_with_an_undeclared_escape_is_held(read, name):
    result = read(HEADER + f'P1,{name},1\nP2,"C:\\temp\\",2\n')
    assert result.good == [("P2", "C:\\temp\\", "2")]
    assert "layout.escape" in result.held[2]


def test_a_gzip_file_that_unpacks_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(gzip_limit, "GZIP_BYTES", 1 << 20)
    with pytest.raises(RefusedFile, match="200 times its size"):
        read(gzip.compress((HEADER + "P1,a,1\n" * 1_000_000).encode()))


@settings(max_examples=150, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    names=st.lists(st.text("aé\"' \n;\\", max_size=12) | st.just("a, b"), max_size=25),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8-sig", "utf-16"]),
    escape=st.sampled_from([None, "\\"]),
    quote=st.sampled_from(['"', "'"]),
)
@pytest.mark.usefixtures("small_blocks")
def test_rows_and_lines_do_not_depend_on_where_blocks_end(read, names, line_end, quoting, encoding, escape, quote):
    out = io.StringIO()
    quoting = csv.QUOTE_NONE if escape and quoting == csv.QUOTE_MINIMAL else quoting
    writer = csv.writer(
        out, lineterminator="\n", quoting=quoting, quotechar=quote, escapechar=escape, doublequote=not escape
    )
    writer.writerow(["policy_no", "name", "premium"])
    lines = []
    for number, name in enumerate(names):
        lines.append(out.getvalue().count("\n") + 1)
        writer.writerow([f"P{number}", name, "1"])
    layout = {"encoding": encoding, "escape": escape, "quote": quote}
    result = read(out.getvalue().replace("\n", line_end).encode(encoding), layout=layout)
    assert result.good == [(f"P{number}", name if name.strip() else None, "1") for number, name in enumerate(names)]
    assert result.lines == lines


def test_reading_does_not_import_pandas(tmp_path):
    script = (
        "import sys, pathlib; from tests.silver.reading import read\n"
        f"result = read(pathlib.Path(sys.argv[1]), {CLEAN + 'P3\nP4,"a\nb", \nTotal,,30.50\n'!r})\n"
        "print(result.footer, 'pandas' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path / "a.csv"], text=True) == "1 False\n"
