"""Proposing an adaptor: to the model's closest entity, or to a new one in the table's own shape."""

import unicodedata
from dataclasses import dataclass, field
from difflib import SequenceMatcher

from crisp_assets.onboarding.types import Types
from crisp_assets.onboarding.words import is_identifier, is_money, words
from crisp_assets.programme.model import STORAGE_COLUMNS, Entity
from crisp_assets.programme.names import PLAIN_NAME, snake_case
from crisp_assets.programme.types import DATE, INTEGER, TEXT, TIMESTAMP, DataType

_CLOSE = 0.6


@dataclass
class Mapping:
    entity: str
    columns: dict[str, str]  # an expression for each of the entity's columns that has one
    period: dict[str, str] = field(default_factory=dict)
    doubts: list[str] = field(default_factory=list)
    score: float = 0


@dataclass(frozen=True)
class NewEntity:
    key: list[str]
    columns: Types


def closest(table: str, types: Types, key: list[str], entities: dict[str, Entity]) -> Mapping | None:
    found = (_mapping(table, types, key, entity) for entity in entities.values())
    return max(filter(None, found), key=lambda mapping: mapping.score, default=None)


def own_entity(name: str, types: Types, key: list[str]) -> tuple[Mapping, NewEntity]:
    names: dict[str, str] = {}
    for place, column in enumerate(types, 1):
        plain = snake_case(unicodedata.normalize("NFKD", column.casefold()).encode("ascii", "ignore").decode())
        taken = {*STORAGE_COLUMNS, *names.values(), *(types.keys() - {column}), "row_key"}
        allowed = (name for name in (plain, f"given_{plain}") if PLAIN_NAME.fullmatch(name) and name not in taken)
        names[column] = next(allowed, f"column_{place}")
    columns = {names[column]: reference(column) for column in types}
    kinds = {names[column]: kind for column, kind in types.items()}
    if key:
        return Mapping(name, columns), NewEntity([names[column] for column in key], kinds)
    return Mapping(name, {"row_key": "_row_key"} | columns), NewEntity(["row_key"], {"row_key": TEXT} | kinds)


def reference(column: str) -> str:
    """The column as an expression. Bare, a name such as `2025` or `null` would be a literal."""
    return column if PLAIN_NAME.fullmatch(column) and column not in ("true", "false", "null") else f'"{column}"'


def period(types: Types) -> tuple[str, str] | None:
    """The columns that are named like the ends of a period."""
    dates = [column for column, kind in types.items() if kind in (DATE, TIMESTAMP)]
    start, end = (next((column for column in dates if word in words(column)), None) for word in ("start", "end"))
    return (start, end) if start and end and start != end else None


def _mapping(table: str, types: Types, key: list[str], entity: Entity) -> Mapping | None:
    wanted = {name: column.type for name, column in entity.columns.items() if column.rule is None}
    pairs = [
        (_likeness(name, column, entity.name, table), name, column)
        for name, kind in wanted.items()
        for column in types
        if _converts(types[column], kind)
    ]
    matched, score = dict[str, str](), 0.0
    for likeness, name, column in sorted(pairs, key=lambda pair: -pair[0]):
        if likeness >= _CLOSE and name not in matched and column not in matched.values():
            matched[name], score = column, score + likeness
    named_alike = not {w.removesuffix("s") for w in words(table)}.isdisjoint(words(entity.name))
    if len(matched) + named_alike < 2 or len(matched) + named_alike < len(wanted) / 3:
        return None
    mapping = Mapping(entity.name, {name: reference(matched[name]) for name in wanted if name in matched})
    mapping.score = score + named_alike + len(matched) / len(wanted)

    # Rows that gave one fact would tie, so the entity's key must tell them apart as the table's does.
    beyond = [column for column in key if column not in (matched.get(name) for name in entity.key)]
    whole = all(name in matched for name in entity.key)
    if whole and key and not beyond:
        mapping.score += 2
    elif whole and len(beyond) == 1 and words(beyond[0])[-1] == "year" and types[beyond[0]] == INTEGER:
        year = reference(beyond[0])
        mapping.period = {"valid_from": f"make_date({year}, 1, 1)", "valid_through": f"make_date({year}, 12, 31)"}
        mapping.doubts.append(f"{year} is taken to be a calendar year")
        mapping.score += 1
    elif len(entity.key) == 1 and wanted[name := entity.key[0]] == TEXT and not entity.columns[name].mapped:
        parts = [reference(column) for column in key] or ["_row_key"]
        own = parts[0] if len(parts) == 1 else f"concat_ws('/', {', '.join(parts)})"
        mapping.columns = {name: own} | {n: e for n, e in mapping.columns.items() if n != name}
        mapping.doubts.append(f"{name} is made from what tells the rows apart, since no column of its name does")
    else:
        return None
    if unfilled := [name for name in wanted if name not in mapping.columns]:
        mapping.doubts.append(f"No column was found for these, which stay null: {', '.join(unfilled)}")
    return mapping


def _converts(given: DataType, wanted: DataType) -> bool:
    if given.exact and wanted.exact:
        return given.scale <= wanted.scale
    if wanted == TEXT:
        return given in (TEXT, INTEGER)
    return given == wanted or (given, wanted) == (DATE, TIMESTAMP) or (given.numeric and wanted.kind == "double")


def _likeness(name: str, column: str, entity: str, table: str) -> float:
    """From 0 to 1. `kind` in the table `customer` is as like `party_kind` as `customer_kind` is."""
    ours, theirs = set(words(name)), set(words(column))
    if ours == theirs:
        return 1 if name == column else 0.95
    context = {word.removesuffix("s") for word in (*words(entity), *words(table))}
    if ours - context == theirs - context != set():
        return 0.9
    if is_identifier(name) == is_identifier(column) and (ours < theirs or theirs < ours) and ours & theirs != {"id"}:
        return 0.7
    spelling = SequenceMatcher(None, name, column).ratio()
    return 0.65 if spelling > 0.85 else _CLOSE if name == "amount" and is_money(column) else 0
