import pytest

FEED = "feeds/claims_feed.yaml"


def company(rules):
    return rules.load().feeds["claims_feed"].tables["company"]


@pytest.mark.parametrize(
    ("written", "sql"),
    [
        ("no", '"no"'),
        ("on", '"on"'),
        ("1.10", "1.10"),
        ("007", "007"),
        ("true", "true"),
        ("null", "null"),
        ("~", "null"),
    ],
)
def test_yaml_does_not_reinterpret_an_expression(rules, written, sql):
    rules.edit(FEED, "registration_no: reg", f"registration_no: {written}")
    assert company(rules).conform[0].columns["registration_no"].sql == sql


def test_columns_may_be_named_like_yaml_words(rules):
    rules.edit(FEED, "key: [id]", "key: [no, on, null, 1.10]\n    types: {no: integer, null: date}")
    table = company(rules)
    assert table.key == ["no", "on", "null", "1_10"]
    assert [str(table.columns[name]) for name in table.key] == ["integer", "text", "date", "text"]


def test_a_null_setting_is_left_out_and_filters_nothing(rules):
    rules.edit(FEED, "- entity: party", "- entity: party\n        where: null\n        valid_from:")
    adaptor = company(rules).conform[0]
    assert (adaptor.where, adaptor.valid_from) == (None, None)


@pytest.mark.parametrize("written", ["decimal(18,2)", "decimal(18, 2)", "DECIMAL(18,2), id: text"])
def test_a_decimal_needs_no_quotes_between_braces(rules, written):
    rules.edit(FEED, '"decimal(18,2)"', written)
    assert str(rules.load().feeds["claims_feed"].tables["payment"].columns["amount"]) == "decimal(18,2)"


@pytest.mark.parametrize(("encoding", "line"), [("utf-16", 1), ("utf-16-le", 10), ("cp1252", 10)])
def test_a_file_in_another_encoding_is_refused_by_line(rules, encoding, line):
    content = rules.edit(FEED, "'ORG'", "'Société'").read(FEED).encode(encoding)
    assert rules.write(FEED, content).problem().startswith(f"{FEED}:{line}: the line has bytes that are not UTF-8")


def test_windows_files_read_the_same(rules):
    clean = company(rules.edit(FEED, "'ORG'", "'Société'"))
    assert company(rules.write(FEED, rules.read(FEED).replace("\n", "\r\n").encode("utf-8-sig"))) == clean


def test_anchors_and_merges_share_settings(rules):
    rules.edit(FEED, "  company:", "  company: &company").add(
        FEED, "  old:", "    <<: *company", "    files: old_*.csv"
    )
    old = rules.load().feeds["claims_feed"].tables["old"]
    assert (old.files, old.key, old.conform[0].entity) == ("old_*.csv", ["id"], "party")


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("key: [id]", "key: [id]\n    key: [reg]", f"6: 'key' is already given at {FEED}:5"),
        ("    extract: snapshot", "\textract: snapshot", "4: YAML does not allow a tab"),
        ("extract: snapshot", "extract:\xa0snapshot", "4: the line has a no-break space"),
        ("company_*.csv", "*.csv", "Put the whole value in double quotes"),
        ("name: company", "name: 'a' || company", "Put the whole value in double quotes"),
        ("key: [id]", "key: [id", "5: this is not valid YAML"),
        ("policy_id: policy,", "policy_id: coalesce(policy, id),", "22: between braces, a comma cuts off"),
        ("name: company", "name: [company]", "11: columns.name: give one value"),
        ("  payment:", "---\npayment:", "16: a second YAML document"),
        (
            "extract: snapshot",
            "extarct: snapshot",
            "4: 'extarct' is not a setting of the table company. Did you mean 'ex",
        ),
        ("extract: snapshot", "extract: snapshots", "4: extract: 'snapshots' is not allowed. Did you mean 'snapshot'?"),
        ("    extract: snapshot\n", "", "2: the table company needs `extract`"),
        ("      - entity: party\n", "        entity: party\n", "6: conform must be a list"),
        ("key: [id]", "key: [id]\n    feed: other", "6: 'feed' is not a setting"),
        ("key: [id]", "key: [id]\n    columns: {a: text}", "6: 'columns' is not a setting"),
        ("tables:", "name: other\ntables:", "1: 'name' is not a setting"),
    ],
)
def test_a_yaml_mistake_names_its_line(rules, old, new, expected):
    problem = rules.edit(FEED, old, new).problem()
    assert problem.startswith(f"{FEED}:")
    assert expected in problem


def test_runaway_nesting_and_aliases_are_refused(rules):
    assert "levels deep" in rules.write(FEED, "[" * 500 + "]" * 500).problem()
    aliases = ["a0: &a0 [x]", *(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 12))]
    assert "expands past" in rules.write(FEED, "\n".join(aliases)).problem()


def test_a_feed_cannot_have_both_suffixes(rules):
    assert "already used" in rules.write("feeds/claims_feed.yml", rules.read(FEED)).problem()
