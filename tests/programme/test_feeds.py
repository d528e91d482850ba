import pytest

FEED = "feeds/pas_uk.yaml"


def with_table(rules, settings):
    return rules.add(FEED, f"  extra: {{{settings}}}")


def test_every_named_column_is_needed_in_snake_case_with_its_type(rules):
    with_table(
        rules,
        "files: x*.csv, extract: upsert, key: [Txn No], system_time: ChangedAt, sequence: SEQ, deleted: Op = 'D',"
        "types: {Net Amount: integer}, optional: Branch, aliases: {Ref: [Our Ref]}",
    )
    table = rules.load().feeds["pas_uk"].tables["extra"]
    assert {name: str(kind) for name, kind in table.columns.items()} == {
        "txn_no": "text",
        "changed_at": "timestamp",
        "seq": "decimal(38,9)",
        "op": "text",
        "net_amount": "integer",
        "branch": "text",
        "ref": "text",
    }
    assert (table.key, table.system_time, table.aliases) == (["txn_no"], "changed_at", {"ref": ["our_ref"]})


def test_an_external_table_takes_its_time_from_arrival(rules):
    with_table(rules, "external: {duckdb: a.duckdb, table: t}, extract: snapshot, scope: month")
    assert rules.load().feeds["pas_uk"].tables["extra"].time_from == "arrival"


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ("extract: snapshot", "exactly one of `files` and `external`"),
        ("files: x, external: {parquet: p}, extract: snapshot", "exactly one of `files` and `external`"),
        ("external: {duckdb: d, parquet: p}, extract: snapshot", "exactly one of `duckdb`"),
        ("external: {duckdb: d}, extract: snapshot", "takes a `table`"),
        ("external: {postgres: 'postgresql://', table: t}, extract: snapshot", "not the URL"),
        ("external: {parquet: p}, extract: snapshot, time_from: '%Y'", "Leave `time_from` out"),
        ("files: ../x, extract: snapshot", "within landing/pas_uk/"),
        ("files: x, extract: upsert", "needs a `key`"),
        ("files: x, extract: patch", "needs a `key`"),
        ("files: x, extract: upsert, key: a, scope: a", "`scope` goes only with"),
        ("files: x, extract: snapshot, key: a, scope: b", "scope must be within the key"),
        ("files: x, extract: snapshot, change_files: y", "a snapshot that has a `key`"),
        ("files: x, extract: append, system_time: t", "`system_time` goes with"),
        ("files: x, extract: snapshot, key: a, system_time: t", "`system_time` goes with"),
        ("files: x, extract: upsert, key: a, system_time: t, types: {t: text}", "must be a timestamp or a date"),
        ("files: x, extract: upsert, key: [a, A]", "names a column twice"),
        ("files: x, extract: upsert, key: _file", "the file's own columns"),
        ("files: x, extract: upsert, key: a, optional: a", "cannot be optional"),
        ("files: x, extract: upsert, key: a, aliases: {b: A}", "would be both b and a"),
        ("files: x, extract: append, types: {Net Due: text, net_due: date}", "'net_due' is already used"),
        ("files: x, extract: append, time_from: DDMMYYYY", "such as %d%m%Y"),
        ("files: x, extract: append, max_retired: 20", "max_retired must be less than or equal to 1, not '20'"),
        ("files: x, extract: append, expect_files: some", "expect_files must be a whole number, not 'some'"),
        ("files: x, extract: append, layout: {encoding: klingon}", "not an encoding"),
        ("files: x, extract: append, layout: {footer: 1}", "Did you mean 'footer_rows'?"),
    ],
)
def test_settings_that_do_not_fit_together_are_refused(rules, settings, expected):
    problem = with_table(rules, settings).problem()
    assert problem.startswith(f"{FEED}:61:")
    assert expected in problem


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("entity: party\n", "entity: partie\n", "11: 'partie' is not an entity in model.yaml. Did you mean 'party'?"),
        ("          party_id: customer_no\n", "", "12: the adaptor must give party_id"),
        ("party_id: customer_no\n", "party_id: null\n", "12: the adaptor must give party_id"),
        ("event: event", "stage: event", "59: stage is stamped by the LIFECYCLE pass"),
        ("event: event", "warehouse_from: event", "59: warehouse_from: no warehouse time can come from an adaptor"),
        ("valid_from: inception", "warehouse_from: inception", "32: warehouse_from: no warehouse time"),
        ("event: event", "system_from: event", "59: system_from: system time cannot come from an adaptor"),
        ("valid_from: inception", "valid_to: inception", "33: give valid_to (excluded) or valid_through"),
        ("valid_from: inception", "valid_from: split_from", "32: split_from exists only in an adaptor with `split`"),
        ("month: split_from", "month: split_value", "44: split_value exists only"),
        ("split: COVER_BY_MONTH", "split: COVER_BY_MONTHS", "41: 'COVER_BY_MONTHS' is not a split"),
        ("- entity: party\n", "- entity: party\n        split: COVER_BY_MONTH\n", "12: COVER_BY_MONTH splits pas_uk.p"),
        ("broker_no IS NOT NULL", "expiry > current_date", "38: current_date is not repeatable"),
        ("broker_no IS NOT NULL", "expiry > now()", "38: where: now() is not repeatable"),
    ],
)
def test_a_faulty_adaptor_is_refused(rules, old, new, expected):
    assert rules.edit(FEED, old, new).problem().startswith(f"{FEED}:{expected}")


def test_a_column_named_like_the_clock_can_be_read_bare_or_once_typed(rules):
    rules.edit(FEED, "birth_date: dob", "birth_date: current_date")
    rules.edit(FEED, "broker_no IS NOT NULL", "expiry > current_date").edit(FEED, "expiry: date", "current_date: date")
    tables = rules.load().feeds["pas_uk"].tables
    assert [str(tables[name].columns["current_date"]) for name in ("customer", "policy")] == ["text", "date"]


def test_the_adaptors_of_a_faulty_table_are_still_checked(rules):
    rules.edit(FEED, "{dob: date}", "{dob: day}").edit(FEED, "birth_date: dob", "born: dob")
    assert [problem.split(": ")[0] for problem in rules.problems()] == [f"{FEED}:9", f"{FEED}:16"]


def test_a_feeds_name_must_be_safe(rules):
    rules.write("feeds/pas uk.yaml", rules.read("feeds/claims_feed.yaml"))
    assert any("'pas uk' may hold only letters" in problem for problem in rules.problems())
