"""Mistakes in a table's settings that the loader accepts, since earlier releases must still load."""

import re
from collections.abc import Iterator

from crisp_assets.programme.problems import Problem, quoted
from crisp_assets.programme.programme import Programme
from crisp_assets.warehouse.engine import Engine

_OPERATOR = re.compile(r"(?i)\|\||::|->|'.*'|\w ?[+*] ?\w|^case\s+when\b")
# `Policy (UMR)` and `Month (1-12)` are headers: the first names no function, and the second passes it no column.
_CALL = re.compile(r"(?i)^(\w+) ?\( ?[a-z_\"]")
_SYNTAX = ("cast", "try_cast", "coalesce", "if", "ifnull")  # called like functions, but not listed as such


def check_column_settings(programme: Programme, engine: Engine) -> Iterator[Problem]:
    """Yield a problem for each expression that stands where a column's name is expected."""
    for table in programme.tables():
        tables = programme.feed_yaml[table.feed].get("tables")
        node = tables and tables.get(table.name)
        for setting in ("key", "scope", "system_time", "sequence"):
            if node and (child := node.get(setting)):
                written = child.plain()
                texts = written if isinstance(written, list) else [written]
                if text := next((text for text in texts if _is_expression(text, engine)), None):
                    advice = "Give the file's own columns in snake case, as in `key: [branch, policy_no]`"
                    yield Problem(child.place, f"{setting}: {quoted(text)} is an expression. {advice}")


def _is_expression(text: str, engine: Engine) -> bool:
    if call := _CALL.match(text):
        name = call[1].lower()
        if name in _SYNTAX or engine.count(t"duckdb_functions() WHERE function_name = {name}"):
            return True
    return bool(_OPERATOR.search(text))
