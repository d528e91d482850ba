"""Finds the columns of a scalar expression, and quotes them in the user's own text."""

import re
from collections.abc import Iterator

from sqlglot import exp
from sqlglot.tokenizer_core import Token, TokenType

from crisp_assets.programme.names import column_name, snake_case
from crisp_assets.programme.sql_text.syntax import SqlProblem, calls, function_name, tokens_of, tree_of, unrepeatable

AGGREGATES = frozenset({
    "any_value", "approx_count_distinct", "approx_quantile", "approx_top_k", "arbitrary", "arg_max", "arg_max_null",
    "arg_max_nulls_last", "arg_min", "arg_min_null", "arg_min_nulls_last", "argmax", "argmin", "array_agg", "avg",
    "bit_and", "bit_or", "bit_xor", "bitstring_agg", "bool_and", "bool_or", "combine_aggr", "corr", "count",
    "count_if", "count_star", "countif", "covar_pop", "covar_samp", "decimal_average", "entropy", "favg", "first",
    "fsum", "geomean", "geometric_mean", "group_concat", "histogram", "histogram_exact", "json_group_array",
    "json_group_object", "json_group_structure", "kahan_sum", "kurtosis", "kurtosis_pop", "last", "list", "listagg",
    "lttb", "mad", "max", "max_by", "mean", "median", "min", "min_by", "mode", "product", "quantile", "quantile_cont",
    "quantile_disc", "regr_avgx", "regr_avgy", "regr_count", "regr_intercept", "regr_r2", "regr_slope", "regr_sxx",
    "regr_sxy", "regr_syy", "reservoir_quantile", "sem", "skewness", "stddev", "stddev_pop", "stddev_samp",
    "string_agg", "sum", "sum_no_overflow", "sumkahan", "var_pop", "var_samp", "variance", "variant_group_object",
    "wavg", "weighted_avg",
})  # fmt: skip
_NOT_SCALAR = frozenset({"unnest", "unlist", "generate_subscripts", "regexp_split_to_table", "columns"})
_TAKES_DATE_PART = re.compile(r"date_?(part|diff|sub|trunc)")
_DATE_PART = re.compile(
    r"(millennium|century|decade|(iso)?year|quarter|month|week|day|hour|minute|(milli|micro)?second)s?"
    r"|epoch|(iso)?dow|doy|dayof(week|month|year)|weekday|weekofyear|yearweek",
    re.I,
)
# A value comes after each of these, so a reserved word there is a column, unless SQL gives it a part to play.
_BEFORE_VALUE = frozenset({
    "(", "[", ",", ":", ":=", "=>", "->", "+", "-", "*", "**", "/", "//", "%", "^", "||", "=", "==", "<>", "!=", "<",
    "<=", ">", ">=", "and", "or", "not", "case", "when", "then", "else", "between", "like", "ilike", "from", "for",
    "if", "in", "zone", "similar to",
})  # fmt: skip
_SYNTAX = frozenset({
    "not", "case", "when", "null", "true", "false", "interval", "lambda", "array", "distinct", "select", "in", "like",
    "ilike", "glob", "between", "unknown",
})  # fmt: skip
_AFTER_VALUE = frozenset({")", "]", ",", "*", "/", "||", "=", "<>", "!=", "<", "<=", ">", ">=", "::", "is"})


def quote_columns(text: str) -> tuple[str, frozenset[str]]:
    """The text with each column in snake case and quoted, and those columns."""
    sql = f"({text}\n)"  # in brackets, no word is taken for the start of a statement
    tokens = tokens_of(sql)
    if any(token.token_type is TokenType.SEMICOLON for token in tokens):
        raise SqlProblem("give one expression, with no semicolon")
    _mark_reserved_columns(tokens, sql)
    try:
        tree = tree_of(tokens, f" {text}")
        if not isinstance(tree, exp.Paren | exp.Query) or isinstance(tree.this, exp.Alias | exp.Aliases):
            raise SqlProblem("this is not one expression")
    except SqlProblem as problem:
        raise SqlProblem(f"{problem}{_header_hint(text)}") from None
    _refuse_what_is_not_scalar(tokens, tree)
    if re.fullmatch(r"[A-Z][a-z]+ \([A-Z]{3}\)", text) and isinstance(tree.this, exp.Anonymous):
        raise SqlProblem(f"'{text}' would call a function{_header_hint(text)}")

    pieces, columns, done = [], set(), 1
    for name in sorted(_column_names(tree), key=lambda name: name.meta["start"]):
        pieces.append(sql[done : name.meta["start"]])
        if _is_date_part(name):
            pieces.append(f"'{name.name}'")
        else:
            columns.add(column := column_name(name.name))
            pieces.append(f'"{column}"')
        done = name.meta["end"] + 1
    return "".join(pieces) + sql[done:-2], frozenset(columns)


def _header_hint(text: str) -> str:
    could_be = len(text) < 60 and text[0].isupper() and not re.search(r"['\"=<>|_\n]", text)
    return f". If it is a header, write it as {snake_case(text)}" if could_be else ""


def _mark_reserved_columns(tokens: list[Token], sql: str) -> None:
    words = [sql[token.start : token.end + 1].lower() for token in tokens]
    for i in range(1, len(tokens) - 1):
        word, following = words[i], words[i + 1]
        after_column = tokens[i - 1].token_type is TokenType.IDENTIFIER
        if not word.isidentifier() or words[i - 1] not in _BEFORE_VALUE or after_column:
            continue
        if word in _SYNTAX and not (word in ("case", "interval", "unknown") and following in _AFTER_VALUE):
            continue
        if (word == "unknown" and words[i - 1] == "not") or (words[i - 2] in ("extract", "trim") and _is_keyword(word)):
            continue
        if following not in ("(", "{", "with", "without") and tokens[i + 1].token_type is not TokenType.STRING:
            tokens[i].token_type = TokenType.IDENTIFIER


def _is_keyword(word: str) -> bool:
    return word in ("both", "leading", "trailing") or bool(_DATE_PART.fullmatch(word))


def _refuse_what_is_not_scalar(tokens: list[Token], tree: exp.Expr) -> None:
    one_row = "an expression sees one row and gives one value, so it cannot hold"
    if tree.find(exp.Query, exp.Table):
        raise SqlProblem(f"{one_row} a query")
    if tree.find(exp.Window):
        raise SqlProblem(f"{one_row} a window")
    for token in calls(tokens):
        if token.text.lower() in AGGREGATES:
            raise SqlProblem(f"{one_row} the aggregate {token.text}()")
        if token.text.lower() in _NOT_SCALAR:
            raise SqlProblem(f"{one_row} {token.text}()")
    for call, _ in unrepeatable(tokens, tree):
        raise SqlProblem(f"{call} is not repeatable: the same rows must give the same answer on every run")
    if tree.find(exp.Star, exp.Placeholder, exp.Parameter, exp.PositionalColumn):
        raise SqlProblem("name each column: *, ?, $ and # have no meaning here")


def _column_names(tree: exp.Expr) -> Iterator[exp.Identifier]:
    for name in tree.find_all(exp.Identifier):
        parent = name.parent
        # `name.upper()` is upper(name).
        if (
            not isinstance(parent, exp.Column | exp.Dot)
            or name.arg_key == "expression"
            or name.find_ancestor(exp.DataType)
        ):
            continue
        first = parent.parts[0] if isinstance(parent, exp.Column) else name
        if first.name.lower() in _parameters(name):
            continue
        if first is not name or (isinstance(parent, exp.Column) and parent.table):
            raise SqlProblem(f"write the column without '{first.name}.', or in double quotes if its header has a dot")
        if "start" not in name.meta:
            raise SqlProblem(f"put the column {name.name} in double quotes")
        yield name


def _parameters(node: exp.Expr) -> Iterator[str]:
    """The names that the lambdas and comprehensions around a node give."""
    while (parent := node.parent) is not None:
        if isinstance(parent, exp.Lambda):
            yield from (parameter.name.lower() for parameter in parent.expressions)
        elif isinstance(parent, exp.Comprehension) and node.arg_key != "iterator":
            yield from (name.name.lower() for key in ("expression", "position") if (name := parent.args.get(key)))
        node = parent


def _is_date_part(name: exp.Identifier) -> bool:
    """The `day` of `date_diff(day, a, b)`, which DuckDB wants as text."""
    call = name.parent and name.parent.parent
    return (
        isinstance(call, exp.Anonymous)
        and not isinstance(call.parent, exp.Dot)
        and call.expressions[0] is name.parent
        and bool(_TAKES_DATE_PART.fullmatch(function_name(call)) and _DATE_PART.fullmatch(name.name))
    )
