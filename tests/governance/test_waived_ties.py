from tests.payments import MODEL, amounts, feed, send


def waive(project, *hold_ids):
    return project.crisp("waive", *hold_ids, "--load", "--reason", "checked")


def test_waiving_both_sides_of_a_tie_holds_them_again(project):
    send(project.rules(MODEL, {"f": feed()}), "01-31", "id,amount a,2 a,3")
    assert "still held, by ROWS_DISAGREE: hold 3" in waive(project, 1, 2).out
    assert [(hold["hold_id"], hold["row"]["amount"]) for hold in project.json("held")] == [(3, "2"), (4, "3")]
    waive(project, 4)
    assert (amounts(project), project.json("held")) == (["3.00"], [])


def test_the_side_that_is_waived_later_wins(project):
    send(project.rules(MODEL, {"f": feed()}), "01-31", "id,amount a,2 a,3")
    waive(project, 2)
    assert amounts(project) == ["3.00"]
    waive(project, 1)
    assert amounts(project) == ["2.00"]
    project.crisp("verify", "--rebuild")
