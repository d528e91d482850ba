"""A term as DuckDB's SQL again, for the workers and for what stays with the ledger."""

from crisp_assets.warehouse.spark.dialect.kinds import Kind, NotOnSpark, quoted, restored
from crisp_assets.warehouse.spark.dialect.terms import COMPARISONS, Term
from crisp_assets.warehouse.sql import render

_LAST_DAY = (1 << 31) - 1


def in_duckdb(term: Term) -> str:
    kind, args = term.kind, [in_duckdb(argument) for argument in term.args]
    match term.op:
        case "COLUMN" | "PARAMETER":
            return str(term.value)
        case "CONSTANT":
            return _constant(term)
        case "CAST" | "TRY_CAST":
            return f"{term.op}({args[0]} AS {kind.duckdb})"
        case "LAMBDA":
            return f"lambda {', '.join(args[:-1])}: {args[-1]}"
        case "FIELD":
            return f"struct_extract_at({args[0]}, {term.value + 1})"
        case "STRUCT":
            return f"CAST(row({', '.join(args)}) AS {kind.duckdb})"
        case "TRY":
            return f"TRY({args[0]})"
    if shared := in_either(term.op, args):
        return shared
    names = [*[""] * (len(args) - len(term.value or ())), *(f"{quoted(name)} := " for name in term.value or ())]
    call = f"{quoted(term.op)}({', '.join(map(str.__add__, names, args, strict=True))})"
    # The arguments are widened already, and binding them again would widen the result once more.
    return f"CAST({call} AS {kind.duckdb})" if kind.id == "DECIMAL" else call


def in_either(op: str, args: list[str]) -> str | None:
    """The syntax that both engines have."""
    match op:
        case "AND" | "OR":
            return f"({f' {op} '.join(args)})"
        case "NOT":
            return f"(NOT {args[0]})"
        case "IS NULL" | "IS NOT NULL":
            return f"({args[0]} {op})"
        case "IN" | "NOT IN":
            return f"({args[0]} {op} ({', '.join(args[1:])}))"
        case "COALESCE":
            return f"coalesce({', '.join(args)})"
        case "CASE":
            cases = (f"WHEN {when} THEN {then}" for when, then in zip(args[:-1:2], args[1::2], strict=True))
            return f"(CASE {' '.join(cases)} ELSE {args[-1]} END)"
    return f"({args[0]} {op} {args[1]})" if op in COMPARISONS.values() else None


def exact_text(units: int, kind: Kind) -> str:
    digits = str(abs(units)).zfill(kind.scale + 1)
    return "-" * (units < 0) + (f"{digits[: -kind.scale]}.{digits[-kind.scale :]}" if kind.scale else digits)


def _constant(term: Term) -> str:
    kind, value = term.kind, term.value
    if value is None:
        return "NULL" if kind.id == "NULL" else f"CAST(NULL AS {kind.duckdb})"
    if kind.is_instant:
        return f"({restored(f'CAST({value} AS BIGINT)', kind)})"
    match kind.id:
        case "DATE" if abs(value) == _LAST_DAY:
            value = "infinity" if value > 0 else "-infinity"
        case "DATE":
            return f"(DATE '1970-01-01' + {value})"
        case "TIME":
            return f"(TIME '00:00' + to_microseconds({value}))" if value < 86_400_000_000 else "TIME '24:00'"
        case "INTERVAL":
            return "(to_months({}) + to_days({}) + to_microseconds({}))".format(*value)
        case _ if kind.is_exact:
            value = exact_text(value, kind)
        case _ if not kind.travels:
            raise NotOnSpark(f"a constant of type {kind.id}")
    return f"CAST({render(t'{str(value)}')} AS {kind.duckdb})"
