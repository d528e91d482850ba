"""Errors that a user can act on. The command line prints them without a traceback."""

from collections.abc import Iterator
from contextlib import contextmanager


class CrispError(Exception):
    """Something failed, and the message says what, where and what to do."""

    exit_status = 1


class UsageError(CrispError):
    """A command was used wrongly, or `rules_data` is invalid."""

    exit_status = 2


class UpgradeRequiredError(UsageError):
    def __init__(self, *_: object) -> None:
        super().__init__(
            "An earlier crisp wrote this warehouse, and this version may read its extracts otherwise. Run "
            "`crisp upgrade`, which shows what would change. Queries work meanwhile."
        )


class RefusedFile(CrispError):
    """A file cannot be read as its table, so none of it is loaded."""


class FailedQuery(CrispError):
    """A mart or a check in `rules_data` binds, but fails on the data."""


def format_install_advice(extra: str) -> str:
    """Gives the path form, since the name `crisp` on PyPI belongs to an unrelated package."""
    command = f"uv tool install --python 3.14 '.[{extra}]'"
    return f"In a clone of crisp's repository, run `{command}`, with any other extras that you use in the brackets"


@contextmanager
def users_sql() -> Iterator[None]:
    """A user's own SQL that does not parse or bind is wrong usage."""
    import duckdb

    try:
        yield
    except (duckdb.ParserException, duckdb.BinderException, duckdb.CatalogException) as error:
        raise UsageError(str(error).split("\n\nLINE")[0]) from None


@contextmanager
def users_query(what: str, advice: str = "Correct it, then run `crisp rules release`.") -> Iterator[None]:
    """The engine's own message would not say which of the user's queries failed."""
    import duckdb

    try:
        yield
    except (duckdb.DataError, duckdb.InvalidInputException) as error:
        raise FailedQuery(f"{what} fails on the data ({str(error).splitlines()[0]}). {advice}") from error
