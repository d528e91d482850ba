"""A user's column may have any name that crisp's own SQL uses for something else."""

import re
from pathlib import Path

import pytest

import crisp_assets
from crisp_assets.programme.expressions import CLOCK_WORDS, SPLIT_COLUMNS
from crisp_assets.programme.model import STORAGE_COLUMNS
from crisp_assets.programme.names import PLAIN_NAME

OWN = {"id", "amount", "starts", "ends", "kind", "kind_native", "signed"}
LITERALS = {"true", "false", "null"}  # in an adaptor these are values
RULE_HEADERS = {"rule_id", "entity", "target", "outcome", "applies_from", "applies_until"}


def working_names():
    source = "".join(path.read_text() for path in Path(crisp_assets.__file__).parent.rglob("*.py"))
    found = re.findall(r'\bAS (\w+)|(\w+)"?:? "?(?:VARCHAR|BIGINT|INTEGER|BOOLEAN|TIMESTAMPTZ)\b', source)
    names = {name for pair in found for name in pair if PLAIN_NAME.fullmatch(name)}
    return sorted(name for name in names - OWN - LITERALS - SPLIT_COLUMNS - CLOCK_WORDS if not name.endswith("_native"))


def answers(project, names, extract):
    stored = [name for name in names if name not in STORAGE_COLUMNS]
    matched = [name for name in stored if name not in RULE_HEADERS | {"note", "notes", "comment", "description"}]
    columns = "".join(f', "{name}": "{name}"' for name in stored)
    model = f"""
        entities:
          pay:
            key: [id]
            columns: {{id: text, amount: "decimal(18,2)", kind: {{vocabulary: K}},
              signed: {{rule: FINANCIAL_SIGN, of: amount}}{"".join(f', "{name}": text' for name in stored)}}}
    """
    feed = f"""
        tables:
          pay:
            files: pay*
            extract: {extract}
            key: [id]
            types: {{amount: "decimal(18,2)", starts: date, ends: date{"".join(f', "{n}": text' for n in names)}}}
            conform:
              - {{entity: pay, valid_from: starts, valid_to: ends, {"split: MONTHS," * (extract == "upsert")}
                 columns: {{id: id, amount: amount, kind: kind{columns}}}}}
    """
    if extract == "upsert":
        feed = feed.replace("valid_from: starts, valid_to: ends", "valid_from: split_from, valid_to: split_to")
    project.rules(
        model,
        {"f": feed},
        vocabulary="CATALOGUE,K,,A CATALOGUE,K,,B MAP,K,a,A",
        financial_sign_rule=",".join(["rule_id,entity,target,outcome,kind", *matched])
        + "\nS,pay,signed,1,A"
        + ",x" * len(matched),
        grain_expansion="rule_id,feed,table,unit,from_column,to_column,apportion"
        + "\nMONTHS,f,pay,month,starts,ends,amount" * (extract == "upsert"),
        integrity_check="""
            rule_id,runs_on,feed,table,kind,column,other_table,join_on,condition,sql,on_failure
            SMALL,silver,f,pay,condition,,,,amount < 100,,hold
            SUMS,silver,f,pay,sums_to,amount,pay,id,,,warn
            ONE,silver,f,pay,unique,amount,,,,,warn
            ASKED,silver,f,pay,sql,,,,,SELECT id FROM pay WHERE amount = 66,hold
            POSITIVE,conform,,pay,condition,,,,amount > 0,,hold
            SUMS_TOO,conform,,pay,sums_to,amount,pay,id,,,warn
        """,
    )
    project.write("rules_data/marts/total.sql", "SELECT sum(signed) AS total FROM span.pay")
    project.write("rules_data/identity.yaml", "- {entity: pay, identifiers: [id]}")

    def land(day, *rows):
        lines = [f"{row},2025-01-01,2025-03-01{',x' * len(names)}" for row in rows]
        project.land(f"f/pay_2025-{day}.csv", "\n".join([",".join(["id,amount,kind,starts,ends", *names]), *lines, ""]))
        project.load()

    faulty = ("big,500,a", "bad,oops,a", "asked,66,a", "minus,-9,a", "new,7,zz")
    land("01-31", "a,1,a", "twice,4,a", "twice,4,a", *faulty)
    project.crisp("mark", "then")
    project.crisp("waive", project.json("held", "--rule", "SMALL")[0]["hold_id"], "--load", "--reason", "fine")
    land("03-31", "a,3,a", "tie,5,a", "tie,6,a", *faulty)
    land("02-28", "a,3,a", *faulty)
    land("03-31", "a,8,a", "tie,5,a", "tie,6,a", *faulty, "more,oops,a")
    unmapped = project.json("rules", "unmapped")
    project.edit("source_value_map.csv", "MAP,K,a,A", "MAP,K,a,A\nMAP,K,zz,A")
    project.crisp("rules", "release", "--yes", "--reason", "a map", status=None)
    project.crisp("explain", "pay", "a")
    project.crisp("verify", "--rebuild")
    return (
        project.rows("pay", "id amount signed valid_from system_from"),
        [(row["amount"], row["system_from"]) for row in project.json("history", "pay", "a")],
        sorted((row["rule_id"], row["file"], row["line"]) for row in project.json("held")),
        project.json("diff", "total", "--from", "then"),
        project.json("query", "--sql", "SELECT id, amount FROM silver.f_pay ORDER BY ALL"),
        unmapped,
    )


@pytest.mark.slow
@pytest.mark.parametrize("extract", ["snapshot", "upsert", "patch"])
def test_columns_named_like_working_columns_change_no_answer(project, tmp_path, extract):
    names = working_names()
    assert {"claim", "since", "row_id", "system_from"} < set(names)
    expected = answers(type(project)(tmp_path / "plain"), [], extract)
    assert all(expected)
    assert answers(project, names, extract) == expected
