import pytest


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("Europe/London", "Europe/Londn", "1: 'Europe/Londn' is not an IANA time zone, such as Europe/London. Did you"),
        ("strict_tombstone", "strict", "37: immutability: 'strict' is not allowed"),
        ("key: [party_id]", "key: []", "6: key must name at least one column"),
        ("key: [party_id]", "key: [partyid]", "6: 'partyid' is not a column of party. Did you mean 'party_id'?"),
        ("key: [party_id]", "key: [party_id]\n    name: other", "7: 'name' is not a setting"),
        ("key: [movement_id]", "key: [movement_id, stage]", "36: stage is stamped by a rule"),
        ("      amount: decimal(18,2)", "      amount: text", "44: of: amount must be a number"),
        ("      amount: decimal(18,2)", "      amount: decimal(50,2)", "43: amount: 'decimal(50,2)' is not a type"),
        ("registration_no: text", "registration_no: varchar", "12: registration_no: 'varchar' is not a type. Did you"),
        ("of: amount", "of: amont", "44: 'amont' is not a column of money_movement. Did you mean 'amount'?"),
        (", of: amount", "", "44: signed_amount: FINANCIAL_SIGN takes `of`"),
        (", vocabulary: LIFECYCLE_STAGE", "", "45: stage: LIFECYCLE needs a `vocabulary`"),
        ("type: boolean", "type: integer", "46: in_gwp: MEASURE_ELIGIBILITY needs `type: boolean` or"),
        ("vocabulary: COUNTRY", "vocabulary: Country", "13: 'Country' is not a vocabulary with CATALOGUE rows"),
    ],
)
def test_a_faulty_model_is_refused(rules, old, new, expected):
    assert rules.edit("model.yaml", old, new).problem().startswith(f"model.yaml:{expected}")


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("      PaidOn: date", "lower snake case and start with a letter, such as paid_on"),
        ("      _hidden: date", "lower snake case"),
        ("      valid_from: date", "Conform keeps a column of its own named valid_from"),
        ("      event_native: text", "event_native is made for it"),
        ("  as_of: {key: a, columns: {a: text}}", "span.as_of"),
        ("  policy_timeline: {key: a, columns: {a: text}}", "span.policy_timeline"),
        ("  policy_at: {key: a, columns: {a: text}}", "span.policy_at"),
    ],
)
def test_a_name_that_would_clash_is_refused(rules, line, expected):
    problem = rules.add("model.yaml", line).problem()
    assert problem.startswith("model.yaml:47:")
    assert expected in problem


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("entity: party", "entity: parti", "1: 'parti' is not an entity in model.yaml. Did you mean 'party'?"),
        ("party_kind =", "kind =", "2: 'kind' is not a column of party"),
        ("[registration_no]", "[registration]", "3: 'registration' is not a column of party. Did you mean"),
        ("organisation_name", "organization_name", "4: 'organization_name' is not a kind of value. Did you mean"),
        ("- entity", "- {entity: party, identifiers: name}\n- entity", "2: party already has an identity rule"),
    ],
)
def test_a_faulty_identity_rule_is_refused(rules, old, new, expected):
    assert rules.edit("identity.yaml", old, new).problem().startswith(f"identity.yaml:{expected}")


def test_identity_can_filter_on_natives_the_source_and_times(rules):
    rules.edit("identity.yaml", "party_kind =", "valid_to IS NULL AND source_system <> 'X' AND party_kind_native =")
    assert rules.load().identity["party"][0].where.columns == {"valid_to", "source_system", "party_kind_native"}
