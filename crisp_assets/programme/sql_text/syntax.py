"""Tokens, trees and function calls. Every refusal is an `SqlProblem`."""

from collections.abc import Iterator
from itertools import pairwise

from sqlglot import exp
from sqlglot.dialects.duckdb import DuckDB
from sqlglot.errors import ParseError, TokenError
from sqlglot.tokenizer_core import Token, TokenType

# Their answers depend on the clock, chance, the session or the machine.
UNREPEATABLE = frozenset({
    "ago", "current_catalog", "current_connection_id", "current_database", "current_date", "current_localtime",
    "current_localtimestamp", "current_query", "current_query_id", "current_role", "current_schema",
    "current_schemas", "current_setting", "current_time", "current_timestamp", "current_transaction_id",
    "current_user", "currval", "gen_random_uuid", "get_current_time", "get_current_timestamp", "getdate", "getenv",
    "getvariable", "localtime", "localtimestamp", "nextval", "now", "pg_conf_load_time", "pg_postmaster_start_time",
    "pg_sleep", "rand", "random", "session_user", "setseed", "setval", "sleep_ms", "stats", "today",
    "transaction_timestamp", "txid_current", "user", "uuid", "uuidv4", "uuidv7", "vector_type", "version",
    "write_log",
})  # fmt: skip

_DIALECT = DuckDB()


class SqlProblem(ValueError):
    def __init__(self, message: str, line: int = 1) -> None:
        super().__init__(message)
        self.line = line


def tokens_of(sql: str) -> list[Token]:
    if "\0" in sql:
        raise SqlProblem("the SQL holds a NUL character")
    try:
        return _DIALECT.tokenize(sql)
    except TokenError:
        raise SqlProblem("the SQL has a quote or a comment that is never closed") from None


def calls(tokens: list[Token]) -> Iterator[Token]:
    """The words that are followed by a bracket."""
    for token, following in pairwise(tokens):
        if following.token_type is TokenType.L_PAREN and token.token_type is not TokenType.STRING:
            yield token


def tree_of(tokens: list[Token], sql: str) -> exp.Expr:
    parser = _DIALECT.parser()
    known = parser.FUNCTIONS.keys() - parser.FUNCTION_PARSERS.keys()
    # sqlglot reshapes the calls that it knows, and drops arguments on the way. Under another name they stay whole.
    plain = {
        token.start: Token(TokenType.VAR, f"_{token.text}", token.line, token.col, token.start, token.end)
        for token in calls(tokens)
        if token.token_type is TokenType.VAR and token.text.upper() in known
    }
    try:
        tree = parser.parse([plain.get(token.start, token) for token in tokens], sql)[0]
    except ParseError as error:
        first = error.errors[0] if error.errors else {}
        near = f"{first.get('start_context', '')[-25:]}{first.get('highlight', '')[:40]}"
        raise SqlProblem(f"the SQL cannot be read near '{' '.join(near.split())}'", first.get("line") or 1) from None
    except RecursionError:
        raise SqlProblem("the SQL is nested too deeply") from None
    except Exception:  # sqlglot's builders raise what they like on malformed arguments
        tree = None
    if tree is None:
        raise SqlProblem("the SQL cannot be read")
    for name in tree.find_all(exp.Identifier):
        if name.meta.get("start") in plain:
            name.set("this", name.name.removeprefix("_"))
    return tree


def function_name(call: exp.Expr) -> str:
    name = call.name.removeprefix("_") if isinstance(call, exp.Anonymous) else call.key
    return {"explode": "unnest", "generateseries": "generate_series"}.get(name.lower(), name.lower())


def line_of(node: exp.Expr) -> int:
    return next((int(part.meta["line"]) for part in node.walk() if "line" in part.meta), 1)


def unrepeatable(tokens: list[Token], tree: exp.Expr) -> Iterator[tuple[str, int]]:
    """Each call whose answer could differ from one run to the next, with its line."""
    # A CTE or an alias with a list of columns looks like a call.
    aliases = {alias.this.meta.get("start") for alias in tree.find_all(exp.TableAlias) if alias.this}
    for token in calls(tokens):
        if token.text.lower() in UNREPEATABLE and token.start not in aliases:
            yield f"{token.text}()", token.line
    for call in tree.find_all(exp.Anonymous):
        if function_name(call) == "age" and len(call.expressions) + isinstance(call.parent, exp.Dot) < 2:
            yield "age() with one argument", line_of(call)
