"""The steps that see many rows at once: aggregates, windows, order and limits.

Where Spark has no form for a call, DuckDB works it out on the workers, each of which takes some groups whole.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from crisp_assets.warehouse.spark.dialect.calls import Call
from crisp_assets.warehouse.spark.dialect.kinds import BIGINT, DOUBLE, decimal
from crisp_assets.warehouse.spark.dialect.relations import (
    Place,
    Relation,
    Site,
    extended,
    filtered,
    names,
    nothing,
    projected,
    source,
    whole,
)
from crisp_assets.warehouse.spark.dialect.spark_forms import in_spark
from crisp_assets.warehouse.spark.dialect.terms import Order, Term, column, constant, test


def aggregated(site: Site, relation: Relation, groups: Sequence[Term], calls: Sequence[Call]) -> Relation:
    """Its columns are the groups and then the calls."""
    if relation.empty and groups:
        return nothing([*(each.kind for each in groups), *(call.kind for call in calls)])
    if not groups and not calls:
        return source(Place.LEDGER, "range(1)", [("range", BIGINT)]).having(())
    relation, calls = relation.unordered(), [call.taking(relation.order) for call in calls]
    if relation.place is not Place.LEDGER and any(map(_is_mean, calls)):
        return _with_means(site, relation, groups, calls)
    own = [call.for_spark() for call in calls]
    native = relation.place is not Place.LEDGER and all(own) and not any(map(_has_float, groups))
    calls = [call for call in own if call] if native else calls
    relation, keys, calls = _as_columns(relation, groups, calls, keep=False)
    if relation.place is not Place.LEDGER:
        relation = whole(site, relation) if native else site.in_groups(relation, keys)
    results = [column(call.kind) for call in calls]
    values = [f"{_form(relation, call)} AS {each.value}" for call, each in zip(calls, results, strict=True)]
    selected = ", ".join(filter(None, [names(keys), *values]))
    select = f"SELECT {selected} FROM {relation.name}{f' GROUP BY {names(keys)}' if keys else ''}"
    return replace(relation.then(select, [*keys, *results]), empty=False)


def _is_mean(call: Call) -> bool:
    return call.name in ("avg", "mean") and call.kind == DOUBLE and not call.distinct and not call.within


def _with_means(site: Site, relation: Relation, groups: Sequence[Term], calls: Sequence[Call]) -> Relation:
    """A sum and a count for each, which spread over the workers where a mean would need all its rows."""
    plain, counts = [], []
    for call in calls:
        if _is_mean(call):
            kind = call.args[0].kind
            counts.append(replace(call, name="count", kind=BIGINT))
            call = replace(call, name="sum", kind=decimal(38, kind.scale) if kind.is_exact else DOUBLE)
        plain.append(call)
    found = aggregated(site, relation, groups, [*plain, *counts])
    terms, divisors = list(found.columns[: -len(counts)]), iter(found.columns[-len(counts) :])
    for place, call in enumerate(calls, len(groups)):
        if _is_mean(call):
            sides = (terms[place], next(divisors))
            terms[place] = Term("/", DOUBLE, tuple(Term("CAST", DOUBLE, (side,)) for side in sides))
    return projected(found, terms)


def windowed(site: Site, relation: Relation, calls: Sequence[Call]) -> Relation:
    """With a further column for each call."""
    given, results = relation.columns, [column(call.kind) for call in calls]
    if relation.empty:
        return nothing(each.kind for each in (*given, *results))
    alike: dict[tuple[Term, ...] | None, dict[Term, Call]] = {}  # by the partition that DuckDB needs whole
    for call, result in zip(calls, results, strict=True):
        call = call.taking(relation.order)
        own = call.for_spark() if relation.place is not Place.LEDGER else call
        alike.setdefault(None if own else call.partition, {})[result] = own or call
    # As in DuckDB, the rows keep their order unless a window sorts them.
    order = () if any(call.partition or call.order for call in calls) else relation.order
    relation, made = relation.unordered(), [each.term for each in order]
    for partition, some in alike.items():
        relation, keys, listed = _as_columns(
            relation.having([*given, *made]), partition or (), some.values(), keep=True
        )
        relation = whole(site, relation) if partition is None else site.in_groups(relation, keys)
        values = [f"{_form(relation, call)} AS {each.value}" for each, call in zip(some, listed, strict=True)]
        relation = relation.then(f"SELECT {names([*given, *made])}, {', '.join(values)} FROM {relation.name}", ())
        made += some
    return replace(relation, columns=(*given, *results), order=order)


def numbered(site: Site, relation: Relation, partition: Iterable[Term], order: Iterable[Order] = ()) -> Relation:
    return windowed(site, relation, [Call("row_number", BIGINT, partition=tuple(partition), order=tuple(order))])


def distinct(site: Site, relation: Relation, on: Sequence[Term] | None = None, order: Iterable[Order] = ()) -> Relation:
    if on is None or set(on) == set(relation.columns):
        return aggregated(site, relation, relation.columns, ())
    ranked = numbered(site, relation, on, order)
    first = filtered(ranked, [test("=", ranked.columns[-1], constant(1, BIGINT))])
    return first.having(first.columns[:-1])


def ordered(relation: Relation, orders: Iterable[Order]) -> Relation:
    """The order is only noted here. It is applied by a limit, or when the rows are delivered."""
    listed = [leaf for each in orders for leaf in each.by_leaves()]
    wider, keys = extended(relation.unordered(), [each.term for each in listed])
    order = tuple(replace(each, term=key) for each, key in zip(listed, keys, strict=True))
    return replace(wider, columns=wider.columns[: len(relation.columns)], order=order)


def limited(site: Site, relation: Relation, limit: int | None, offset: int | None) -> Relation:
    relation = whole(site, relation)
    clauses = f"{relation.order_by()} {f'LIMIT {limit}' * (limit is not None)} {f'OFFSET {offset}' * bool(offset)}"
    return relation.then(f"SELECT {names(relation.kept)} FROM {relation.name} {clauses}", relation.columns)


def _form(relation: Relation, call: Call) -> str:
    return call.in_spark() if relation.place is Place.SPARK else call.in_duckdb()


def _has_float(term: Term) -> bool:
    return any(kind in term.kind.duckdb for kind in ("DOUBLE", "FLOAT"))


def _as_columns(
    relation: Relation, keys: Sequence[Term], calls: Iterable[Call], keep: bool
) -> tuple[Relation, list[Term], list[Call]]:
    """Works out the keys and the calls' terms beforehand. `keep` says that the relation's own columns stay too."""
    calls = list(calls)
    varying = [t for call in calls for t in call.terms() if next(t.columns(), None) or not _is_literal(t, call)]
    terms = list(dict.fromkeys([*(relation.columns if keep else ()), *keys, *varying])) or [constant(1, BIGINT)]
    relation = projected(replace(relation, empty=False), terms)
    made = dict(zip(terms, relation.columns, strict=True))
    return relation, [made[key] for key in keys], [call.mapped(lambda t: made.get(t, t)) for call in calls]


def _is_literal(term: Term, call: Call) -> bool:
    """A separator or a quantile must stay a constant, and is left to DuckDB, which can write any."""
    return in_spark(term) is not None or (
        term in call.args[1:] and call.name not in ("lag", "lead", "min_by", "max_by")
    )
