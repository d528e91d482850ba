"""Generated parties, as queries with `id`, `label` and the compared columns. One in five is a second record."""

PERSON = {"given": "given_name", "family": "family_name", "born": "date", "street": "address", "postcode": "postcode"}
FIRM = {"name": "organisation_name", "street": "address", "postcode": "postcode"}

_SYLLABLES = [consonant + vowel for consonant in "bdfghjklmnprstv" for vowel in ("a", "el", "in", "o", "ur")]
_TRADES = ["Plumbing", "Haulage", "Foods", "Motors", "Brokers", "Printing", "Farms", "Builders", "Software", "Hotels"]


def _number(of, salt, below):
    return f"(md5_number({of} || ':{salt}') % {below})::BIGINT"


def _word(of, salt, distinct):
    """A few words are common and most are rare, as names are."""
    rank = f"floor(pow({_number(of, salt, 10**6)} / 1e6, 2.5) * {distinct})::BIGINT"
    parts = (f"{_SYLLABLES}[1 + {_number('rank', f'{salt}{n}', len(_SYLLABLES))}]" for n in range(3))
    return f"list_transform([{rank}], lambda rank: {' || '.join(parts)})[1]"


def _slip(column, fault):
    return f"CASE WHEN fault = {fault} THEN {column}[:3] || {column}[5:] ELSE {column} END AS {column}"


def _subjects(count, day):
    """A record has at most one fault, and on another day another."""
    return f"""(
        SELECT id, CASE WHEN id % 5 = 0 AND id > 0
            THEN {_number("id", "twin", "greatest(id // 5, 1)")} * 5 + 1 + id // 5 % 4
            ELSE id END AS label,
            CASE WHEN id % 5 = 0 THEN ({_number("id", "fault", 6)} + {day}) % 6 END AS fault
        FROM range({count}) AS ids(id)
    )"""


def _home(of):
    return f"""(1 + {_number(of, "house", 120)}) || ' ' || {_word(of, "street", 30_000)} || ' Road' AS street,
        'P' || (100000 + {_number(of, "postcode", 200_000)}) AS postcode"""


def people(count, day=1):
    """Half of the people share a family name and a home with another."""
    return f"""
        SELECT id, label, {_slip("given", 1)}, {_slip("family", 2)},
            CASE WHEN fault IS DISTINCT FROM 3 THEN born END AS born,
            CASE WHEN fault = 4 THEN replace(street, 'Road', 'Rd') ELSE street END AS street, postcode
        FROM (
            SELECT *, {_word("label", "given", 3_000)} AS given, {_word("household", "family", 60_000)} AS family,
                (DATE '1935-01-01' + {_number("label", "born", 25_000)}::INT)::VARCHAR AS born, {_home("home")}
            FROM (
                SELECT *, CASE WHEN label % 5 = 2 THEN label - 1 ELSE label END AS household,
                    CASE WHEN fault = 5 THEN -id ELSE household END AS home
                FROM {_subjects(count, day)}
            )
        )
    """


def firms(count, day=1):
    return f"""
        SELECT id, label,
            concat_ws(' ', first, second, trade, CASE WHEN fault = 3 THEN 'Limited' ELSE 'Ltd' END) AS name,
            street, postcode
        FROM (
            SELECT * REPLACE ({_slip("first", 1)}, {_slip("second", 2)}) FROM (
                SELECT *, {_word("label", "first", 100_000)} AS first, {_word("label", "second", 100_000)} AS second,
                    {_TRADES}[1 + {_number("label", "trade", len(_TRADES))}] AS trade, {_home("home")}
                FROM (SELECT *, CASE WHEN fault = 5 THEN -id ELSE label END AS home FROM {_subjects(count, day)})
            )
        )
    """
