"""Leaving out the lines that an earlier file had must give what parsing every line gives."""

import gc
import weakref
from collections import Counter
from random import Random

import numpy as np
import pytest

from crisp_assets.errors import RefusedFile
from crisp_assets.programme.feeds import Feed
from crisp_assets.silver import row_lists
from crisp_assets.silver.readers import delimited, open_rows, skipping, text
from crisp_assets.silver.readers.known import KnownRows, digests, row_digests
from tests.silver.loading import csv, items
from tests.silver.reading import table

FEED = Feed.model_construct(name="pas", tables={}, decimal=None)
HEADER = "policy_no,name,premium\n"
ODDITIES = [
    "P1,plain,1.00",
    'T1,"two\nlines",2.00',
    'T2,"a known line\nP7,n7,7.00\nin a cell",2.00',
    'Q1,"with, a comma",3.00',
    'Q2,5" pipe,3.00',
    "short,4.00",
    ",,",
    "",
    HEADER.strip(),
    'Q3,"stray" quote,3.00',
    "-----,----,-----",
]


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 1024)
    monkeypatch.setattr(delimited, "_PATTERN_ROWS", 12)


def read(path, known, **layout):
    """Each row given, with its digest, and what the reader says of the file."""
    found = []
    with open_rows(path, table(layout=layout), FEED, known) as rows:
        for batch in rows.batches:
            records = batch.drop_columns("_digest").to_pylist()
            found += zip((tuple(r.values()) for r in records), row_digests(batch, rows.columns), strict=True)
    return found, (rows.notes, rows.footer)


def known_from(found):
    return KnownRows(*np.array([digest for _, digest in found], np.uint64).reshape(-1, 2).T)


def ending(lines, random):
    total = sum(float(line.rsplit(",", 1)[1]) for line in lines if line[:1] in ("P", "T", "Q"))
    return random.choice(["\n", "", f"\nTotal,,{total:.2f}\n", "\n" + ",,\n" * 900, "\nP9,cut,9.", '\nP9,"open\n'])


@pytest.mark.parametrize("seed", range(40))
def test_known_lines_are_left_out_and_nothing_else_changes(tmp_path, seed):
    random, path = Random(seed), tmp_path / "policy.csv"
    layout = {"footer_rows": random.choice([0, 0, 3])}
    old = [f"P{n},n{n},{n % 10}.00" if random.random() < 0.95 else random.choice(ODDITIES) for n in range(600)]
    path.write_text(HEADER + "\n".join(old) + "\n")
    base, _ = read(path, known_from([]))

    new = [line if random.random() < 0.95 else random.choice([*ODDITIES, random.choice(old)]) for line in old]
    new = [line for line in new if random.random() < 0.98]
    if has_subtotal := seed % 4 == 0:  # then every line is parsed, since a known one could be a subtotal too
        new.insert(100, "Subtotal,,9.00")
    content = HEADER + "\n".join(new) + ending(new, random)
    path.write_bytes(content.replace("\n", random.choice(["\n", "\r\n", "\r"])).encode())
    known = known_from(base)
    try:
        every, said = read(path, None, **layout)
    except RefusedFile as refusal:
        with pytest.raises(RefusedFile) as again:
            read(path, known, **layout)
        assert str(again.value) == str(refusal)
        return
    given, said_again = read(path, known, **layout)

    assert said_again == said
    assert {row for row, _ in given} <= {row for row, _ in every}
    claimed = [row[1:] for (row, _), was in zip(base, known.claimed, strict=True) if was]
    assert Counter(claimed + [row[1:] for row, _ in given]) == Counter(row[1:] for row, _ in every)
    assert has_subtotal or len(claimed) > 100


def test_a_known_line_that_now_adds_up_the_rows_above_is_left_out(tmp_path):
    path, rest = tmp_path / "policy.csv", "Leeds Total,x,3.00\n" + "".join(f"P{n},n,1.00\n" for n in range(300))
    path.write_text(f"{HEADER}A,a,1.00\nB,b,9.00\n{rest}")
    known = known_from(read(path, known_from([]))[0])
    path.write_text(f"{HEADER}A,a,1.00\nB,b,2.00\n{rest}")
    assert read(path, known)[1] == (["1 totals row left out, at line 4"], 1)
    assert not known.claimed.any()


def test_lines_hashed_in_other_interpreters_are_known_in_this_one(tmp_path, monkeypatch):
    path, lines = tmp_path / "policy.csv", [f"P{n},né{n},1.00\n" for n in range(600)]
    path.write_text(HEADER + "".join(lines), "utf-8")
    with monkeypatch.context() as patch:
        patch.setattr(skipping, "LARGE_BLOCK", 0)
        known = known_from(read(path, known_from([]))[0])
    path.write_text(HEADER + "".join(lines).replace("P300,", "Q300,"), "utf-8")
    given, _ = read(path, known)
    known.claim(np.array([digest for _, digest in given]))
    assert list(np.flatnonzero(~known.claimed)) == [300]


def test_the_known_rows_are_freed_without_waiting_for_the_garbage_collector(tmp_path):
    path = tmp_path / "policy.csv"
    path.write_text(HEADER + "".join(f"P{n},n{n},1.00\n" for n in range(300)))
    known = known_from(read(path, known_from([]))[0])
    gc.disable()
    try:
        read(path, known)
        remains = weakref.ref(known)
        del known
        assert remains() is None
    finally:
        gc.enable()


def test_each_known_copy_of_a_row_is_claimed_once():
    known = KnownRows(*digests([b"a", b"b", b"a"], "layout").T)
    assert list(known.find_sole(digests([b"a", b"c"], "layout")).rows) == []
    assert list(known.claim(digests([b"b"], "another layout"))) == []
    assert list(known.claim(digests([b"a", b"c"], "layout"))) == [0]
    assert list(known.claim(digests([b"a", b"b", b"a", b"b"], "layout"))) == [0, 1]


def test_swapped_headers_over_the_same_lines_are_new_rows(tmp_path):
    path, body = tmp_path / "policy.csv", "".join(f"P{n},n{n},1.00\n" for n in range(300))
    path.write_text(HEADER + body)
    known = known_from(read(path, known_from([]))[0])
    path.write_text("name,policy_no,premium\n" + body)
    given, _ = read(path, known)
    assert (len(given), len(known.claim(np.array([digest for _, digest in given])))) == (300, 0)


@pytest.mark.parametrize("fate", ["kept", "deleted", "damaged"])
def test_the_list_of_a_snapshots_rows_only_saves_work(project, monkeypatch, fate):
    monkeypatch.setattr(row_lists, "FEWEST_ROWS", 1)
    items(project, "extract: snapshot")
    for day in range(1, 4):
        project.land(f"f/item_2025-01-0{day}.csv", csv(*(f"k{n},{min(n, day) * (n < 9)}" for n in range(day, 300))))
        counts = project.load()["SRC"].counts
        (path,) = project.home.warehouse.glob("work/rows/*/*/*")
        if fate == "deleted":
            path.unlink()
        elif fate == "damaged":
            path.write_bytes(path.read_bytes()[:-2400] + bytes(2400))
    assert (counts.unchanged, counts.corrected, counts.retired) == (291, 6, 1)
    assert project.sql("SELECT rows_carried FROM crisp_ledger.file ORDER BY file_id") == [(0,), (291,), (291,)]
    project.crisp("verify", "--rebuild")
