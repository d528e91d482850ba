import random
from collections import Counter
from datetime import date, timedelta
from decimal import Decimal
from fractions import Fraction

import pytest

from crisp_assets.silver import split_limits
from tests.harness import Project
from tests.silver.loading import csv, held, ledger

MODEL = """
entities:
  part:
    key: [id, rule, place]
    columns: {id: text, rule: text, place: integer, item: text, amount: "decimal(18,2)", units: integer}
"""
PERIOD_OF = {
    "day": lambda day: day,
    "month": lambda day: (day.year, day.month),
    "quarter": lambda day: (day.year, (day.month - 1) // 3),
    "year": lambda day: day.year,
}


def programme(project, header, rules, periods=True):
    own = "valid_from: split_from, valid_to: split_to, " if periods else ""
    item = "" if periods else ", item: split_value"
    adaptors = [
        f"{{entity: part, split: {name}, {own}columns: "
        f"{{id: id, rule: \"'{name}'\", place: split_index, amount: amount, units: units{item}}}}}"
        for name in rules
    ]
    feed = f"""
        tables:
          cover:
            files: "*.csv"
            extract: snapshot
            key: id
            types: {{amount: "decimal(18,2)", units: integer}}
            conform: [{", ".join(adaptors)}]
    """
    splits = [f"{name},f,cover,amount;units,{cells}" for name, cells in rules.items()]
    project.rules(MODEL, {"f": feed}, grain_expansion=csv(*splits, header=f"rule_id,feed,table,apportion,{header}"))


def shares(amount, weights, step):
    if amount is None:
        return [None] * len(weights)
    unit_count = int(abs(amount) / Decimal(step))
    exact = [Fraction(unit_count * weight, sum(weights)) for weight in weights]
    rounded = [int(share) for share in exact]
    by_remainder = sorted(range(len(weights)), key=lambda index: (exact[index] % 1, index), reverse=True)
    for index in by_remainder[: unit_count - sum(rounded)]:
        rounded[index] += 1
    return [(share * Decimal(step)).copy_sign(amount) for share in rounded]


def reference(start, end, unit, basis, amount, units):
    days = Counter(PERIOD_OF[unit](start + timedelta(n)) for n in range((end - start).days))
    weights = list(days.values()) if basis == "days" else [1] * len(days)
    for length, share, count in zip(
        days.values(), shares(amount, weights, "0.01"), shares(units, weights, "1"), strict=True
    ):
        yield start, (start := start + timedelta(length)), share, count


def test_every_unit_and_basis_agrees_with_counting_the_days(project):
    rules = {f"{unit}_{basis}": (unit, basis) for unit in PERIOD_OF for basis in ("days", "equal")}
    cells = {
        name: f"{unit},{basis},first,{'last,,silver' if basis == 'days' else ',after,adaptor'}"
        for name, (unit, basis) in rules.items()
    }
    programme(project, "unit,basis,from_column,through_column,to_column,runs_on", cells)
    dice = random.Random(4)
    covers = [
        (date(2024, 1, 1), 366, "1000.00"),
        (date(2024, 2, 29), 1, "-0.01"),
        (date(2023, 12, 31), 61, "-100.01"),
        (date(2100, 2, 1), 29, "0.05"),
        (date(2025, 1, 15), 40, ""),
        (date(2025, 1, 31), 365, "9999999999999999.99"),
    ]
    covers += [
        (date(2023, 1, 1) + timedelta(dice.randrange(800)), dice.randrange(1, 500), f"{dice.uniform(-9e3, 9e3):.2f}")
        for _ in range(10)
    ]
    rows, expected = [], []
    for number, (start, days, amount) in enumerate(covers):
        end, units = start + timedelta(days), Decimal(dice.randrange(-50, 50))
        rows.append(f"{number},{start},{end - timedelta(1)},{end},{amount},{units}")
        for name, (unit, basis) in rules.items():
            parts = reference(start, end, unit, basis, Decimal(amount) if amount else None, units)
            expected += [(str(number), name, place, *part) for place, part in enumerate(parts, 1)]
    project.land("f/2025-01-31.csv", csv(*rows, header="id,first,last,after,amount,units"))
    project.load()
    found = project.sql("SELECT id, rule, place, valid_from::DATE, valid_to::DATE, amount, units FROM span.part")
    assert sorted(found) == sorted(expected)


def test_an_open_or_absurd_range_is_held_and_a_shortened_cover_loses_its_last_month(project):
    programme(project, "unit,from_column,through_column", {"MONTHS": "month,first,last"})
    header = "id,first,last,amount,units"
    bad = ["open,2025-01-01,,1,1", "nines,2025-01-01,9999-12-31,1,1", "unstarted,,2025-01-01,1,1"]
    bad += ["back,2025-01-02,2025-01-01,1,1", "long,1900-01-01,2025-01-01,1,1"]
    project.land("f/2025-01-31.csv", csv("good,2025-01-01,2025-03-31,90,3", *bad, header=header))
    project.load()
    assert held(project, "id, rule_id, replace(message, 'the range from first to last is ', '')") == [
        ("back", "MONTHS", "empty or inverted"),
        ("long", "MONTHS", "longer than 100 years"),
        *((id, "MONTHS", "open-ended, so it cannot be split") for id in ("nines", "open", "unstarted")),
    ]
    assert project.sql("SELECT id, amount FROM span.part ORDER BY place") == [("good", 31), ("good", 28), ("good", 31)]
    project.land("f/2025-02-28.csv", csv("good,2025-01-01,2025-02-28,59,3", header=header))
    project.load()
    assert project.sql("SELECT id, amount FROM span.part ORDER BY place") == [("good", 31), ("good", 28)]


def test_a_list_shares_its_amounts_equally(project):
    programme(project, "unit,list_column,separator", {"PERILS": "list,perils,|"}, periods=False)
    rows = ["1,fire| flood ||theft,-100,2", "2,fire,5,1", "3,,5,1", "4,fire|fire,5,1"]
    project.land("f/2025-01-31.csv", csv(*rows, header="id,perils,amount,units"))
    project.load()
    assert project.sql("SELECT id, item, amount::TEXT, units FROM span.part ORDER BY id, place") == [
        ("1", "fire", "-33.33", 0),
        ("1", "flood", "-33.33", 1),
        ("1", "theft", "-33.34", 1),
        ("2", "fire", "5.00", 1),
    ]
    assert held(project, "id, message") == [
        ("3", "perils has no items to share among"),
        ("4", "perils lists an item twice, so its share is unclear"),
    ]


def test_shares_differ_by_at_most_one_unit_and_keep_the_sign(tmp_path, engine):
    project = Project(tmp_path, engine)
    rules = {"DAYS": "day,days,first,last", "MONTHS": "month,days,first,last", "EQUAL": "month,equal,first,last"}
    programme(project, "unit,basis,from_column,through_column", rules)
    rows = ["year,2025-01-01,2025-12-31,20.10,0", "refund,2025-01-01,2025-12-31,-20.10,0"]
    rows.append("manual,2024-01-15,2024-03-14,100.00,0")
    project.land("f/2025-01-31.csv", csv(*rows, header="id,first,last,amount,units"))
    project.load()

    def get_shares(id, rule):
        query = f"SELECT amount FROM span.part WHERE id = '{id}' AND rule = '{rule}' ORDER BY place"
        return [row["amount"] for row in project.json("query", "--sql", query)]

    assert get_shares("year", "DAYS") == ["0.05"] * 180 + ["0.06"] * 185
    assert get_shares("refund", "DAYS") == ["-0.05"] * 180 + ["-0.06"] * 185
    assert get_shares("manual", "MONTHS") == ["28.33", "48.33", "23.34"]
    assert get_shares("manual", "EQUAL") == ["33.33", "33.33", "33.34"]


def test_a_file_with_too_many_children_is_refused_and_loads_under_a_longer_unit(project):
    programme(project, "unit,from_column,through_column", {"COVER": "day,first,last"})
    header = "id,first,last,amount,units"
    project.land("f/2025-01-31.csv", csv("short,2025-01-01,2025-01-02,2,2", header=header))
    project.land("f/2025-02-28.csv", csv(*(f"{n},2025-01-01,2099-12-31,75,0" for n in range(2000)), header=header))
    project.load()
    assert ledger(project, "state") == [("loaded",), ("refused",)]
    assert "split COVER would make 54,786,000 children" in ledger(project, "note")[1][0]
    assert project.sql("SELECT count(*) FROM span.part") == [(2,)]

    project.edit("grain_expansion.csv", ",day,", ",year,")
    project.crisp("rules", "release", "--yes")
    project.load()
    assert project.sql("SELECT count(*), sum(amount) FROM span.part") == [(150_000, 150_000)]

    project.edit("grain_expansion.csv", ",year,", ",day,")
    error = project.crisp("rules", "release", "--yes", status=2).err
    assert "f/2025-02-28.csv: the split COVER would make 54,786,000 children" in error


@pytest.mark.parametrize(
    ("cells", "child_count"),
    [("day,first,last,", 94), ("month,first,last,", 5), ("quarter,first,last,", 3), ("list,,,perils", 3)],
)
def test_the_limit_counts_the_children_exactly(project, monkeypatch, cells, child_count):
    programme(project, "unit,from_column,through_column,list_column", {"COVER": cells}, periods="list" not in cells)
    rows = ["a,2024-12-30,2025-04-02,x;y;;z,1,1", "open,2025-01-01,,,1,1"]
    for day, limit in (("01-31", child_count - 1), ("02-28", child_count)):
        monkeypatch.setattr(split_limits, "MAX_CHILDREN", limit)
        project.land(f"f/2025-{day}.csv", csv(*rows, header="id,first,last,perils,amount,units"))
        project.load()
    assert ledger(project, "state") == [("refused",), ("loaded",)]
    assert project.sql("SELECT count(*) FROM span.part") == [(child_count,)]
