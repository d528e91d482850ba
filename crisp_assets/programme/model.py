"""`model.yaml`: the entities that Conform holds."""

from functools import cached_property
from typing import Literal

from crisp_assets.programme.base import Names, Spec, TypeField
from crisp_assets.programme.types import TEXT, DataType

type Immutability = Literal["interval_close", "strict_tombstone"]
type Family = Literal["FINANCIAL_SIGN", "LIFECYCLE", "MEASURE_ELIGIBILITY"]

TIME_COLUMNS = ("valid_from", "valid_to", "system_from", "system_to")
# What Conform stores, or a query shows, beside the model's columns.
STORAGE_COLUMNS = frozenset({
    *TIME_COLUMNS, "warehouse_from", "warehouse_to", "assertion_id", "record_kind", "supersedes_assertion_id",
    "source_system", "extensions", "source_extract_id", "source_row_id", "load_id", "release_id", "identity_id",
})  # fmt: skip


class Column(Spec):
    type: TypeField = TEXT  # once loaded, a signed column has the type of its `of`
    vocabulary: str | None = None
    rule: Family | None = None
    of: str | None = None
    currency: str | None = None  # the column is money, in the currency that this other column gives
    personal: bool = False
    description: str = ""

    @property
    def mapped(self) -> bool:
        """An adaptor gives the native, and the map stamps the code."""
        return self.vocabulary is not None and self.rule is None


class Entity(Spec):
    set_by_loader = frozenset({"name"})

    name: str  # the entity's key in the file
    key: Names
    columns: dict[str, Column]
    immutability: Immutability  # once loaded, the model's unless the entity chose its own
    description: str = ""

    def native_name(self, column: str) -> str:
        """Where the value that an adaptor gives for a column is stored."""
        return f"{column}_native" if self.columns[column].mapped else column

    @cached_property
    def key_columns(self) -> list[str]:
        return [self.native_name(column) for column in self.key]

    @cached_property
    def natives(self) -> dict[str, DataType]:
        """The stored columns that adaptors write, the key included."""
        return {self.native_name(name): column.type for name, column in self.columns.items() if column.rule is None}

    @cached_property
    def stamps(self) -> dict[str, DataType]:
        """The stored columns that passes write."""
        return {name: column.type for name, column in self.columns.items() if column.rule or column.mapped}

    @cached_property
    def stored(self) -> dict[str, DataType]:
        """Natives and stamps, in the model's order."""
        return {n: column.type for name, column in self.columns.items() for n in (self.native_name(name), name)}


class Model(Spec):
    timezone: str = "UTC"
    immutability: Immutability = "interval_close"
    entities: dict[str, Entity]
