"""Reads `marts/<mart>.sql`."""

import re
from collections.abc import Collection
from graphlib import CycleError, TopologicalSorter
from typing import TYPE_CHECKING

from crisp_assets.programme.formats.folder import Folder
from crisp_assets.programme.model import Model
from crisp_assets.programme.names import plain_name
from crisp_assets.programme.problems import Place, Problems, nearest, quoted
from crisp_assets.programme.programme import AXES, Mart
from crisp_assets.programme.readers.model import AN_ENTITY

if TYPE_CHECKING:
    from sqlglot import exp

_DECLARATION = re.compile(r"^[ \t]*--[ \t]*(keys|measures|nonadditive|per|chart)[ \t]*:(.*)\n?", re.I | re.M)


def read_marts(folder: Folder, model: Model) -> dict[str, Mart]:
    problems = folder.problems
    files = dict(folder.files_in("marts", (".sql",)))
    marts = {}
    for name, file in files.items():
        problems.parsed(Place(file), "the mart's name", plain_name, name)
        if name in model.entities:
            problems.add(Place(file), f"{name} is the name of an entity. Give the mart another")
        if (text := folder.text(file)) is not None and (mart := _mart(name, file, text, model, files, problems)):
            marts[name] = mart
    try:
        order = TopologicalSorter({name: sorted(mart.marts) for name, mart in marts.items()}).static_order()
        return {name: marts[name] for name in order if name in marts}
    except CycleError as error:
        cycle = error.args[1][::-1]
        problems.add(Place(files[cycle[0]]), f"the mart depends on itself: {' reads '.join(cycle)}")
        return marts


def _mart(name: str, file: str, text: str, model: Model, names: Collection[str], problems: Problems) -> Mart | None:
    from crisp_assets.programme.sql_text.queries import parse_query
    from crisp_assets.programme.sql_text.syntax import SqlProblem

    try:
        query = parse_query(text)
    except SqlProblem as problem:
        problems.add(Place(file, problem.line), str(problem))
        return None
    for fault in query.problems:
        problems.add(Place(file, fault.line), str(fault))
    span = {f"span.{entity}{suffix}": entity for entity in model.entities for suffix in ("", "_timeline")}
    entities, marts = set(), set()
    for relation, line in query.relations:
        schema, _, last = relation.rpartition(".")
        if relation in span:
            entities.add(span[relation])
        elif schema in ("", "publish") and last in names:
            marts.add(last)
        elif relation != "span.as_of" and not problems.excused(AN_ENTITY, last.removesuffix("_timeline")):
            meant = {view.removeprefix("span."): view for view in [*span, "span.as_of", *names] if view != name}
            hint = f". Did you mean '{meant[match]}'?" if (match := nearest(last, meant)) else ""
            problems.add(Place(file, line), f"a mart reads only Span and other marts, not {quoted(relation)}{hint}")
    declared = tuple((word.lower(), said.strip()) for word, said in _DECLARATION.findall(text))
    description = _description(_DECLARATION.sub("", text))
    return Mart(name, query.sql, description, frozenset(entities), frozenset(marts), _axes(query.tree), declared)


def _axes(tree: exp.Expr) -> frozenset[str]:
    """Those that it names, or all three where it takes the view whole."""
    from sqlglot import exp

    axes = set[str]()
    for table in tree.find_all(exp.Table):
        if (table.db.lower(), table.name.lower()) == ("span", "as_of"):
            select = table.parent_select or tree
            named = {part.name.lower() for part in select.find_all(exp.Identifier)}
            whole = select.is_star or select.find(exp.Columns) or table.alias_column_names or not named & {*AXES}
            axes |= {axis for axis in AXES if whole or axis in named}
    return frozenset(axes)


def _description(text: str) -> str:
    top = re.match(r"\s*(?:/\*(.*?)\*/|((?:[ \t]*--[^\n]*\n)+))", text, re.S)
    lines = (top[1] or top[2] or "").splitlines() if top else []
    return "\n".join(line.strip().lstrip("-*").strip() for line in lines).strip()
