"""The terms that Spark works out itself: those on which it agrees with DuckDB for every value.

Zones, parsing, regular expressions, case, trimming, hashing, floats and division are not among them.
"""

import re
from datetime import date, timedelta

from crisp_assets.warehouse.spark.dialect.duckdb_forms import exact_text, in_either
from crisp_assets.warehouse.spark.dialect.kinds import BIGINT, VARCHAR, Kind, decimal
from crisp_assets.warehouse.spark.dialect.terms import COMPARISONS, SAME, Term, constant

_EPOCH = date(1970, 1, 1)
_DAYS = range((date.min - _EPOCH).days, (date.max - _EPOCH).days + 1)
_INTEGERS = ("TINYINT", "SMALLINT", "INTEGER", "BIGINT")
_ON_TEXT = {"contains": "contains", "prefix": "startswith", "starts_with": "startswith", "suffix": "endswith"}


def in_spark(term: Term) -> str | None:
    if not term.kind.travels:
        return None
    args = []
    for argument in term.args:
        if (text := in_spark(argument)) is None:
            return None
        args.append(text)
    kind, kinds = term.kind, [argument.kind for argument in term.args]
    plain = not any(each.fields or each.is_float for each in kinds)
    match term.op:
        case "COLUMN":
            return str(term.value)
        case "CONSTANT":
            return _constant(term)
        case "CAST" | "TRY_CAST":
            return _cast(term.op, args[0], kinds[0], kind)
        case "FIELD":  # Arrow lets a null struct keep values in its fields
            return f"(CASE WHEN {args[0]} IS NOT NULL THEN {args[0]}.f{term.value} END)"
        case "STRUCT":
            return f"CAST(named_struct({', '.join(f"'f{n}', {a}" for n, a in enumerate(args))}) AS {kind.spark})"
        case "+" | "-" | "*" if all(each.is_exact for each in (kind, *kinds)):
            return _arithmetic(term, args)
        case "&" | "|" | "<<" | ">>" if kind == BIGINT:
            return _bits(term, args)
        case "least" | "greatest" if plain and args[1:]:
            return f"{term.op}({', '.join(args)})"
        case "||" if kinds == [VARCHAR, VARCHAR]:
            return f"concat({args[0]}, {args[1]})"
        case op if op in _ON_TEXT and kinds == [VARCHAR, VARCHAR]:
            return f"{_ON_TEXT[op]}({args[0]}, {args[1]})"
        case op if op in (*COMPARISONS.values(), "IN", "NOT IN") and not plain:
            return None
        case op if op in (SAME, "IS DISTINCT FROM"):
            return f"({'NOT ' * (op != SAME)}({args[0]} <=> {args[1]}))"
    return in_either(term.op, args)


def text_literal(text: str) -> str:
    """Spark reads backslashes and `${…}` in a literal, so anything but plain text is given as its bytes."""
    return f"'{text}'" if re.fullmatch(r"[\w ,.:()/-]*", text, re.A) else f"CAST(X'{text.encode().hex()}' AS STRING)"


def _constant(term: Term) -> str | None:
    kind, value = term.kind, term.value
    if value is None:
        return f"CAST(NULL AS {kind.spark})"
    if kind.is_exact or kind.is_instant:
        return f"CAST('{exact_text(value, kind)}' AS {kind.spark})"
    match kind.id:
        case "BOOLEAN":
            return str(value).lower()
        case "VARCHAR":
            return text_literal(value)
        case "DATE" if value in _DAYS:
            return f"DATE '{_EPOCH + timedelta(value)}'"
    return None


def _cast(op: str, value: str, source: Kind, target: Kind) -> str | None:
    if source == target:
        return value
    if source.id == "NULL":
        return f"CAST(NULL AS {target.spark})"
    widens = target.scale >= source.scale and target.digits - target.scale >= source.digits - source.scale
    signed = source.id.startswith("U") or not target.id.startswith("U")
    if source.is_exact and target.is_exact and signed:
        # Otherwise the limit of a decimal, or of one of Spark's own integers, is checked alike.
        limited = target.scale >= source.scale and (target.id == "DECIMAL" or target.id in _INTEGERS)
        if limited or (widens and target.digits == 38):
            return f"{op}({value} AS {target.spark})"
    return f"CAST({value} AS STRING)" if source.id in _INTEGERS and target == VARCHAR else None


def _arithmetic(term: Term, args: list[str]) -> str | None:
    """In decimals with room to spare, since integers may wrap round, and Spark rounds a result of over 38 digits."""
    kinds = [argument.kind for argument in term.args]
    widths = [kind.digits for kind in kinds]
    if (sum(widths) if term.op == "*" else max(widths)) >= 38 or term.kind.id.startswith("U"):
        return None
    if term.op != "*" and {kind.scale for kind in kinds} != {term.kind.scale}:
        return None
    wide = [f"CAST({text} AS {decimal(kind.digits, kind.scale).spark})" for text, kind in zip(args, kinds, strict=True)]
    return f"CAST({f' {term.op} '.join(wide) if wide[1:] else f'{term.op}{wide[0]}'} AS {term.kind.spark})"


def _bits(term: Term, args: list[str]) -> str | None:
    """Spark takes a shift modulo 64, so only one that is known to be small is left to it."""
    if term.op in "&|":
        return f"({args[0]} {term.op} {args[1]})"
    value, shift = term.args
    bound = shift.args[1] if shift.op == "&" else shift
    if bound.op != "CONSTANT" or bound.value not in range(63) or (term.op == "<<" and value != constant(1, BIGINT)):
        return None
    return f"{'shiftleft' if term.op == '<<' else 'shiftright'}({args[0]}, CAST({args[1]} AS INT))"
