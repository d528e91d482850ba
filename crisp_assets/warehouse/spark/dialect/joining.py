"""Joins and set operations, built from the few that both engines have."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from crisp_assets.warehouse.spark.dialect.calls import Call
from crisp_assets.warehouse.spark.dialect.grouping import aggregated, distinct, numbered, windowed
from crisp_assets.warehouse.spark.dialect.kinds import BIGINT, BOOLEAN, VARCHAR, NotOnSpark
from crisp_assets.warehouse.spark.dialect.relations import (
    Place,
    Relation,
    Site,
    extended,
    filtered,
    names,
    nothing,
    projected,
)
from crisp_assets.warehouse.spark.dialect.spark_forms import in_spark
from crisp_assets.warehouse.spark.dialect.terms import (
    SAME,
    Order,
    Term,
    case,
    column,
    conjunction,
    constant,
    leaves,
    sort_key,
    test,
)

_ONE, _TRUE = constant(1, BIGINT), constant(True, BOOLEAN)
_COUNT = Call("count", BIGINT, (_ONE,))


@dataclass(frozen=True)
class Match:
    """A condition that compares something of the left side with something of the right."""

    left: Term
    op: str
    right: Term


def joined(
    site: Site, how: str, left: Relation, right: Relation, matches: Sequence[Match], rest: Sequence[Term] = ()
) -> Relation:
    """`how` is INNER, LEFT, RIGHT, FULL, SEMI or ANTI. `rest` are the other conditions."""
    left, right = left.unordered(), right.unordered()
    columns = [*left.columns, *(() if how in ("SEMI", "ANTI") else right.columns)]
    if settled := _if_empty(how, left, right, columns):
        return settled
    if left.place is Place.LEDGER and right.place is Place.LEDGER:
        return _join(how, left, right, [*(test(m.op, m.left, m.right) for m in matches), *rest], columns)

    keys = _by_leaves([match for match in matches if match.op in ("=", SAME)])
    conditions = [*keys, *_by_leaves([match for match in matches if match.op not in ("=", SAME)]), *rest]
    sides = [set(left.columns), set(right.columns)]
    beforehand: list[dict[Term, Term]] = [{}, {}]
    # Beside a key, other conditions wait for the pairs, since a cast may fail on a row that has no partner.
    for condition in keys if keys and how not in ("RIGHT", "FULL") else conditions:
        _split(condition, sides, beforehand)
    made: dict[Term, Term] = {}
    moved = []
    for side, terms in zip((left, right), beforehand, strict=True):
        wider, values = extended(side, list(terms))
        made |= dict(zip(terms, values, strict=True))
        moved.append(wider)
    conditions = [_with(condition, made) for condition in conditions]
    if others := [each for each in conditions if in_spark(each) is None]:
        own = [each for each in conditions if each not in others]
        return _filtered_join(site, how, moved[0], moved[1], own, others, columns)
    return _on_spark(site, how, moved[0], moved[1], conditions, columns)


def _on_spark(
    site: Site, how: str, left: Relation, right: Relation, conditions: list[Term], columns: list[Term]
) -> Relation:
    left, right = (site.to_spark(each) if each.place is Place.LEDGER else each for each in (left, right))
    if settled := _if_empty(how, left, right, columns):
        return settled
    return _join(how, site.to_spark(left), site.to_spark(right), conditions, columns)


def _join(how: str, left: Relation, right: Relation, conditions: list[Term], columns: list[Term]) -> Relation:
    words = f"LEFT {how}" if how in ("SEMI", "ANTI") and left.place is Place.SPARK else how
    join = f"{words} JOIN {right.name} ON {left.form(conjunction(conditions))}"
    if how == "INNER" and not conditions:
        join = f"CROSS JOIN {right.name}"
    return replace(left.then(f"SELECT {names(columns)} FROM {left.name} {join}", columns, right), empty=False)


def _if_empty(how: str, left: Relation, right: Relation, columns: list[Term]) -> Relation | None:
    """Most holds, ties and closes are empty, and a join to nothing need not be run."""
    for gone, other, lasts in ((left, right, ("RIGHT", "FULL")), (right, left, ("LEFT", "FULL", "ANTI"))):
        if gone.empty:
            if how not in lasts:
                return nothing(each.kind for each in columns)
            return projected(other, [each if each in other.columns else constant(None, each.kind) for each in columns])
    return None


def _by_leaves(matches: Sequence[Match]) -> list[Term]:
    """A server hashes on `=` or on null-safe equality, but perhaps not on both, so a join has only one of them."""
    null_safe = any(m.op == SAME or (m.op == "=" and m.left.kind.is_struct) for m in matches)
    conditions = []
    for match in matches:
        if match.op in ("=", SAME):
            pairs = list(zip(leaves(match.left), leaves(match.right), strict=True))
            conditions += [test(SAME if null_safe else "=", *pair) for pair in pairs]
            if null_safe and match.op == "=":
                conditions += [test("IS NOT NULL", leaf) for leaf in pairs[0]]
        else:
            sides = (match.left, match.right)
            conditions.append(test(match.op, *(sort_key(t) if t.kind.is_struct else leaves(t)[0] for t in sides)))
    return conditions


def _split(term: Term, sides: list[set[Term]], beforehand: list[dict[Term, Term]]) -> None:
    """Finds the largest parts of a condition that one side can work out alone."""
    used = set(term.columns())
    if term.op == "COLUMN" or not used:
        return
    for side, terms in zip(sides, beforehand, strict=True):
        if used <= side and term.kind.travels and not (term.op == "IS NOT NULL" and in_spark(term)):
            terms[term] = term
            return
    # What a CASE or a TRY guards must not be worked out before it.
    if term.op in ("AND", "OR", "NOT", "IS NOT NULL") or (term.kind == BOOLEAN and term.op not in ("CASE", "TRY")):
        for argument in term.args:
            if argument.op != "LAMBDA":
                _split(argument, sides, beforehand)


def _with(term: Term, made: dict[Term, Term]) -> Term:
    return made.get(term) or term.over(_with(argument, made) for argument in term.args)


def _filtered_join(
    site: Site, how: str, left: Relation, right: Relation, own: list[Term], others: list[Term], columns: list[Term]
) -> Relation:
    """For conditions that only DuckDB can work out: the pairs that pass, and then the rows that are in no pair."""
    if how == "INNER":
        pairs = _on_spark(site, how, left, right, own, [*left.columns, *right.columns])
        return _picked(filtered(pairs, _renamed(others, [*left.columns, *right.columns], pairs)), left, right, columns)
    if how in ("RIGHT", "FULL"):
        raise NotOnSpark(f"a {how} JOIN whose condition applies a function to both sides", "Use a LEFT JOIN")
    stored = site.store(numbered(site, left, ()))
    once, again = stored.read(), stored.read()
    before, after = [*left.columns, *right.columns], once.having([*once.columns[:-1], *right.columns])
    every = [*after.columns, once.columns[-1]]
    pairs = _on_spark(site, "INNER", once, right, _renamed(own, before, after), every)
    pairs = filtered(pairs, _renamed(others, before, pairs.having(pairs.columns[:-1])))
    partners = pairs.having(pairs.columns[len(left.columns) :])
    found = joined(site, how, again, partners, [Match(again.columns[-1], "=", partners.columns[-1])])
    return _picked(found.having(c for n, c in enumerate(found.columns) if n != len(left.columns)), left, right, columns)


def _renamed(terms: list[Term], before: list[Term], relation: Relation) -> list[Term]:
    return [_with(term, dict(zip(before, relation.columns, strict=True))) for term in terms]


def _picked(relation: Relation, left: Relation, right: Relation, columns: list[Term]) -> Relation:
    places = [*left.columns, *right.columns]
    return relation.having(relation.columns[places.index(each)] for each in columns)


def marked(site: Site, left: Relation, right: Relation, matches: Sequence[Match], rest: Sequence[Term]) -> Relation:
    """The left side with the result of its IN or EXISTS. A null on either side of IN can make that null."""
    strict = [match for match in matches if match.op != SAME]
    if rest or strict[1:] or any(match.op != "=" for match in strict):
        raise NotOnSpark("ANY, ALL, or IN over several columns", "Use EXISTS")
    matches = [*(match for match in matches if match.op == SAME), *strict]
    stored = site.store(aggregated(site, right, [match.right for match in matches], ()))
    found, _ = extended(stored.read(), [_TRUE])
    width = len(left.columns)
    left, _ = extended(left, [match.left for match in matches])

    def on(one: Relation, other: Relation, count: int) -> list[Match]:
        return [Match(one.columns[width + n], matches[n].op, other.columns[n]) for n in range(count)]

    both = joined(site, "LEFT", left, found, on(left, found, len(matches)))
    place = len(both.columns) - 1
    if not strict or found.empty:
        return projected(both, [*both.columns[:width], test("IS NOT NULL", both.columns[place])])
    keys = stored.read()
    counts = aggregated(site, keys, keys.columns[:-1], [_COUNT, replace(_COUNT, args=keys.columns[-1:])])
    both = joined(site, "LEFT" if matches[1:] else "INNER", both, counts, on(both, counts, len(matches) - 1))
    (rows, known), sought = both.columns[-2:], both.columns[width + len(matches) - 1]
    surely_not = test("OR", test("IS NULL", rows), test("AND", test("=", rows, known), test("IS NOT NULL", sought)))
    mark = case(test("IS NOT NULL", both.columns[place]), _TRUE, case(surely_not, constant(False, BOOLEAN)))
    return projected(both, [*both.columns[:width], mark])


def single(site: Site, left: Relation, right: Relation, matches: Sequence[Match]) -> Relation:
    """A left join for a subquery that may give each row only one value."""
    counted = windowed(site, right, [replace(_COUNT, partition=tuple(match.right for match in matches))])
    renamed = dict(zip(right.columns, counted.columns, strict=False))
    both = joined(site, "LEFT", left, counted, [replace(m, right=_with(m.right, renamed)) for m in matches])
    error = Term("error", BOOLEAN, (constant("More than one row returned by a subquery", VARCHAR),), ())
    checked = filtered(both, [case(test(">", both.columns[-1], _ONE), Term("CAST", BOOLEAN, (error,)), _TRUE)])
    return checked.having(checked.columns[:-1])


def as_of(site: Site, how: str, left: Relation, right: Relation, matches: Sequence[Match]) -> Relation:
    """A row on the right is the nearest until the next one is."""
    [nearest] = [match for match in matches if match.op not in ("=", SAME)]
    partition = tuple(match.right for match in matches if match is not nearest)
    order = (Order(nearest.right, descending=nearest.op.startswith("<")),)
    ends = windowed(site, right, [Call("lead", nearest.right.kind, (nearest.right,), partition=partition, order=order)])
    renamed, following = dict(zip(right.columns, ends.columns, strict=False)), ends.columns[-1]
    before_next = test("OR", test("IS NULL", following), test("NOT", test(nearest.op, nearest.left, following)))
    both = joined(site, how, left, ends, [replace(m, right=_with(m.right, renamed)) for m in matches], [before_next])
    return both if how in ("SEMI", "ANTI") else both.having(both.columns[:-1])


def united(site: Site, relations: Sequence[Relation]) -> Relation:
    parts = [each.unordered() for each in relations]
    if any(each.place is not Place.LEDGER for each in parts):
        parts = [each if each.empty else site.to_spark(each) for each in parts]
    first, *others = [each for each in parts if not each.empty] or parts[:1]
    if not others:
        return first
    columns = [column(each.kind) for each in first.columns]
    selects = [
        f"SELECT {', '.join(f'{a.value} AS {b.value}' for a, b in zip(part.columns, columns, strict=True))} "
        f"FROM {part.name}"
        for part in (first, *others)
    ]
    return first.then(" UNION ALL ".join(selects), columns, *others)


def compared(site: Site, how: str, left: Relation, right: Relation, copies: bool) -> Relation:
    """INTERSECT as SEMI, or EXCEPT as ANTI. With `copies`, equal rows are matched one for one."""
    width = len(left.columns)
    if copies:
        left, right = (numbered(site, each, each.columns) for each in (left, right))
    else:
        left = distinct(site, left)
    found = joined(
        site, how, left, right, [Match(a, SAME, b) for a, b in zip(left.columns, right.columns, strict=True)]
    )
    return found.having(found.columns[:width])
