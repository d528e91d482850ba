import gzip
from functools import partial

import pytest

from crisp_assets.errors import RefusedFile
from crisp_assets.silver.readers import text
from tests.silver import reading

LINE = '{"policy_no": "P1", "name": "Zoë", "premium": 1.5}\n'


@pytest.fixture
def read(tmp_path):
    return partial(reading.read, tmp_path / "policy.jsonl")


@pytest.mark.parametrize("content", [LINE, LINE.rstrip(), f"\r\n{LINE}\n", gzip.compress(LINE.encode("utf-8-sig"))])
def test_a_file_as_people_save_it_gives_the_clean_rows(read, content):
    result = read(content)
    assert (result.good, result.plain) == ([("P1", "Zoë", "1.5")], [",premium,"])


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("1234567890123456.78", "1234567890123456.78"),
        ("123456789012345678901234567890", "123456789012345678901234567890"),
        ("1.5E3", "1500"),
        ("5.0", "5"),
        ('"1e5"', "1e5"),
        ("true", "true"),
        ("null", None),
        ('" "', None),
        ('{"a": [1.10, "é", null]}', '{"a":[1.10,"é",null]}'),
    ],
)
def test_a_value_keeps_all_its_digits(read, value, expected):
    assert [row[2] for row in read(LINE + LINE.replace("1.5", value)).good] == ["1.5", expected]


def test_names_may_come_late_and_in_any_spelling(read, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 64)
    result = read('{"PolicyNo": "P0"}\n' * 10 + LINE)
    assert result.good == [("P0", None, None)] * 10 + [("P1", "Zoë", "1.5")]
    assert result.lines == list(range(1, 12))


@pytest.mark.parametrize(
    "bad", [LINE[:30], "[1]", '{"name": "a", "name": "b"}', '{"name": "a", "NAME": "b"}', "[" * 10**5]
)
def test_a_line_that_is_not_one_object_is_held_whole(read, bad):
    result = read(f"{LINE}\n{bad}\n{LINE}")
    assert (len(result.good), result.held[3][:10], result.records[1]["policy_no"]) == (2, "malformed:", bad)


@pytest.mark.parametrize(
    ("content", "message"), [('{"policy_no": 1}\n', "columns name, premium are missing"), ("[\n1\n]\n", "JSON Lines")]
)
def test_a_file_that_is_not_the_table_is_refused(read, content, message):
    with pytest.raises(RefusedFile, match=message):
        read(content)


@pytest.mark.parametrize("name", ["policy.json", "policy.txt"])
@pytest.mark.parametrize(("start", "end"), [("[\n", "]"), ("[", "]"), ('{"rows": [\n', "]}"), ('{\r\n"rows": [', "]}")])
def test_a_json_document_is_refused_and_not_partly_loaded(tmp_path, name, start, end):
    with pytest.raises(RefusedFile, match="one JSON array or document"):
        reading.read(tmp_path / name, f"\ufeff{start}{LINE.strip()},\n{LINE}{end}\n")


@pytest.mark.parametrize("content", ["", "\n"])
def test_an_empty_file_gives_no_rows(read, content):
    assert read(content).records == []
