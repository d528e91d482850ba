import pytest

from crisp_assets.identity import cleaning, organisations
from crisp_assets.warehouse.engine import Engine

CASES = {
    organisations.core: {
        "Example Broking Ltd.": "EXAMPLE BROKING",
        "The Example Broking Company, Limtied": "EXAMPLE BROKING",
        "N. V. Société Générale d'Œufs": "SOCIETE GENERALE D OEUFS",
        "Q R S  B. V., Utrecht, NL": "QRS",
        "Example Ltd Pension Scheme": "EXAMPLE PENSION SCHEME",
        "Weiß & Söhne GmbH & Co. KG": "WEISS SOHNE",
        "St. Mary's Mut Ins Co": "ST MARYS MUTUAL INSURANCE",
        "AB Dynamics plc": "AB DYNAMICS",
        "株式会社例": "株式会社例",
        "Smith &amp; Jones Industries Private Limited": "SMITH JONES INDUSTRY",
        "n/a": None,
        "Ltd": None,
    },
    organisations.legal_form: {
        "X Y Z Inc.": "ENGLISH",
        "N.V. Example": "DUTCH",
        "AB Dynamics": None,
        "X Ins Co": "COMPANY",
    },
    cleaning.date: {
        **dict.fromkeys(
            ["1980-04-23", "19800423", "23/04/1980", "4/23/1980", "23rd April 1980", "Apr 23, 1980", "23-APR-1980"],
            "19800423",
        ),
        "1980-04-23T00:00:00": "19800423",
        **dict.fromkeys(["23/04/80", "4/23/80", "23-Apr-80", "23041980", "29334"], "19800423"),
        "01/02/50": "19500201",
        "01/02/05": "20050201",
        "19801323": "19801323",
        "1900-01-01": None,
        "0000-00-00": None,
    },
    cleaning.name: {"Dr. Zoë": "ZOE", "O'Brien": "OBRIEN", "Unknown": None},
    cleaning.given_part: {"Smith, Mr John A": "JOHN A", "John Smith, Jr.": "JOHN", "Smith": None},
    cleaning.generation: {"Smith Jnr": "JR", "Smith, Sr., John": "SR", "Senior": None, "Sri": None},
    cleaning.family_part: {"Smith, John": "SMITH", "Ann O'Brien": "OBRIEN"},
    cleaning.address: {"Flat 2, 10 High Street": "APT 2 10 HIGH ST"},
    cleaning.phone: {"+44 (0)20 7946 0001": "079460001", "020 7946 0001 ext 4": "079460001", "0000000000": None},
    cleaning.email: {" Ann@Example.COM": "ann@example.com", "noemail@example.com": None},
    cleaning.code: {"00123456": "123456", "sc 12-3": "SC123", "000": None, "123.0": "123", "2222222": None},
}


@pytest.mark.parametrize("clean", CASES, ids=lambda clean: clean.__name__)
def test_a_value_has_one_spelling_however_it_is_typed(clean):
    texts = t"SELECT unnest([{list(CASES[clean])}]) AS text"
    assert dict(Engine().rows(t"SELECT text, {clean(t'text')} FROM ({texts})")) == CASES[clean]
