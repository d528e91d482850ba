"""The currency signs that an amount may have, and the currencies that each can mean."""

import re
from collections.abc import Iterable

_CODES = (
    "USD EUR GBP CHF JPY CNY INR AUD CAD NZD HKD SGD SEK NOK DKK PLN CZK ZAR BRL MXN AED KRW ILS TRY RUB NGN PHP THB"
)
_SYMBOLS = """
    US$=USD AU$=AUD A$=AUD CA$=CAD C$=CAD NZ$=NZD HK$=HKD MX$=MXN R$=BRL S$=SGD $=USD,AUD,CAD,NZD,HKD,SGD,MXN £=GBP
    €=EUR ¥=JPY,CNY ₹=INR ₩=KRW ₪=ILS ₺=TRY ₽=RUB ₦=NGN ₱=PHP ฿=THB kr=SEK,NOK,DKK zł=PLN Kč=CZK ¤=XXX
"""
_SIGNS = dict(entry.split("=") for entry in _SYMBOLS.split()) | {code: code for code in _CODES.split()}
SIGN_PATTERN = "|".join(map(re.escape, _SIGNS))


def has_unlike_currencies(signs: Iterable[str]) -> bool:
    """Return whether no one currency fits all of `signs`. `$` beside `USD` is one currency."""
    currencies = [set(_SIGNS[sign].split(",")) for sign in signs]
    return bool(currencies) and not set.intersection(*currencies)
