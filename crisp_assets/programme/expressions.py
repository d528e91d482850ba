"""SQL expressions that users write over a table's columns."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

from crisp_assets.programme.names import PROVIDED, column_name

__all__ = ["CLOCK_WORDS", "PROVIDED", "SPLIT_COLUMNS", "Expression"]

SPLIT_COLUMNS = frozenset({"split_from", "split_to", "split_index", "split_value"})
# SQL reads the clock with these, and a file may have a column of the same name.
CLOCK_WORDS = frozenset({"current_date", "current_time", "current_timestamp", "localtime", "localtimestamp"})

_LITERAL = re.compile(r"'(?:[^']|'')*+'|[+-]?(?:\d+(?:_\d+)*\.?\d*|\.\d+)(?:e[+-]?\d+)?|true|false|null", re.I | re.A)
_NAME = re.compile(r'\w+|"[^"]+"')
_WORDS = re.compile(r"[^\W_]+(?: +[^\W_]+)+\.?|[^\W_]+\.")
_OPERATOR_WORD = re.compile(
    r"^(not|select|distinct|interval) "
    r"| (and|or|is|in|not|as|like|ilike|glob|similar|between|when|then|collate|isnull|notnull|time zone)\b",
    re.I,
)


@dataclass(frozen=True)
class Expression:
    text: str  # as written
    sql: str  # the same, with each column in snake case and quoted
    columns: frozenset[str]
    column: str | None  # the column, if the expression is nothing else

    @classmethod
    @lru_cache(maxsize=4096)
    def parse(cls, text: str) -> Self:
        """Raises ValueError unless the text is one repeatable scalar expression."""
        body = text.strip()
        if not body:
            raise ValueError("the expression is empty. Give a column, SQL or null")
        if _LITERAL.fullmatch(body):
            return cls(text, body, frozenset(), None)
        if _NAME.fullmatch(body) or (_WORDS.fullmatch(body) and not _OPERATOR_WORD.search(body)):
            name = column_name(body.strip('"'))
            return cls(text, f'"{name}"', frozenset({name}), name)

        from crisp_assets.programme.sql_text.scalars import quote_columns

        sql, columns = quote_columns(body)
        return cls(text, sql, columns, None)
