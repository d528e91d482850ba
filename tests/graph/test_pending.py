"""However an operator selects or repeats assets, only a whole and fresh pending load is accepted."""

from tests.graph.graph import PASSES, accepted, failure, materialise, on_pending


def test_each_pass_stamps_its_own_column_and_nothing_is_accepted_before_load_ready(derived):
    stamps = "source_system, movement_type, signed_amount, stage, in_gwp"
    query = f"SELECT {stamps} FROM {{money_movement/stamps}} WHERE event_native = 'BND'"
    whole = ("PRIMARY_PAS", "PREMIUM", 1, "TECHNICAL_DEBT", True)
    assert on_pending(derived, query) == [(None,) * 5]
    for done, asset in enumerate(PASSES, 1):
        assert materialise(derived, asset).success
        assert on_pending(derived, query) == [whole[:done] + (None,) * (5 - done)]
    assert accepted(derived) == (0, 0)
    assert materialise(derived, "load_ready").success
    assert accepted(derived) == (1, 11)


def test_a_load_that_lacks_a_pass_is_refused(derived):
    assert materialise(derived, *PASSES[:-1]).success
    assert "incomplete: materialise measure_eligibility first" in failure(materialise(derived, "load_ready"))
    assert accepted(derived) == (0, 0)


def test_a_pass_is_refused_before_those_that_it_follows(derived):
    assert "comes after feed_to_canon, source_value_map" in failure(materialise(derived, "rules/financial_sign"))


def test_deriving_again_forgets_the_passes(stamped):
    assert materialise(stamped, "conform").success
    assert "incomplete: materialise feed_to_canon" in failure(materialise(stamped, "load_ready"))
    assert accepted(stamped) == (0, 0)


def test_a_load_is_stale_once_silver_takes_in_another_extract(stamped):
    stamped.deliver(2)
    assert materialise(stamped, "silver").success
    assert "is stale" in failure(materialise(stamped, PASSES[-1]))
    assert "is stale" in failure(materialise(stamped, "load_ready"))
    assert accepted(stamped) == (0, 0)
    stamped.load()
    assert stamped.rows("gwp", "gwp") == [("59.00",)]


def test_load_ready_is_refused_when_conform_was_skipped(stamped):
    assert materialise(stamped, "silver", source="CLAIMS_PAS").success
    assert "no pending load" in failure(materialise(stamped, *PASSES, "load_ready", source="CLAIMS_PAS"))
    assert accepted(stamped) == (0, 0)


def test_repeating_a_pass_or_load_ready_accepts_nothing_twice(stamped):
    assert materialise(stamped, "rules/financial_sign").success
    for _ in range(2):
        assert materialise(stamped, "load_ready").success
        assert accepted(stamped) == (1, 11)
    assert stamped.rows("gwp", "gwp") == [("100.00",)]


def test_a_pending_load_put_back_after_it_was_accepted_is_stale(stamped):
    path = stamped.home.warehouse / "work" / "PRIMARY_PAS.pending"
    saved = path.read_bytes()
    assert materialise(stamped, "load_ready").success
    path.write_bytes(saved)
    assert "is stale" in failure(materialise(stamped, "load_ready"))
    assert accepted(stamped) == (1, 11)


def test_a_load_derived_under_an_earlier_release_is_never_accepted(stamped):
    path = stamped.home.warehouse / "work" / "PRIMARY_PAS.pending"
    saved = path.read_bytes()
    stamped.edit("financial_sign_rule.csv", "PREMIUM,1", "PREMIUM,-1")
    stamped.crisp("rules", "release", "--yes", "--reason", "the other sign", status=None)
    before = accepted(stamped)
    path.write_bytes(saved)
    assert "derived under release 1, and release 2 is in force" in failure(materialise(stamped, "load_ready"))
    assert accepted(stamped) == before
