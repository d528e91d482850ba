"""A query under construction, and the steps that work on one row at a time."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from itertools import count
from typing import Protocol

from crisp_assets.warehouse.spark.dialect.duckdb_forms import in_duckdb
from crisp_assets.warehouse.spark.dialect.kinds import Kind, carried, restored
from crisp_assets.warehouse.spark.dialect.spark_forms import in_spark
from crisp_assets.warehouse.spark.dialect.terms import Order, Term, column, constant, test

BATCH = "batch"  # what a worker's query calls the rows that it is given
_numbers = count()


class Place(Enum):
    LEDGER = auto()  # DuckDB's SQL, on the client: it reads no bulk rows
    SPARK = auto()
    WORKERS = auto()  # DuckDB's SQL, on each batch of a relation that Spark has


@dataclass(frozen=True)
class Relation:
    place: Place
    name: str  # of its last step, or of a view
    columns: tuple[Term, ...]  # as the plan numbers them; one may come twice
    steps: tuple[str, ...] = ()
    order: tuple[Order, ...] = ()  # by columns, which need not be among `columns`
    feed: Relation | None = None  # the workers' batches
    empty: bool = False  # it is known to have no rows

    @property
    def kept(self) -> list[Term]:
        """Every column that a next step must pass on."""
        return list(dict.fromkeys([*self.columns, *(each.term for each in self.order)]))

    def form(self, term: Term) -> str:
        text = in_spark(term) if self.place is Place.SPARK else in_duckdb(term)
        assert text is not None
        return text

    def query(self, selected: Iterable[str], clauses: str = "") -> str:
        steps = f"WITH {',\n'.join(self.steps)}\n" if self.steps else ""
        return f"{steps}SELECT {', '.join(selected)} FROM {self.name} {clauses}"

    def then(self, select: str, columns: Iterable[Term], *others: Relation) -> Relation:
        """With one more step, which may also read these others."""
        name = f"step{next(_numbers)}"
        steps = (*(step for each in (self, *others) for step in each.steps), f"{name} AS ({select})")
        return replace(self, name=name, columns=tuple(columns), steps=steps)

    def having(self, columns: Iterable[Term]) -> Relation:
        return replace(self, columns=tuple(columns))

    def unordered(self) -> Relation:
        return replace(self, order=())

    def order_by(self) -> str:
        return f"ORDER BY {', '.join(f'{o.term.value} {o.words}' for o in self.order)}" if self.order else ""

    def as_carried(self) -> str:
        """DuckDB's query for the `kept` columns, as Spark is to have them."""
        return self.query(f"{carried(each.value, each.kind)} AS {each.value}" for each in self.kept)


class Stored(Protocol):
    def read(self) -> Relation:
        """With new names for its columns each time, so that it can be joined to itself."""


class Site(Protocol):
    """Where the rows are."""

    def table(self, path: Sequence[str], columns: dict[str, Kind]) -> Relation: ...

    def parquet(self, paths: list[str], kinds: list[Kind]) -> Relation: ...

    def to_spark(self, relation: Relation) -> Relation: ...

    def in_groups(self, relation: Relation, keys: Sequence[Term]) -> Relation:
        """The same columns for DuckDB, where a step sees all the rows that have the same keys, or none."""

    def store(self, relation: Relation) -> Stored:
        """Works it out once, for a relation that is read more than once."""


def source(place: Place, origin: str, values: Iterable[tuple[str, Kind]]) -> Relation:
    """These values of a view, a table or a table function."""
    named = [(text, column(kind)) for text, kind in values]
    select = f"SELECT {', '.join(f'{text} AS {each.value}' for text, each in named)} FROM {origin}"
    return Relation(place, "", ()).then(select, (each for _, each in named))


def nothing(kinds: Iterable[Kind]) -> Relation:
    nulls = [(in_duckdb(constant(None, kind)), kind) for kind in kinds]
    return replace(source(Place.LEDGER, "range(0)", nulls), empty=True)


def from_carried(relation: Relation, place: Place, origin: str) -> Relation:
    """The relation in DuckDB, which has its `kept` columns, as Spark had them, in `origin`."""
    values = ", ".join(f"{restored(each.value, each.kind)} AS {each.value}" for each in relation.kept)
    return Relation(place, "", (), order=relation.order).then(f"SELECT {values} FROM {origin}", relation.columns)


def for_duckdb(relation: Relation) -> Relation:
    if relation.place is not Place.SPARK:
        return relation
    return replace(from_carried(relation, Place.WORKERS, BATCH), feed=relation)


def able_to(relation: Relation, terms: Iterable[Term]) -> Relation:
    """The relation, in a place where these terms can be worked out."""
    if relation.place is Place.SPARK and any(in_spark(term) is None for term in terms):
        return for_duckdb(relation)
    return relation


def projected(relation: Relation, terms: Sequence[Term]) -> Relation:
    if relation.empty:
        return nothing(term.kind for term in terms)
    made = {term: column(term.kind) for term in terms if term.op != "COLUMN"}
    columns = [made.get(term, term) for term in terms]
    if not made:
        return relation.having(columns)
    read = dict.fromkeys(each for term in terms for each in term.columns()) or relation.columns[:1]
    relation = able_to(relation.having(read), made)
    passed = [each.value for each in relation.having(term for term in terms if term.op == "COLUMN").kept]
    values = [f"{relation.form(term)} AS {each.value}" for term, each in made.items()]
    return relation.then(f"SELECT {', '.join([*passed, *values])} FROM {relation.name}", columns)


def extended(relation: Relation, terms: Sequence[Term]) -> tuple[Relation, list[Term]]:
    """With a further column for each term, and those columns."""
    wider = projected(relation, [*relation.columns, *terms])
    return wider, list(wider.columns[len(relation.columns) :])


def filtered(relation: Relation, conditions: Iterable[Term]) -> Relation:
    if relation.empty or not (listed := [part for each in conditions for part in _conjuncts(each)]):
        return relation
    if relation.place is Place.SPARK:  # the fewer rows reach the workers, the better
        own = [each for each in listed if in_spark(each)]
        if 0 < len(own) < len(listed):
            return filtered(filtered(relation, own), (each for each in listed if each not in own))
    relation = able_to(relation, listed)
    condition = relation.form(test("AND", *listed))
    return relation.then(f"SELECT {names(relation.kept)} FROM {relation.name} WHERE {condition}", relation.columns)


def unnested(relation: Relation, lists: Sequence[Term]) -> Relation:
    """With a further column for the items of each list, side by side."""
    items = [column(each.kind.parts[0] if each.kind.fields else each.kind) for each in lists]
    if relation.empty:
        return nothing(each.kind for each in (*relation.columns, *items))
    relation = for_duckdb(relation)
    values = [f"unnest({in_duckdb(each)}) AS {item.value}" for each, item in zip(lists, items, strict=True)]
    selected = ", ".join([*(each.value for each in relation.kept), *values])
    return relation.then(f"SELECT {selected} FROM {relation.name}", [*relation.columns, *items])


def whole(site: Site, relation: Relation) -> Relation:
    """The relation in a place where a step can see all its rows at once."""
    return site.to_spark(relation) if relation.place is Place.WORKERS else relation


def names(columns: Iterable[Term]) -> str:
    return ", ".join(each.value for each in dict.fromkeys(columns))


def _conjuncts(condition: Term) -> list[Term]:
    return [part for each in condition.args for part in _conjuncts(each)] if condition.op == "AND" else [condition]
