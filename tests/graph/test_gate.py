"""Pandera's gate, against a pending load that something has damaged."""

import pytest

from crisp_assets.conform import gate, pending
from crisp_assets.conform.difference import difference
from crisp_assets.warehouse.database import open_warehouse
from crisp_assets.warehouse.sql import trusted
from tests.graph.graph import SOURCE, accepted, failure, materialise, on_pending

DAMAGE = {
    "type": ("ALTER TABLE {policy/rows} ALTER limit_amount TYPE DOUBLE", "policy: limit_amount fails 'type decimal"),
    "zoneless time": ("ALTER TABLE {policy/rows} ALTER valid_from TYPE TIMESTAMP", "policy: valid_from fails 'type"),
    "inverted valid period": ("UPDATE {policy/rows} SET valid_to = '2024-01-01'", "'valid_from before valid_to'"),
    "empty system period": ("UPDATE {policy/rows} SET system_to = system_from", "'system_from before system_to'"),
    "no system time": ("UPDATE {policy/rows} SET system_from = NULL", "policy: system_from fails 'not_nullable'"),
    "no key": ("UPDATE {policy/rows} SET policy_id = NULL", "policy: a row fails 'has a key'"),
    "no part of a key": ("UPDATE {cover_month/rows} SET policy_id = NULL, month = NULL", "a row fails 'has a key'"),
    "mapped code": ("UPDATE {party/stamps} SET country = 'ZZ'", "party: country fails 'in the catalogue of COUNTRY'"),
    "decided code": ("UPDATE {money_movement/stamps} SET stage = 'LOST'", "'in the catalogue of LIFECYCLE_STAGE'"),
    "another source": ("UPDATE {policy/stamps} SET source_system = 'CLAIMS_PAS'", "policy: source_system fails"),
    "warehouse start": ("UPDATE {policy/rows} SET warehouse_from = now()", "warehouse_from fails 'no warehouse time"),
    "warehouse end": ("UPDATE {money_movement/rows} SET warehouse_to = now()", "warehouse_to fails 'no warehouse time"),
}


def gate_check(result):
    (check,) = (check for check in result.get_asset_check_evaluations() if check.check_name == "pandera_schemas")
    return check


def test_every_row_of_a_sound_load_is_validated(stamped):
    check = gate_check(materialise(stamped, "load_ready"))
    assert (check.passed, check.partition, check.metadata["rows_validated"].value) == (True, SOURCE, 11)
    assert accepted(stamped) == (1, 11)


@pytest.mark.parametrize(("damage", "violation"), DAMAGE.values(), ids=DAMAGE)
def test_a_violation_fails_the_check_and_accepts_no_row_of_any_entity(stamped, damage, violation):
    on_pending(stamped, damage)
    result = materialise(stamped, "load_ready", "identity")
    assert not gate_check(result).passed
    assert violation in gate_check(result).description
    assert violation in failure(result)
    assert result.get_asset_materialization_events() == []
    assert accepted(stamped) == (0, 0)


def test_the_next_run_derives_a_refused_load_afresh(stamped):
    on_pending(stamped, DAMAGE["mapped code"][0])
    assert not materialise(stamped, "load_ready").success
    stamped.load()
    assert stamped.rows("party", "country") == [("GB",)] * 4


@pytest.mark.parametrize(
    ("replaced", "violation"),
    [
        ("'TOMBSTONE_CLOSE' AS record_kind", "a row fails 'sound chain'"),
        ("assertion_id AS supersedes_assertion_id", "a row fails 'sound chain'"),
        ("'DRAFT' AS record_kind", "record_kind fails 'isin'"),
        ("CAST(NULL AS BIGINT) AS assertion_id", "assertion_id fails 'not_nullable'"),
    ],
)
def test_a_broken_chain_is_a_violation(stamped, replaced, violation):
    """`load_ready` works out the chain columns itself, so they cannot be damaged in the pending load."""
    with open_warehouse(stamped.home) as warehouse, pending.resumed(warehouse, SOURCE) as load:
        policy = warehouse.programme.entities["policy"]
        rows = t"(SELECT * REPLACE ({trusted(replaced)}) FROM {difference(load, policy).assertions})"
        schema = gate.entity_schema(warehouse.programme, policy, SOURCE)
        assert gate.violations(warehouse.engine, schema, rows) == (0, [violation])
