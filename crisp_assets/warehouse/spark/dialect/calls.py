"""Aggregates and window functions, in either engine's SQL."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from crisp_assets.warehouse.spark.dialect.duckdb_forms import in_duckdb
from crisp_assets.warehouse.spark.dialect.kinds import BIGINT, BLOB, VARCHAR, Kind, Node, NotOnSpark, decimal, quoted
from crisp_assets.warehouse.spark.dialect.spark_forms import in_spark
from crisp_assets.warehouse.spark.dialect.terms import Order, Term, case, constant, leaves, sort_key, term_of, test

_RANKS = {"WINDOW_ROW_NUMBER": "row_number", "WINDOW_RANK": "rank", "WINDOW_RANK_DENSE": "dense_rank"}
_SHIFTS = ("lag", "lead")
_SKIP_NULLS = ("count", "sum", "min", "max", "bool_and", "bool_or", "bit_or")
_IN_ORDER = {"first", "last", "any_value", "arbitrary", "first_value", "last_value", "nth_value"}
_IN_ORDER |= {"list", "array_agg", "string_agg", "group_concat", "listagg"}
_SO_FAR = "RANGE BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW"


@dataclass(frozen=True)
class Call:
    name: str
    kind: Kind
    args: tuple[Term, ...] = ()
    distinct: bool = False
    where: Term | None = None
    within: tuple[Order, ...] = ()  # the order in which an aggregate takes its arguments
    # Of a window function.
    partition: tuple[Term, ...] | None = None
    order: tuple[Order, ...] = ()
    frame: str = _SO_FAR
    ignore_nulls: bool = False

    @classmethod
    def of(cls, node: Node, inputs: Sequence[Term]) -> Call:
        def orders(nodes: list[Node]) -> tuple[Order, ...]:
            return tuple(Order.of(each, inputs) for each in nodes)

        name = node["qname"]["path"][-1] if "qname" in node else node["type"].removeprefix("WINDOW_").lower()
        args = tuple(term_of(child, inputs) for child in node["children"])
        where = node.get("filter") or node.get("filters")
        call = cls(_RANKS.get(node["type"], name), Kind.of(node["return_type"]), args)
        call = replace(call, where=term_of(where, inputs) if where else None)
        if call.name == "count_star" or (call.name == "count" and not args):
            call = replace(call, name="count", args=(constant(1, BIGINT),))
        if node["type"] == "BOUND_AGGREGATE":
            within = orders((node.get("order_bys") or {}).get("orders", []))
            return replace(call, distinct=node["aggregate_type"] == "DISTINCT", within=within)
        return replace(
            call,
            distinct=node["distinct"],
            within=orders(node["arg_orders"]),
            partition=tuple(term_of(each, inputs) for each in node["partitions"]),
            order=orders(node["orders"]),
            frame=_frame(node, inputs),
            ignore_nulls=node["ignore_nulls"],
        )

    def taking(self, order: tuple[Order, ...]) -> Call:
        """With no order of its own, DuckDB gives it the rows in the order of the subquery that they come from."""
        if not order or self.order or self.within or self.distinct:
            return self
        if self.partition is None:
            return replace(self, within=order) if self.name in _IN_ORDER else self
        if self.frame == _SO_FAR and self.name in _IN_ORDER:
            return replace(self, order=order, frame="ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING")
        by_place = self.frame.startswith("ROWS") or self.name in ("row_number", "ntile", *_SHIFTS)
        return replace(self, order=order) if by_place else self

    def mapped(self, change: Callable[[Term], Term]) -> Call:
        def orders(listed: tuple[Order, ...]) -> tuple[Order, ...]:
            return tuple(replace(each, term=change(each.term)) for each in listed)

        return replace(
            self,
            args=tuple(map(change, self.args)),
            where=self.where and change(self.where),
            within=orders(self.within),
            partition=self.partition and tuple(map(change, self.partition)),
            order=orders(self.order),
        )

    def terms(self) -> list[Term]:
        found = [*self.args, *(each.term for each in (*self.within, *self.order)), *(self.partition or ())]
        return [*found, self.where] if self.where else found

    def in_duckdb(self) -> str:
        args = f"{'DISTINCT ' * self.distinct}{', '.join(map(in_duckdb, self.args))}{_by(self.within, in_duckdb)}"
        text = f"{quoted(self.name)}({args}{' IGNORE NULLS' * self.ignore_nulls})"
        if self.where:
            text += f" FILTER ({in_duckdb(self.where)})"
        return f"CAST({text}{self._over(in_duckdb, self.frame)} AS {self.kind.duckdb})"

    def for_spark(self) -> Call | None:
        """The same call in terms that Spark treats as DuckDB does, or None if there are none."""
        if self.within or not self.kind.travels or (self.distinct and self.name != "count"):
            return None
        if (call := self._as_window() if self.partition is not None else self) is None:
            return None
        if call.name in (*_SKIP_NULLS, "arg_min", "arg_max"):
            return call._skipping_nulls()
        plain = (*_RANKS.values(), *_SHIFTS, "first_value", "last_value") if call.partition is not None else ("first",)
        return call if call.name in plain and not call.where else None

    def _skipping_nulls(self) -> Call | None:
        """Such a call passes over a null, so its filter can go into its argument."""
        name, (value, *others), is_window = self.name, self.args, self.partition is not None
        value = case(self.where, value) if self.where else value
        if name in ("min", "max") and not others and leaves(value) != [value]:
            name, others = f"arg_{name}", [value]
        if name.startswith("arg_"):
            key = case(test("IS NOT NULL", value), _plain(others[0]))
            return (
                None if is_window or others[1:] else replace(self, name=f"{name[4:]}_by", args=(value, key), where=None)
            )
        if name == "count":
            value = _plain(value) if self.distinct or value.kind.fields else value
        elif name == "sum" and value.kind.is_exact:
            value = Term("CAST", decimal(38, value.kind.scale), (value,))
        elif others or (name == "sum" and not value.kind.is_float) or (name == "bit_or" and value.kind != BIGINT):
            return None
        return replace(self, args=(value,), where=None)

    def _as_window(self) -> Call | None:
        """Spark has no frames of groups, and not every server can take a row out of a frame again."""
        grows = self.frame.split(" AND ")[0] in (
            "RANGE BETWEEN UNBOUNDED PRECEDING",
            "ROWS BETWEEN UNBOUNDED PRECEDING",
        )
        if not grows or "(" in self.frame or "EXCLUDE" in self.frame or self.distinct or self.ignore_nulls:
            return None
        literal = all(each.op == "CONSTANT" and in_spark(each) for each in self.args[1:])
        if self.name in _SHIFTS and (self.kind.fields or not literal or None in (a.value for a in self.args[1:2])):
            return None
        order = [leaf for each in self.order for leaf in each.by_leaves()]
        if order and order[0].term.kind == BLOB:  # Sail has no range of bytes
            order[0] = replace(order[0], term=Term("hex", VARCHAR, (order[0].term,)))
        partition = tuple(leaf for term in self.partition or () for leaf in leaves(term))
        return replace(self, partition=partition, order=tuple(order))

    def in_spark(self) -> str:
        """Of a call from `for_spark`, whose terms are columns and constants."""
        args = list(map(_spark, self.args))
        frame = self.frame if self.order or self.frame != _SO_FAR else ""
        if self.name in _SHIFTS:
            args[1:2] = [str(each.value) for each in self.args[1:2]]
        if self.name in (*_RANKS.values(), *_SHIFTS):
            frame = ""
        call = self
        if not self.order and (frame or self.name in (*_RANKS.values(), *_SHIFTS)):  # these must have an order
            call = replace(self, order=(Order(constant(0, BIGINT)),))
        text = f"{self.name}({'DISTINCT ' * self.distinct}{', '.join(args)}){call._over(_spark, frame)}"
        return f"CAST({text} AS {self.kind.spark})"

    def _over(self, form: Callable[[Term], str], frame: str) -> str:
        if self.partition is None:
            return ""
        partition = f"PARTITION BY {', '.join(map(form, self.partition))}" if self.partition else ""
        return f" OVER ({partition}{_by(self.order, form)} {frame})"


def _spark(term: Term) -> str:
    text = in_spark(term)
    assert text is not None
    return text


def _plain(term: Term) -> Term:
    return sort_key(term) if term.kind.is_struct else leaves(term)[0]


def _by(orders: Sequence[Order], form: Callable[[Term], str]) -> str:
    return f" ORDER BY {', '.join(f'{form(each.term)} {each.words}' for each in orders)}" if orders else ""


def _uncast(term: Term) -> Term:
    return _uncast(term.args[0]) if term.op == "CAST" else term


def _frame(node: Node, inputs: Sequence[Term]) -> str:
    """An offset that is not a number of rows is in brackets."""
    units = {node[end].rsplit("_", 1)[1] for end in ("start", "end")} & {"ROWS", "RANGE", "GROUPS"}
    unit = next(iter(units), "ROWS")

    def bound(end: str) -> str:
        words = node[end].removesuffix(f"_{unit}").split("_")
        if words[0] != "EXPR":
            return " ".join(words)
        offset = term_of(node[f"{end}_expr"], inputs)
        if unit == "RANGE":  # that is the row's own value with the offset applied, perhaps simplified
            if (written := node[f"sql_range_{end}"] or {}).get("literal", {}).get("kind") in ("INTEGER", "NUMERIC"):
                return f"({written['literal']['text']}) {words[1]}"
            own, moved = _uncast(term_of(node["orders"][0]["expression"], inputs)), _uncast(offset)
            offset = moved.args[1] if moved.op in ("+", "-") and _uncast(moved.args[0]) == own else moved
        if next(offset.columns(), None):
            raise NotOnSpark("a window frame whose size is not a constant")
        return f"{offset.value if unit == 'ROWS' else f'({in_duckdb(offset)})'} {words[1]}"

    excluded = node["exclude_clause"].replace("_", " ")
    return f"{unit} BETWEEN {bound('start')} AND {bound('end')}{f' EXCLUDE {excluded}' * (excluded != 'NO OTHER')}"
