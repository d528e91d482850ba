import pytest

from tests.silver.loading import items

EXPRESSIONS = ["branch || id", "trim(ref)", "Upper(id)", "coalesce (id, who)", "id+1", "CASE WHEN a THEN b END"]


@pytest.mark.parametrize("key", [*(f'"{text}"' for text in EXPRESSIONS), "concat(a, id)"])
def test_an_expression_as_a_key_is_refused(project, key):
    items(project, "extract: snapshot", key=key)
    assert "is an expression. Give the file's own columns" in project.crisp("rules", "check", status=2).err


def test_a_header_with_brackets_can_be_a_key(project):
    items(
        project,
        "extract: snapshot",
        key='"Policy (UMR)", "Premium(GBP)", "policy(no.)", "Month (1-12)", "Insured\'s ref"',
    )
    assert "is valid" in project.crisp("rules", "check").out


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("formats: {amount: epoch_ms}", "the format epoch_ms cannot give amount the type decimal(18,2)"),
        ("formats: {due: julian}", "'julian' is not a format"),
        ("control_totals: [{where: id}]", "`where` must be a condition"),
        ("control_totals: [{where: amount + 1 = 2}]", "which sees each cell as text"),
        ("control_totals: [{count: id}]", "needs `where`"),
        ("control_totals: [{where: id = 'T', sums: {amount: amount}}]", "Did you mean 'sum'?"),
        ("layout: {escape: ab}", "give one punctuation character"),
        ("layout: {delimiter: ';', quote: ';'}", "must differ"),
    ],
)
def test_a_reading_setting_that_cannot_work_is_refused(project, setting, message):
    items(project, "extract: snapshot", setting)
    assert message in project.crisp("rules", "check", status=2).err
