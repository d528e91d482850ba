"""DuckDB's types, and the plainer ones that carry their values through Spark.

An instant travels as its microseconds, so it can be infinite and no session's zone can move it. A struct's fields
travel by position.
"""

from dataclasses import dataclass
from typing import Any, Self

from crisp_assets.errors import UsageError
from crisp_assets.warehouse.sql import render

type Node = dict[str, Any]  # of a plan, as `json_serialize_plan` gives it

INFINITY = (1 << 63) - 1
_DIGITS = {"TINYINT": 3, "SMALLINT": 5, "INTEGER": 10, "BIGINT": 19, "HUGEINT": 38}
_DIGITS |= {"UTINYINT": 3, "USMALLINT": 5, "UINTEGER": 10, "UBIGINT": 20, "UHUGEINT": 38}
_SPARK = {"VARCHAR": "STRING", "BLOB": "BINARY", "INTEGER": "INT"}
_SPARK |= {name: name for name in ("BOOLEAN", "TINYINT", "SMALLINT", "BIGINT", "FLOAT", "DOUBLE", "DATE")}
_FROM_MICROSECONDS = {"TIMESTAMP": "make_timestamp", "TIMESTAMP WITH TIME ZONE": "make_timestamptz"}


class NotOnSpark(UsageError):
    def __init__(self, construct: str, advice: str = "") -> None:
        super().__init__(f"{construct} cannot run on Spark{f'. {advice}' if advice else ''}")


@dataclass(frozen=True)
class Kind:
    id: str
    width: int = 0
    scale: int = 0
    fields: tuple[tuple[str, Kind], ...] = ()  # a list has one, with no name

    @classmethod
    def of(cls, node: Node) -> Self:
        info = node.get("type_info") or {}
        if info.get("collation"):
            raise NotOnSpark("COLLATE", "Compare lower() or strip_accents() of the text")
        fields = [(field["first"], cls.of(field["second"])) for field in info.get("child_types", ())]
        if "child_type" in info:
            fields = [("", cls.of(info["child_type"]))]
        name = "JSON" if node["id"] == "VARCHAR" and info.get("alias") == "JSON" else node["id"]
        return cls(name, info.get("width", info.get("size", 0)), info.get("scale", 0), tuple(fields))

    @property
    def parts(self) -> list[Kind]:
        return [kind for _, kind in self.fields]

    @property
    def is_struct(self) -> bool:
        return self.id in ("STRUCT", "TUPLE")

    @property
    def is_float(self) -> bool:
        return self.id in ("FLOAT", "DOUBLE")

    @property
    def is_instant(self) -> bool:
        return self.id in _FROM_MICROSECONDS

    @property
    def is_exact(self) -> bool:
        return self.id == "DECIMAL" or self.id in _DIGITS

    @property
    def digits(self) -> int:
        return _DIGITS.get(self.id, self.width)

    @property
    def travels(self) -> bool:
        if self.is_struct or self.id == "LIST":
            return all(part.travels for part in self.parts)
        return self.id in _SPARK or self.is_exact or self.is_instant or self.id in ("NULL", "JSON")

    @property
    def duckdb(self) -> str:
        match self.id:
            case "DECIMAL":
                return f"DECIMAL({self.width},{self.scale})"
            case "LIST" | "ARRAY":
                return f"{self.parts[0].duckdb}[{self.width or ''}]"
            case "MAP":
                return f"MAP({', '.join(part.duckdb for part in self.parts[0].parts)})"
            case "TUPLE":
                return f"TUPLE({', '.join(part.duckdb for part in self.parts)})"
            case "STRUCT":
                return f"STRUCT({', '.join(f'{quoted(name)} {kind.duckdb}' for name, kind in self.fields)})"
            case "NULL":
                return '"NULL"'
            case "ENUM" | "UNION":
                raise NotOnSpark(f"the type {self.id}", "Use text")
        return self.id

    def refuse_unless_it_travels(self) -> None:
        if self.is_struct or self.id == "LIST":
            for part in self.parts:
                part.refuse_unless_it_travels()
        elif not self.travels:
            raise NotOnSpark(f"a column of type {self.id}", "Cast it to text or to a number")

    @property
    def carrier(self) -> Kind:
        self.refuse_unless_it_travels()
        if self.id == "LIST":
            return list_of(self.parts[0].carrier)
        if self.is_struct:
            return Kind("STRUCT", fields=tuple((f"f{n}", part.carrier) for n, part in enumerate(self.parts)))
        if self.is_instant:
            return BIGINT
        if self.is_exact and self.id not in _SPARK:
            return decimal(self.digits, self.scale)
        return {"NULL": Kind("INTEGER"), "JSON": VARCHAR}.get(self.id, self)

    @property
    def spark(self) -> str:
        carrier = self.carrier
        if carrier.id == "LIST":
            return f"ARRAY<{carrier.parts[0].spark}>"
        if carrier.is_struct:
            return f"STRUCT<{', '.join(f'{name}: {kind.spark}' for name, kind in carrier.fields)}>"
        return _SPARK.get(carrier.id) or carrier.duckdb


BOOLEAN, BIGINT, DOUBLE, VARCHAR, BLOB = map(Kind, ("BOOLEAN", "BIGINT", "DOUBLE", "VARCHAR", "BLOB"))


def decimal(width: int, scale: int = 0) -> Kind:
    return Kind("DECIMAL", width, scale)


def list_of(kind: Kind) -> Kind:
    return Kind("LIST", fields=(("", kind),))


def quoted(name: str) -> str:
    return render(t"{name:name}")


def carried(value: str, kind: Kind) -> str:
    """DuckDB's SQL for a value as Spark is to have it."""
    if kind.is_instant:
        endless = f"CASE {value} WHEN 'infinity' THEN {INFINITY} WHEN '-infinity' THEN -{INFINITY} END"
        return f"coalesce(epoch_us({value}), {endless})"
    if kind.is_struct:
        parts = (f"f{n} := {carried(f'struct_extract_at({value}, {n + 1})', k)}" for n, k in enumerate(kind.parts))
        return f"CASE WHEN {value} IS NOT NULL THEN struct_pack({', '.join(parts)}) END"
    if kind.id == "LIST":
        return f"list_transform({value}, lambda item: {carried('item', kind.parts[0])})"
    return f"CAST({value} AS {kind.carrier.duckdb})"


def restored(value: str, kind: Kind) -> str:
    """The reverse of `carried`."""
    if kind.is_instant:
        endless = f"WHEN {INFINITY} THEN 'infinity' WHEN -{INFINITY} THEN '-infinity'"
        return f"CASE {value} {endless} ELSE {_FROM_MICROSECONDS[kind.id]}({value}) END"
    if kind.is_struct:
        parts = (restored(f"struct_extract_at({value}, {n})", part) for n, part in enumerate(kind.parts, 1))
        return f"CASE WHEN {value} IS NOT NULL THEN CAST(row({', '.join(parts)}) AS {kind.duckdb}) END"
    if kind.id == "LIST":
        return f"list_transform({value}, lambda item: {restored('item', kind.parts[0])})"
    return "NULL" if kind.id == "NULL" else f"CAST({value} AS {kind.duckdb})"
