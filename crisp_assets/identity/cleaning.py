"""Each kind of value in one spelling. A placeholder becomes null."""

from collections.abc import Iterable, Mapping

from crisp_assets.identity import words
from crisp_assets.warehouse.sql import Sql

_DATE_FORMATS = ("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
_SHORT_FORMATS = ("%d %m %y", "%m %d %y", "%d %b %y", "%d %B %y")
_GENERATION = rf"(?i)\pL[, ]+({'|'.join(words.GENERATIONS)})\.?\s*(,|$)"
_APOSTROPHE = "['`\N{RIGHT SINGLE QUOTATION MARK}]"
_CENTURY_ENDS = 2030  # fixed, so that a value reads the same on any day. A date a century out is still close
_NO_DATES = ("00010101", "17530101", "18991230", "18991231", "19000101", "99991231")


def swap(text: Sql, pattern: str, replacement: str = "") -> Sql:
    return t"regexp_replace({text}, {pattern}, {replacement}, 'g')"


def either(options: Iterable[str]) -> str:
    return f"(?:{'|'.join(options)})"


def using(value: Sql, name: Sql, result: Sql) -> Sql:
    """`result`, in which `name` stands for a value that is worked out once."""
    return t"list_transform([{value}], lambda {name}: {result})[1]"


def respelt(word: Sql, spellings: Mapping[str, str]) -> Sql:
    return t"coalesce([{list(spellings.values())}][list_position([{list(spellings)}], {word})], {word})"


def compact(text: Sql) -> Sql:
    return t"replace({text}, ' ', '')"


def sound(word: Sql) -> Sql:
    """The same for spellings that differ as transliterations do: Philips and Filips, Meyer and Maier."""
    text = t"translate(replace({word}, 'PH', 'F'), 'CYZW', 'KISV')"
    for spelling, standard in (("AI", "EI"), ("AE", "A"), ("OE", "O"), ("UE", "U"), ("TH", "T"), ("DT", "T")):
        text = t"replace({text}, {spelling}, {standard})"
    for letter in "FKLMNPRST":
        text = t"replace({text}, {letter * 2}, {letter})"
    return text


def plain(value: Sql) -> Sql:
    """Words in upper case with one space between, and no accents or punctuation."""
    text = t"upper(strip_accents(CAST({value} AS VARCHAR)))"
    for letter, spelling in words.LETTERS.items():
        text = t"replace({text}, {letter}, {spelling})"
    spaced = t"trim({swap(swap(text, rf'{_APOSTROPHE}S\b', 'S'), r'[^\pL\pN]+', ' ')})"
    return unless(spaced, either([*(" ?".join(word) for word in words.PLACEHOLDERS), "", "X{3,}"]))


def unless(text: Sql, pattern: str) -> Sql:
    return t"nullif(regexp_replace({text}, {f'^(?:{pattern})$'}, ''), '')"


def code(value: Sql) -> Sql:
    """Without leading zeros, which a spreadsheet may have dropped from one source's values."""
    whole = swap(t"CAST({value} AS VARCHAR)", r"^(\d+)\.0+$", r"\1")
    repeated = [f"{digit}{{{4 if digit in '19' else 7},}}" for digit in "123456789"]
    return unless(t"ltrim({compact(plain(whole))}, '0')", either([*repeated, "X+", *words.NO_CODES]))


def name(value: Sql) -> Sql:
    return swap(plain(swap(_no_suffix(value), _APOSTROPHE)), f"^({either(words.TITLES)} )+")


def generation(value: Sql) -> Sql:
    """The `Jr` or `Sr` after a name."""
    found = t"nullif(upper(regexp_extract({value}, {_GENERATION}, 1)), '')"
    return using(found, t"suffix", respelt(t"suffix", words.GENERATIONS))


def titled_sex(value: Sql) -> Sql:
    """What a `Mr` or a `Mrs` before a name says. `Mr and Mrs` says neither."""
    title = rf"(?i)(?:^|,)\s*({'|'.join(words.SEXES)})[. ]"
    found = t"nullif(upper(regexp_extract({value}, {title}, 1)), '')"
    couple = t"regexp_matches({value}, '(?i)&| and ')"
    return t"CASE WHEN NOT {couple} THEN {using(found, t'title', respelt(t'title', words.SEXES))} END"


def _no_suffix(value: Sql) -> Sql:
    """Junior and Senior in full are also names, so they stay."""
    short = either(["ESQ", *(word for word in words.GENERATIONS if len(word) <= 3)])
    return swap(value, rf"(?i)[, ]+{short}\.?\s*(,|$)", r"\1")


def given_part(value: Sql) -> Sql:
    return t"nullif({swap(_in_order(value), r' ?\S+$')}, '')"


def family_part(value: Sql) -> Sql:
    return swap(_in_order(value), "^.* ")


def _in_order(value: Sql) -> Sql:
    """`Smith, John` as `JOHN SMITH`."""
    return name(swap(_no_suffix(value), "^([^,]+),(.+)$", r"\2 \1"))


def date(value: Sql) -> Sql:
    """YYYYMMDD, also from a spreadsheet's day number. What is no date keeps its characters: it may be mistyped."""
    day = swap(t"CAST({value} AS VARCHAR)", r"[T ]\d\d?:\d\d.*$")
    text = plain(swap(day, r"(?i)(\d)(st|nd|rd|th)\b", r"\1"))
    short = t"try_strptime(day, [{_SHORT_FORMATS}])"
    parsed = t"""CASE
        WHEN regexp_matches(day, {r"^\d{5}$"}) THEN DATE '1899-12-30' + CAST(day AS INTEGER)
        WHEN regexp_matches(day, {r"^\d{8}$"}) THEN coalesce(
            CASE WHEN day[:2] IN ('18', '19', '20') THEN try_strptime(day, '%Y%m%d') END,
            CASE WHEN day[5:6] IN ('19', '20') THEN try_strptime(day, ['%d%m%Y', '%m%d%Y']) END)
        WHEN regexp_matches(day, {r"\d{4}"}) THEN try_strptime(day, [{_DATE_FORMATS}])
        WHEN year({short}) >= {_CENTURY_ENDS} THEN {short} - INTERVAL 100 YEAR ELSE {short} END"""
    read = using(text, t"day", t"coalesce(strftime({parsed}, '%Y%m%d'), {compact(t'day')})")
    return unless(read, either([*_NO_DATES, "0+", "9+"]))


def address(value: Sql) -> Sql:
    parts = t"list_transform(string_split({plain(value)}, ' '), lambda word: {respelt(t'word', words.STREET_WORDS)})"
    return t"array_to_string({parts}, ' ')"


def phone(value: Sql) -> Sql:
    """The last nine digits, which are the same with a country code as with a trunk prefix."""
    digits = swap(swap(t"CAST({value} AS VARCHAR)", r"(?i)(x|ext)\.? ?\d+\s*$"), r"\D")
    return unless(t"right({digits}, 9)", r"\d{0,5}|0+|1+|9+|123456789")


def email(value: Sql) -> Sql:
    text = swap(t"lower(CAST({value} AS VARCHAR))", r"\s|^mailto:")
    return unless(text, r"(no|none|na|n/a|null|unknown|no.?e?mail|no.?reply|test)(@.*)?|[^@]{0,4}")
