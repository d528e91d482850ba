"""`feeds/<feed>.yaml`: a feed's tables, how to read them, and their adaptors."""

# ruff: noqa: RUF012 (pydantic copies defaults)

import re
import string
from decimal import Decimal
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from crisp_assets.programme.base import ExpressionField, Names, SourceColumn, SourceColumns, Spec, TypeField
from crisp_assets.programme.expressions import Expression
from crisp_assets.programme.problems import quoted
from crisp_assets.programme.types import DataType
from crisp_assets.programme.value_formats import validate_format

type DateOrder = Literal["DMY", "MDY", "YMD"]
type DecimalMark = Literal[".", ","]


class Layout(Spec):
    """What cannot be told from the file."""

    sheet: str | None = None
    footer_rows: Annotated[int, Field(ge=0)] = 0
    encoding: str | None = None
    delimiter: str | None = None
    quote: str | None = None  # one character, or `none`. The default is the double quote.
    escape: str | None = None  # one character, or `none`
    ends_at_blank_row: bool = False

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str | None) -> str | None:
        try:
            "a".encode("utf-8" if name is None else name)
        except LookupError, ValueError:
            raise ValueError(f"{quoted(str(name))} is not an encoding, such as utf-8, utf-16 or windows-1252") from None
        return name

    @field_validator("delimiter")
    @classmethod
    def _one_character(cls, text: str | None) -> str | None:
        text = "\t" if text in ("tab", "\\t") else text
        if text is not None and (len(text) != 1 or not text.isascii() or text in '"\r\n\0'):
            raise ValueError('give one ASCII character in quotes, such as ";", or tab')
        return text

    @field_validator("quote", "escape")
    @classmethod
    def _validate_special_character(cls, text: str | None) -> str | None:
        if text is None or text.lower() == "none":
            return text and "none"
        if len(text) != 1 or text not in string.punctuation:
            raise ValueError("give one punctuation character in quotes, such as '\\' or \"'\", or none")
        return text

    @model_validator(mode="after")
    def _validate_distinct_characters(self) -> Self:
        characters = [each for each in (self.delimiter, self.quote or '"', self.escape) if each not in (None, "none")]
        if len(set(characters)) < len(characters):
            raise ValueError("`delimiter`, `quote` and `escape` must differ. A doubled quote needs no `escape`")
        return self


class ControlTotal(Spec):
    """Rows that are not data, such as a trailer, and the figures in them that the data must match."""

    where: ExpressionField  # over the row's cells as text
    count: SourceColumn | None = None  # the cell with the number of rows
    sum: dict[SourceColumn, SourceColumn] = {}  # for each column, the cell with its total
    tolerance: Annotated[Decimal, Field(ge=0)] = Decimal(0)


class External(Spec):
    """An existing table that is read in place of landed files. Exactly one of the first three is given."""

    duckdb: str | None = None  # a database file, relative to the programme
    parquet: str | None = None  # a folder, relative to the programme
    postgres: str | None = None  # the environment variable that holds the connection URL
    table: str | None = None


class Adaptor(Spec):
    entity: str
    columns: dict[str, ExpressionField]  # by the model's column name
    where: ExpressionField | None = None
    valid_from: ExpressionField | None = None
    valid_to: ExpressionField | None = None
    valid_through: ExpressionField | None = None
    split: str | None = None
    precedence: int | None = None  # the highest wins

    @cached_property
    def expressions(self) -> list[Expression]:
        optional = (self.where, self.valid_from, self.valid_to, self.valid_through)
        return [*self.columns.values(), *filter(None, optional)]


class Table(Spec):
    """Once loaded, every source column here is in snake case."""

    set_by_loader = frozenset({"feed", "name", "columns", "text_columns"})

    feed: str  # the file's name
    name: str  # the table's key in the file
    files: str | None = None
    external: External | None = None
    extract: Literal["snapshot", "upsert", "patch", "append"]
    key: SourceColumns = []
    scope: SourceColumns = []
    change_files: str | None = None
    time_from: str | None = None  # `arrival`, or a strptime pattern found in the file's path
    system_time: SourceColumn | None = None
    sequence: SourceColumn | None = None
    deleted: ExpressionField | None = None
    types: dict[SourceColumn, TypeField] = {}
    formats: dict[SourceColumn, Annotated[str, AfterValidator(validate_format)]] = {}
    null_values: Names = []  # once loaded, with those of the feed
    control_totals: list[ControlTotal] | None = None  # an empty list says that no row is a total
    aliases: dict[SourceColumn, SourceColumns] = {}  # a column's other headers
    optional: SourceColumns = []
    layout: Layout = Layout()
    max_retired: Annotated[float, Field(ge=0, le=1)] = 0.2
    expect_files: Annotated[int, Field(ge=1)] | None = None
    conform: list[Adaptor] = []
    # Set by the loader: each source column that the key, types, an adaptor, a check or a split names, with its type.
    columns: dict[str, DataType] = {}
    text_columns: list[str] = []  # set by the loader: those that an adaptor takes as they are for a column of text

    @model_validator(mode="before")
    @classmethod
    def _external_arrives(cls, fields: Any) -> Any:
        return {"time_from": "arrival"} | fields if isinstance(fields, dict) and fields.get("external") else fields

    @field_validator("time_from")
    @classmethod
    def _dated_pattern(cls, pattern: str | None) -> str | None:
        if pattern is None or pattern == "arrival":
            return pattern
        codes = [code for code in re.findall("%(.?)", pattern) if code != "%"]
        if not {"Y", "y"} & set(codes) or not set(codes) <= set("YymbBdjHIpMSfz") or len(set(codes)) < len(codes):
            raise ValueError(f"{quoted(pattern)} must be arrival, or a pattern with a year, such as %d%m%Y")
        return pattern

    def list_headers(self, column: str) -> list[str]:
        """List the names under which a file may have `column`. Under the format `percent`, one is `column_pct`."""
        headers, percentage = [column, *self.aliases.get(column, ())], f"{column}_pct"
        return headers + [percentage] * (self.formats.get(column) == "percent" and percentage not in self.columns)

    @property
    def label(self) -> str:
        return f"{self.feed}.{self.name}"


class Feed(Spec):
    set_by_loader = frozenset({"name"})

    name: str  # the file's name
    date_order: DateOrder | None = None
    decimal: DecimalMark | None = None
    null_values: Names = []
    tables: dict[str, Table]
