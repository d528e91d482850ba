"""What the pydantic models of `rules_data` have in common."""

from collections.abc import Callable
from typing import Annotated, ClassVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, PlainValidator

from crisp_assets.programme.expressions import Expression
from crisp_assets.programme.names import column_name
from crisp_assets.programme.types import DataType


def from_text[T](kind: type[T], parse: Callable[[str], T]) -> Callable[[object], T]:
    def validate(value: object) -> T:
        if isinstance(value, kind):
            return value
        if isinstance(value, str):
            return parse(value)
        raise ValueError("give one value, in double quotes if it starts with [ or { or holds a colon")

    return validate


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


type TypeField = Annotated[DataType, PlainValidator(from_text(DataType, DataType.parse), json_schema_input_type=str)]
type ExpressionField = Annotated[
    Expression,
    PlainValidator(from_text(Expression, Expression.parse), json_schema_input_type=str | float | bool | None),
]
type SourceColumn = Annotated[str, AfterValidator(column_name)]
# A list of one may be written without its brackets.
type Names = Annotated[list[str], BeforeValidator(_listed, json_schema_input_type=list[str] | str)]
type SourceColumns = Annotated[list[SourceColumn], BeforeValidator(_listed, json_schema_input_type=list[str] | str)]


class Spec(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    set_by_loader: ClassVar[frozenset[str]] = frozenset()  # the fields that a user cannot write
