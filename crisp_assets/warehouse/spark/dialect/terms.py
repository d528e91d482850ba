"""Typed expressions, read from a plan's nodes."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

from crisp_assets.warehouse.spark.dialect.kinds import BLOB, BOOLEAN, VARCHAR, Kind, Node, NotOnSpark

COMPARISONS = {
    "COMPARE_EQUAL": "=",
    "COMPARE_NOTEQUAL": "<>",
    "COMPARE_LESSTHAN": "<",
    "COMPARE_LESSTHANOREQUALTO": "<=",
    "COMPARE_GREATERTHAN": ">",
    "COMPARE_GREATERTHANOREQUALTO": ">=",
    "COMPARE_DISTINCT_FROM": "IS DISTINCT FROM",
    "COMPARE_NOT_DISTINCT_FROM": "IS NOT DISTINCT FROM",
}
SAME = COMPARISONS["COMPARE_NOT_DISTINCT_FROM"]
_OPERATORS = {
    "CONJUNCTION_AND": "AND",
    "CONJUNCTION_OR": "OR",
    "OPERATOR_NOT": "NOT",
    "OPERATOR_IS_NULL": "IS NULL",
    "OPERATOR_IS_NOT_NULL": "IS NOT NULL",
    "OPERATOR_COALESCE": "COALESCE",
    "OPERATOR_TRY": "TRY",
    "COMPARE_IN": "IN",
    "COMPARE_NOT_IN": "NOT IN",
}
_RANDOM = ("random", "uuid", "gen_random_uuid", "uuidv4", "uuidv7")
_numbers = count()


@dataclass(frozen=True)
class Term:
    op: str  # syntax in upper case, or a function's name
    kind: Kind
    args: tuple[Term, ...] = ()
    value: Any = None  # a column's name, a constant, a field's position, or the names of a function's last arguments
    draw: int = 0  # tells one call of a random function from another

    def columns(self) -> Iterator[Term]:
        if self.op == "COLUMN":
            yield self
        for argument in self.args:
            yield from argument.columns()

    def over(self, args: Iterable[Term]) -> Term:
        return replace(self, args=tuple(args))


def column(kind: Kind) -> Term:
    """One with a name that no other has, so that no query needs to qualify it."""
    return Term("COLUMN", kind, value=f"c{next(_numbers)}")


def constant(value: object, kind: Kind) -> Term:
    return Term("CONSTANT", kind, value=value)


def test(op: str, *args: Term) -> Term:
    return Term(op, BOOLEAN, args)


def conjunction(terms: Iterable[Term]) -> Term:
    listed = list(terms)
    return test("AND", *listed) if listed[1:] else listed[0] if listed else constant(True, BOOLEAN)


def case(condition: Term, then: Term, otherwise: Term | None = None) -> Term:
    return Term("CASE", then.kind, (condition, then, otherwise or constant(None, then.kind)))


def field(struct: Term, position: int) -> Term:
    return Term("FIELD", struct.kind.parts[position], (struct,), position)


def row(terms: Sequence[Term]) -> Term:
    return Term("STRUCT", Kind("TUPLE", fields=tuple(("", term.kind) for term in terms)), tuple(terms))


def sort_key(term: Term) -> Term:
    """Bytes that compare as DuckDB compares the value."""
    return case(test("IS NOT NULL", term), Term("create_sort_key", BLOB, (term, constant("ASC NULLS LAST", VARCHAR))))


def leaves(term: Term) -> list[Term]:
    """Plain values that, taken in turn with nulls last, compare as this one does. The first is null if it is."""
    if term.kind.is_struct:
        present = case(test("IS NOT NULL", term), constant(True, BOOLEAN))
        return [present, *(leaf for n in range(len(term.kind.fields)) for leaf in leaves(field(term, n)))]
    return [sort_key(term) if term.kind.fields or term.kind.is_float or not term.kind.travels else term]


def term_of(node: Node, inputs: Sequence[Term]) -> Term:
    name = node["type"]
    if name == "BOUND_REF":
        return inputs[node["index"]]
    if name == "VALUE_CONSTANT":
        return value_of(node["value"])
    if name == "CASE_EXPR":
        checks = (check[part] for check in node["case_checks"] for part in ("when_expr", "then_expr"))
        args = tuple(term_of(child, inputs) for child in (*checks, node["else_expr"]))
        return Term("CASE", args[1].kind, args)
    kind, children = Kind.of(node["return_type"]) if "return_type" in node else BOOLEAN, node.get("children", [])
    if any(child["type"] == "LAMBDA" for child in children):
        return _with_lambda(node, kind, inputs)
    args = tuple(term_of(child, inputs) for child in children)
    if op := COMPARISONS.get(name) or _OPERATORS.get(name):
        return Term(op, kind, args)
    if name == "OPERATOR_CAST":
        return Term("TRY_CAST" if node["function_data"]["try_cast"] else "CAST", kind, args)
    if name == "COMPARE_BETWEEN":
        low, high = ("=" * node["function_data"][f"{end}_inclusive"] for end in ("lower", "upper"))
        return test("AND", test(f">{low}", args[0], args[1]), test(f"<{high}", args[0], args[2]))
    if name != "BOUND_FUNCTION":
        raise NotOnSpark(f"the expression {name}")
    return _call(node["qname"]["path"][-1], kind, args, tuple(node.get("named_arguments") or ()))


def _call(function: str, kind: Kind, args: tuple[Term, ...], names: tuple[str, ...]) -> Term:
    if function in ("struct_pack", "row"):
        return Term("STRUCT", kind, args)
    if function == "struct_extract" and args[0].kind.is_struct:
        fields, wanted = [name.lower() for name, _ in args[0].kind.fields], args[1].value
        return field(args[0], wanted - 1 if isinstance(wanted, int) else fields.index(wanted.lower()))
    return Term(function, kind, args, names, next(_numbers) if function in _RANDOM else 0)


def _with_lambda(node: Node, kind: Kind, inputs: Sequence[Term]) -> Term:
    """A lambda's body refers to its parameters, last first, and then to the extra arguments that it captures."""
    given = node["positional_arguments"]
    captured = [term_of(child, inputs) for child in node["children"][given:]]
    args = []
    for child in node["children"][:given]:
        if child["type"] == "LAMBDA":
            kinds = dict(_references(child["lambda_expr"]))
            places = reversed(range(child["parameter_count"]))
            parameters = [replace(column(kinds.get(n, VARCHAR)), op="PARAMETER") for n in places]
            body = term_of(child["lambda_expr"], [*reversed(parameters), *captured])
            args.append(Term("LAMBDA", body.kind, (*parameters, body)))
        else:
            args.append(term_of(child, inputs))
    return Term(node["qname"]["path"][-1], kind, tuple(args), ())


def _references(node: Node) -> Iterator[tuple[int, Kind]]:
    if node["type"] == "BOUND_REF":
        yield node["index"], Kind.of(node["return_type"])
    checks = [part for check in node.get("case_checks", ()) for part in check.values()]
    for child in filter(None, (*node.get("children", ()), *checks, node.get("else_expr"))):
        yield from _references(child)


def value_of(node: Node, kind: Kind | None = None) -> Term:
    kind = Kind.of(node["type"]) if "type" in node else kind
    assert kind is not None
    value = None if node["is_null"] else node["value"]
    if value is None:
        return constant(None, kind)
    if kind.is_struct:
        return Term("STRUCT", kind, tuple(map(value_of, value["children"], kind.parts, strict=True)))
    if kind.fields:
        items = tuple(value_of(item, kind.parts[0]) for item in value.get("children", ()))
        listed = Term("list_value", Kind("LIST", fields=kind.fields), items, ())
        return Term("map_from_entries" if kind.id == "MAP" else "CAST", kind, (listed,), ())
    if isinstance(value, dict):  # a 128-bit number, or an interval
        value = (value["upper"] << 64) + value["lower"] if "upper" in value else tuple(value.values())
    return constant(value, kind)


@dataclass(frozen=True)
class Order:
    term: Term
    descending: bool = False
    nulls_first: bool = False

    @classmethod
    def of(cls, node: Node, inputs: Sequence[Term]) -> Order:
        term = term_of(node["expression"], inputs)
        return cls(term, node["type"] == "DESCENDING", node["null_order"] == "NULLS FIRST")

    def by_leaves(self) -> list[Order]:
        first, *inner = leaves(self.term)
        return [replace(self, term=first), *(Order(leaf, self.descending, self.descending) for leaf in inner)]

    @property
    def words(self) -> str:
        return f"{'DESC' if self.descending else 'ASC'} NULLS {'FIRST' if self.nulls_first else 'LAST'}"
