"""The rule CSVs, a class for each kind of row."""

# ruff: noqa: RUF012 (pydantic copies defaults)

from datetime import datetime
from decimal import Decimal
from typing import Literal

from crisp_assets.programme.base import ExpressionField, Spec
from crisp_assets.programme.model import Family
from crisp_assets.programme.problems import Place

# The vocabularies that the engine itself reads.
SOURCE_SYSTEM, TIMEZONE = "source_system", "source_temporal_timezone"
ELIGIBILITY, ELIGIBLE, INELIGIBLE = "cluster_eligibility", "ELIGIBLE", "INELIGIBLE"


class Row(Spec):
    file: str  # within rules_data
    line: int

    @property
    def place(self) -> Place:
        return Place(self.file, self.line)


class Pass(Row):
    apply_sequence: int
    pass_name: str
    spec_kind: Literal["FEED_TO_CANON", "SOURCE_VALUE_MAP"] | Family
    enabled: bool = True


class Dated(Row):
    """Once loaded, both ends carry a zone: the model's, unless one was stated. `applies_until` is excluded."""

    applies_from: datetime | None = None
    applies_until: datetime | None = None


class VocabularyRow(Dated):
    row_kind: Literal["CATALOGUE", "MAP"]
    spec_type: str | None = None
    spec_entity: str | None = None
    scope_source_system: str | None = None
    scope_feed: str | None = None
    native_value: str | None = None
    core_code: str

    @property
    def vocabulary(self) -> str:
        return self.spec_type or self.spec_entity or ""


class Decision(Dated):
    family: Family
    rule_id: str
    entity: str
    target: str
    # The cells that are not blank, by stored column (or `source_system`), as text that SQL casts to the column's type.
    # Natives and plain text are in lower case, and codes are as the catalogue spells them.
    conditions: dict[str, str]
    outcome: str  # likewise; for a sign, `1` or `-1`


class IdentityDecision(Row):
    """A steward's word on two parties. A key of several columns is a JSON array of texts."""

    entity: str
    left_source: str
    left_key: str
    right_source: str
    right_key: str
    decision: Literal["same", "different"]


class Split(Row):
    rule_id: str
    runs_on: Literal["silver", "adaptor"] = "silver"
    feed: str
    table: str
    unit: Literal["day", "month", "quarter", "year", "list"]
    from_column: str | None = None
    through_column: str | None = None  # the last day, included
    to_column: str | None = None  # the exclusive form
    list_column: str | None = None
    separator: str = ";"
    apportion: list[str] = []
    basis: Literal["days", "equal"] = "days"  # once loaded, `equal` for a list


class Check(Row):
    """On Conform, `table` and `other_table` are entities (the CSV may say `entity`, `other_entity`), with no feed."""

    rule_id: str
    runs_on: Literal["silver", "adaptor", "conform"] = "silver"
    feed: str | None = None
    table: str
    kind: Literal["agrees", "sums_to", "references", "unique", "condition", "sql"]
    column: list[str] = []  # one column, or several for `unique`
    other_table: str | None = None
    other_column: str | None = None
    join_on: list[tuple[str, str]] = []  # (this table's column, the other's); once loaded, `references` has only this
    tolerance: Decimal = Decimal(0)
    condition: ExpressionField | None = None  # a row fails when it is false
    sql: str | None = None  # a query over the feed's tables (or the entities) that returns the keys of failing rows
    where: ExpressionField | None = None  # only these rows are checked
    on_failure: Literal["hold", "warn", "stop"] = "hold"
    reads: frozenset[str] = frozenset()  # set by the loader: the tables (or entities) that it reads beside its own
