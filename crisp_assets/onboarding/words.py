"""What a column's name suggests about it."""

_SYNONYMS = {
    "id": "no nr num number ref reference key",
    "amount": "amt",
    "date": "dt",
    "birth date": "dob",
    "party": "customer client",
    "movement": "txn transaction trans",
    "policy": "pol",
    "registration": "reg",
    "kind": "type",
    "currency": "ccy",
    "postcode": "zip",
    "family name": "surname",
    "given name": "forename",
    "start": "inception effective from begin",
    "end": "expiry expiration expires to until through",
}
_MEANING = {word: meaning for meaning, listed in _SYNONYMS.items() for word in listed.split()}
_MONEY = {"amount", "premium", "paid", "incurred", "reserve", "limit", "deductible", "excess", "commission", "fee"}
_MONEY |= {"tax", "price", "cost", "gross", "net", "sum", "balance", "value", "loss", "recovery", "salary"}


def words(name: str) -> list[str]:
    """The name's words, each under one spelling: `policy_no` and `pol_ref` are both `policy`, `id`."""
    return " ".join(_MEANING.get(word, word) for word in name.split("_")).split()


def is_identifier(name: str) -> bool:
    return words(name)[-1] in ("id", "postcode", "phone", "account", "iban") or name.endswith("code")


def is_money(name: str) -> bool:
    """`paid_to_date` is money, and `paid_date` and `paid_on` are not."""
    is_dated = words(name)[-1] in ("date", "at", "on", "time", "timestamp") or words(name)[0] == "date"
    return name.endswith("to_date") or not (_MONEY.isdisjoint(words(name)) or is_identifier(name) or is_dated)


def is_only_time(name: str) -> bool:
    """Return whether `name` can hardly be that of an amount, as `total_due` and `excess_from` can."""
    named = words(name)
    is_dated = named[-1] in ("date", "at", "on", "time", "timestamp", "ts") or "date" in named[:1]
    return not is_money(name) and (is_dated or named in (["start"], ["end"]) or name.startswith("ts_"))


def is_time(name: str) -> bool:
    return not {"date", "time", "timestamp", "start", "end", "at", "on"}.isdisjoint(words(name))
