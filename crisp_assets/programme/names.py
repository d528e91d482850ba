"""How headers are matched, and which names are allowed."""

import re
import unicodedata

from crisp_assets.programme.problems import quoted

# What an adaptor can read beside the file's own columns.
PROVIDED = frozenset({"_row_key", "_file", "_extract_time"})
MAX_NAME = 100
_CURRENCY_SUFFIXES = {"£": "gbp", "€": "eur", "$": "usd", "¥": "jpy", "₹": "inr"}

PLAIN_NAME = re.compile(r"[a-z][a-z0-9]*(_[a-z0-9]+)*")


def snake_case(header: str) -> str:
    """`Policy No`, `POLICY_NO` and `PolicyNo` are all `policy_no`. The result never starts with an underscore."""
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", header)
    return re.sub(r"[\W_]+", "_", words).strip("_").lower()


def name_header(header: str) -> str:
    """Return `header` in snake case, with a suffix for each sign in it: `Rate %` is `rate_pct`, `Fee (£)` `fee_gbp`."""
    header = unicodedata.normalize("NFC", header)
    words = [snake_case(header), *(_name_currency(sign) for sign in header if unicodedata.category(sign) == "Sc")]
    if "%" in header and not re.search(r"(^|_)(pct|perc|per_?cent|percentage)(_|$)", words[0]):
        words.append("pct")
    return "_".join(dict.fromkeys(word for word in words if word == words[0] or word not in words[0].split("_"))).strip(
        "_"
    )


def remove_currency_signs(header: str) -> str:
    return "".join(" " if unicodedata.category(character) == "Sc" else character for character in header)


def _name_currency(sign: str) -> str:
    return _CURRENCY_SUFFIXES.get(sign) or snake_case(unicodedata.name(sign).removesuffix(" SIGN"))


def plain_name(name: str) -> str:
    """The name of an entity, column, table, pass or mart."""
    if PLAIN_NAME.fullmatch(name):
        return _short(name)
    example = f", such as {snake_case(name)}" if PLAIN_NAME.fullmatch(snake_case(name)) else ""
    raise ValueError(f"{quoted(name)} must be in lower snake case and start with a letter{example}")


def rule_name(name: str) -> str:
    if re.fullmatch(r"[A-Za-z0-9_]+", name):
        return _short(name)
    raise ValueError(f"{quoted(name)} may hold only letters, digits and _")


def source_name(name: str) -> str:
    """The name of a feed or a source system."""
    if re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_-]*", name):
        return _short(name)
    raise ValueError(f"{quoted(name)} may hold only letters, digits, _ and (after the first) -")


def column_name(header: str) -> str:
    """A source column, however its header was typed."""
    if header in PROVIDED:
        return header
    if name := name_header(header):
        return name
    raise ValueError(f"{quoted(header)} is not a column name: it has no letter or digit")


def _short(name: str) -> str:
    if len(name) > MAX_NAME:
        raise ValueError(f"{quoted(name)} is longer than {MAX_NAME} characters")
    return name
