"""The queries of marts and of `sql` checks."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import NamedTuple

from sqlglot import exp
from sqlglot.tokenizer_core import Token, TokenType

from crisp_assets.programme.expressions import CLOCK_WORDS
from crisp_assets.programme.sql_text.syntax import SqlProblem, function_name, line_of, tokens_of, tree_of, unrepeatable

_GENERATORS = ("range", "generate_series", "unnest")
_OPENINGS = ("select", "with", "from", "values", "pivot", "unpivot", "(")
_SESSION_WORDS = CLOCK_WORDS | {"current_user", "current_role", "current_catalog", "current_schema", "session_user"}


class Relation(NamedTuple):
    name: str  # in lower case, with its schema if it has one
    line: int


@dataclass(frozen=True)
class Query:
    sql: str  # with no closing semicolon or comment
    tree: exp.Expr
    relations: list[Relation]  # what it reads, its own CTEs aside
    problems: list[SqlProblem]


def parse_query(sql: str) -> Query:
    """Raises SqlProblem unless the text is one query."""
    tokens = tokens_of(sql)
    while tokens and tokens[-1].token_type is TokenType.SEMICOLON:
        tokens.pop()
    if not tokens:
        raise SqlProblem("there is no query. Write one SELECT")
    for token in tokens:
        if token.token_type is TokenType.SEMICOLON:
            raise SqlProblem("there is more than one statement. Write one SELECT", token.line)
    only_select = SqlProblem("write one SELECT, which changes nothing", tokens[0].line)
    if tokens[0].text.lower() not in _OPENINGS:
        raise only_select
    tree = tree_of(_wrap_pivot(tokens), sql)
    if not isinstance(tree, exp.Query | exp.Values | exp.Pivot) or tree.find(exp.DML, exp.Into, exp.Command):
        raise only_select
    for part in tree.find_all(exp.SetOperation, exp.CTE):
        sides = (part.this, part.expression or part.this)
        if not all(isinstance(side, exp.Query | exp.Values | exp.Pivot | exp.Table) for side in sides):
            raise SqlProblem("a SELECT is missing or misspelt", line_of(part))
    problems = [*_unrepeatable(tokens, tree), *_foreign_calls(tree)]
    return Query(sql[: tokens[-1].end + 1], tree, list(_relations(tree)), problems)


def _wrap_pivot(tokens: list[Token]) -> list[Token]:
    """Return `tokens` with a top-level `PIVOT …` as `FROM (PIVOT …)`, which sqlglot lets ORDER BY and LIMIT follow."""
    depths = accumulate((t.token_type is TokenType.L_PAREN) - (t.token_type is TokenType.R_PAREN) for t in tokens)
    top_level = [(index, tokens[index].token_type) for index, depth in enumerate(depths) if depth == 0]
    pivots = (TokenType.PIVOT, TokenType.UNPIVOT)
    start = next((index for index, kind in top_level if kind in (TokenType.SELECT, TokenType.FROM, *pivots)), 0)
    if tokens[start].token_type not in pivots:
        return tokens
    end = next((index for index, kind in top_level if kind in (TokenType.ORDER_BY, TokenType.LIMIT)), len(tokens))
    first = tokens[start]
    keyword, opening, closing = (
        Token(kind, text, first.line, first.col, first.start, first.end)
        for kind, text in ((TokenType.FROM, "FROM"), (TokenType.L_PAREN, "("), (TokenType.R_PAREN, ")"))
    )
    return [*tokens[:start], keyword, opening, *tokens[start:end], closing, *tokens[end:]]


def _relations(tree: exp.Expr) -> Iterator[Relation]:
    for table in tree.find_all(exp.Table):
        if not isinstance(table.this, exp.Func):
            name = ".".join(part.name for part in table.parts).lower()
            if name not in _ctes(table):
                yield Relation(name, line_of(table))


def _ctes(node: exp.Expr) -> Iterator[str]:
    """The CTEs that a node can see."""
    while (parent := node.parent) is not None:
        if isinstance(parent, exp.With):
            visible = parent.expressions[: (node.index or 0) + parent.recursive]
        else:
            clause = parent.args.get("with_")
            visible = clause.expressions if clause and clause is not node else []
        yield from (cte.alias.lower() for cte in visible)
        node = parent


def _foreign_calls(tree: exp.Expr) -> Iterator[SqlProblem]:
    for source in tree.find_all(exp.Table, exp.Lateral):
        call = source.this.expression if isinstance(source.this, exp.Dot) else source.this
        if not isinstance(call, exp.Func):
            continue
        name = ".".join(filter(None, [source.text("db"), function_name(call)]))
        if name.endswith("_at"):
            yield SqlProblem(f"{name}() fixes its own times. Read {name.removesuffix('_at')}", line_of(source))
        elif name not in _GENERATORS:
            allowed = ", ".join(_GENERATORS)
            yield SqlProblem(f"{name}() reads from outside. The table functions allowed are {allowed}", line_of(source))
    if parameter := tree.find(exp.Placeholder, exp.Parameter):
        yield SqlProblem("the query cannot take parameters", line_of(parameter.parent or parameter))


def _unrepeatable(tokens: list[Token], tree: exp.Expr) -> Iterator[SqlProblem]:
    found = list(unrepeatable(tokens, tree))
    called = {before.start for before, token in pairwise(tokens) if token.token_type is TokenType.L_PAREN}
    for before, token in pairwise(tokens):
        bare = token.token_type not in (TokenType.STRING, TokenType.IDENTIFIER) and token.start not in called
        named = before.token_type in (TokenType.DOT, TokenType.ALIAS)
        if bare and not named and token.text.lower() in _SESSION_WORDS:
            found.append((token.text, token.line))
    found += [("a sample", line_of(sample)) for sample in tree.find_all(exp.TableSample)]
    for what, line in found:
        yield SqlProblem(f"{what} is not repeatable: the same rows must give the same answer on every run", line)
