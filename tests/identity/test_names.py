"""A handful of parties, so the built-in weights decide."""

from string import ascii_uppercase


def test_one_company_is_found_through_legal_forms_abbreviations_accents_order_and_slips(companies):
    linked = companies.load(
        a1="Thornbury Haulage Ltd", a2="THORNBURY HAULAGE LIMITED", a3="Haulage, Thornbury", a4="Thornbury Hualage Ltd",
        b1="Celadon Mut Ins Co", b2="The Celadon Mutual Insurance Company",
        c1="Café Zürich B.V.", c2="Cafe Zurich BV, Utrecht",
        d1="Micro Lattice Inc", d2="MicroLattice, Inc.",
    )  # fmt: skip
    assert linked == ["a1 a2 a3 a4", "b1 b2", "c1 c2", "d1 d2"]


def test_companies_that_share_only_common_words_or_a_group_stay_apart(companies):
    names = [
        "Hanson Mutual Insurance", "Hansen Mutual Insurance", "Farmers Mutual Insurance", "Farmers Mutual Ins Co",
        "Orwin Insurance", "Orwin Reinsurance", "Orwin Direct Insurance", "Kestrel Fund II LP", "Kestrel Fund III LP",
        "Kestrel 2019 Ltd", "Kestrel 2018 Ltd", "Tamsin Ltd", "Tamsin Ltd Pension Scheme", "Tamsin GmbH",
        "Belmore Northeast Ltd", "Belmore Northwest Ltd", "Unknown", "UNKNOWN",
    ]  # fmt: skip
    assert companies.load(**{f"p{n:02}": name for n, name in enumerate(names)}) == []
    assert {"p02 p03", "p04 p06", "p11 p13"} <= set(companies.doubtful())


def test_an_address_settles_a_longer_name_but_does_not_join_sister_companies(companies):
    home = "|1 Tower Square"
    linked = companies.load(
        a="Orwin Fire Insurance" + home, b="Orwin Casualty Insurance" + home, c="Orwin Fire Insurance of Ohio" + home,
        d="Pemberly Foods|9 Mill Lane", e="Pemberly Frozen Foods|9 Mill Ln", f="Quantock Tyres|9 Mill Lane",
    )  # fmt: skip
    assert linked == ["d e"]


def test_a_name_with_no_legal_form_does_not_bridge_two_countries(companies):
    assert companies.load(a="Tamsin Optics Ltd", b="Tamsin Optics GmbH", c="Tamsin Optics") == []
    assert companies.doubtful() == ["a b", "a c", "b c"]


def test_identifiers_beat_names_both_ways_and_a_name_does_not_bridge_their_conflict(companies):
    linked = companies.load(
        a="Madison Optics||R1", b="Madison Optics||R2", c="Madison Optics", d="Old Name Ltd||0042", e="Fresh GmbH||42"
    )
    assert linked == ["d e"]
    assert companies.doubtful() == ["a c", "b c"]
    assert "conflict on reg: R1 and R2" in companies.explain("a", "b")


def test_one_person_is_found_through_slips_nicknames_swaps_and_a_move(people):
    linked = people.load(
        a1="William|Thackeray|1980-04-03|10 High Street|AB1 2CD",
        a2="Bill|Thackeray|03/04/1980|10 High St|ab12cd",
        a3="Thackeray|William|3 April 1980",
        a4="William|Thackery|1980-03-04|10 High St|AB1 2CD",
        a5="Wm|Thackeray|19800403|7 Other Road|ZZ9 9ZZ",
        other="Ann|Lee|1980-04-03",
    )
    assert linked == ["a1 a2 a3 a4 a5"]


def test_a_name_alone_never_merges_two_people(people):
    assert people.load(a="John|Smith", b="John|Smith", c="John|Smith|1950-01-02", d="John|Smith|1988-07-19") == []
    assert "a b" in people.doubtful()


def test_a_sex_or_a_country_is_no_support_for_a_name(book):
    parties = book({"name": "person_name", "sex": "code", "country": "text", "born": "date"})
    linked = parties.load(
        a="John Smith|M|GB", b="Smith, John|M|GB", c="Ann Lee|F|GB|1970-02-03", d="Lee, Mrs Ann|F|GB|1970-02-03"
    )
    assert linked == ["c d"]


def test_a_household_is_several_people_even_when_a_vague_record_fits_two(people):
    home = "|10 High Street|AB1 2CD"
    linked = people.load(
        father="John|Okafor|1950-06-12" + home, son="John|Okafor|1981-11-30" + home, vague="John|Okafor|" + home,
        twin="Grace|Okafor|1981-11-30" + home, mother="Mary|Okafor|1953-02-25" + home,
    )  # fmt: skip
    assert linked == []
    assert {"father vague", "son vague", "son twin"} <= set(people.doubtful())


def test_twins_with_similar_given_names_go_to_review(people):
    names = [
        "Maya Nina", "Daniel Danielle", "Jayden Kayden", "Mia Mya", "Ella Emma", "Aiden Jaiden", "Eric Erica",
        "Tim Tom", "Kara Kiara", "Jayden Jaylen", "Christina Christopher", "Mario Maria", "Eva Evan", "Dan Dana",
        "Ali Alia", "Noa Noah", "Leo Leon", "Jade Jaden", "Maria Marina", "Kristen Kirsten", "Tia Tiana", "Jo Joe",
    ]  # fmt: skip
    twins = {
        f"{index:02}{suffix}": f"{name}|{ascii_uppercase[index] * 6}|{1950 + index}-05-13|{index} High Street"
        for index, pair in enumerate(names)
        for suffix, name in zip("ab", pair.split(), strict=True)
    }
    assert people.load(**twins) == []
    assert {f"{index:02}a {index:02}b" for index in range(len(names))} <= set(people.doubtful())


def test_an_initial_does_not_join_twins(people):
    rest = "|Okafor|2001-05-13|10 High Street|AB1 2CD"
    assert people.load(a="Jayden" + rest, b="Jaylen" + rest, c="J" + rest) == []


def test_variants_of_one_given_name_still_merge(people):
    names = ["Sam,Samuel", "William,Wiliam", "Philip,Filip", "Chris,Christopher", "Mary Jane,Jane", "Robert,Bob"]
    records = {
        f"{index}{suffix}": f"{name}|Okafor|19{index + 4}1-0{index + 1}-2{index}|{index} High Street|AB{index} 2CD"
        for index, pair in enumerate(names)
        for suffix, name in zip("ab", pair.split(","), strict=True)
    }
    assert people.load(**records) == [f"{index}a {index}b" for index in range(len(names))]


def test_a_father_and_son_with_one_birth_date_missing_go_to_review(people):
    home = "|10 High Street|AB1 2CD"
    assert people.load(father="John|Okafor|1950-06-12" + home, son="John|Okafor|" + home) == []
    assert people.doubtful() == ["father son"]


def test_birth_years_15_or_more_apart_are_not_a_typing_error(people):
    linked = people.load(
        b1="Ned|Vole|14/06/1950|10 High Street|AB1 2CD", b2="Ned|Vole|14/06/1980|10 High Street|AB1 2CD",
        a1="Ann|Lee|17/03/1961|4 Elm Road|EF3 4GH", a2="Ann|Lee|17/03/1971|4 Elm Road|EF3 4GH",
    )  # fmt: skip
    assert (linked, people.doubtful()) == (["a1 a2"], ["b1 b2"])


def test_a_shared_personal_code_settles_a_similar_name_or_a_missing_date(book):
    parties = book({"name": "person_name", "born": "date", "zip": "postcode", "licence": "code"})
    linked = parties.load(
        a1="Jayden Marlowe|2002-05-12|AB1 2CD|L480211", a2="Kayden Marlowe|2002-05-12|AB1 2CD|L480211",
        b1="John Okafor|1950-06-12|EF3 4GH|K771935", b2="John Okafor||EF3 4GH|K771935",
        c1="Mia Pellworth|2003-05-13|JK5 6LM|M302846", c2="Mya Pellworth|2003-05-13|JK5 6LM|M302847",
    )  # fmt: skip
    assert linked == ["a1 a2", "b1 b2"]


def test_phones_and_emails_support_a_name(book):
    parties = book({"name": "person_name", "phone": "phone", "email": "email"})
    linked = parties.load(
        a="Ann Lee|+44 20 7946 0001", b="Ann Lee|020 7946 0001|ann@example.com", c="A Lee||ANN@example.com",
        spouse="Tom Lee|020 7946 0001|ann@example.com",
    )  # fmt: skip
    assert linked == ["a b c"]


def test_a_corrected_or_retracted_party_loses_its_links(companies):
    assert companies.load(a="Thornbury Haulage", b="Thornbury Haulage Ltd", c="Celadon Optics") == ["a b"]
    first = companies.ids()
    assert companies.load(b="Celadon Optics Ltd") == ["b c"]
    assert companies.ids() == first | {"b": first["c"]}
    companies.project.crisp("retract", "E2", "--reason", "wrong file")
    assert companies.linked() == ["a b"]
    assert companies.ids() == first


def test_an_address_does_not_join_two_registered_names_and_a_country_joins_nothing(book):
    parties = book({"name": "organisation_name", "street": "address", "country": "text"})
    linked = parties.load(
        a="Orwin Ins Co|1 Tower Square|GB", b="Orwin Preferred Ins Co|1 Tower Square|GB",
        c="Tamsin||Japan", d="Tamsin Finetech||Japan",
    )  # fmt: skip
    assert linked == []
    assert parties.doubtful() == ["a b", "c d"]


def test_initials_and_shortened_words_match_only_at_one_address(companies):
    linked = companies.load(
        a="Orwin Marine Survey Ltd|1 Quay St", b="OMS|1 Quay Street", c="OMS Pension Fund|7 High St",
        d="Tamsin Motors Ltd|9 Mill Lane", e="Tamsin Mtrs Ltd|9 Mill Ln", f="Tamsin Mts|4 Other Road",
    )  # fmt: skip
    assert linked == ["a b", "d e"]


def test_a_trading_name_found_in_many_places_is_several_parties(companies):
    streets = ["1 Mill Lane", "22 Quay Street", "3 Church Walk", "40 Tower Square", "1 Mill Ln."]
    pubs = {f"p{n}": f"The Red Lion|{street}" for n, street in enumerate(streets)}
    offices = {f"q{n}": f"Orwin Optics Ltd|{street}" for n, street in enumerate(streets)}
    assert companies.load(**pubs, **offices) == ["p0 p4", "q0 q1 q2 q3 q4"]


def test_an_identifier_that_many_unlike_names_share_is_no_evidence(companies):
    names = ["Orwin", "Tamsin", "Celadon", "Pemberly", "Quantock", "Kestrel", "Belmore", "Madison"]
    clients = {name: f"{name} Ltd||R1" for name in names}
    renamed = {f"p{n}": f"{name} Optics||R2" for n, name in enumerate(names[:3] * 3)}
    assert companies.load(**clients, **renamed) == [" ".join(renamed)]
    assert "so many parties have it" in companies.explain("Orwin", "Tamsin")


def test_junior_is_not_senior(people):
    home = "|10 High Street|AB1 2CD"
    linked = people.load(
        a="John|Okafor Jr|" + home, b="John|Okafor Sr|" + home, c="Tom|Lee Jr.|1980-01-02", d="Tom|Lee|1980-01-02"
    )
    assert linked == ["c d"]


def test_colleagues_are_not_one_and_companies_of_the_same_rule_still_match(book):
    parties = book({"name": "person_name", "firm": "organisation_name", "street": "address"})
    office = "|Thornbury Haulage Ltd|1 Mill Lane"
    linked = parties.load(
        a="Ann Lee" + office, b="Tom Okafor" + office, c="Okafor, Tom" + office, d=office, e="|Thornbury Haulage"
    )
    assert linked == ["b c", "d e"]


def test_a_name_that_hundreds_of_identified_companies_share_joins_none_of_them(companies):
    branches = {f"p{n}": f"Orwin Optics Ltd||R{n}" for n in range(300)}
    assert companies.load(**branches, again="Orwin Optics Ltd||R7", vague="Orwin Optics Ltd") == ["again p7"]


def test_a_couple_with_like_names_is_two_people_unless_they_share_a_birthday(book):
    parties = book({"name": "person_name", "street": "address", "born": "date"})
    linked = parties.load(
        a1="Paul Okafor|10 High Street", a2="Paula Okafor|10 High Street",
        b1="Mr J Adeyemi|4 Elm Road", b2="Adeyemi, Mrs J|4 Elm Road", b3="J Adeyemi|4 Elm Road",
        c1="Mario Conti|7 Quay Street|1960-05-06", c2="Maria Conti|7 Quay Street",
        d1="Mr A Lee|9 Mill Lane|1970-02-03", d2="Mrs A Lee|9 Mill Lane|1970-02-03",
        e1="Miss Grace Obi|2 Tower Square", e2="Mrs Grace Obi|2 Tower Square",
    )  # fmt: skip
    assert linked == ["d1 d2", "e1 e2"]
    assert {"a1 a2", "b1 b2", "c1 c2"} <= set(parties.doubtful())
    assert "Mr or Mrs differs" in parties.explain("b1", "b2")


def test_a_note_in_place_of_a_name_joins_nobody(companies):
    notes = ["Do Not Use", "** DELETED **", "Private Individual", "Unknown Third Party", "Confidential"]
    assert companies.load(**{f"p{n}": note for n, note in enumerate(notes * 2)}) == []


def test_a_slip_for_a_space_is_a_slip_and_a_doubled_word_is_another_name(companies):
    linked = companies.load(
        a="Thornbury Haulage Ltd", b="ThornburyxHaulage Ltd", c="Tamsin & Tamsin Catering", d="Tamsin Catering"
    )
    assert linked == ["a b"]


def test_a_name_cut_short_by_a_narrow_field_matches_at_one_address(companies):
    linked = companies.load(
        a="Orwin and Tamsin Catering Ltd|1 Quay St", b="ORWIN AND TAMSIN CA|1 Quay Street",
        c="Pemberly Foods Northeast|9 Mill Lane", d="Pemberly Foods North|9 Mill Lane",
        e="Quantock Haulage Cargo Lines Ltd|4 Elm Road", f="Quantock Haulage Car Ltd|4 Elm Road",
    )  # fmt: skip
    assert linked == ["a b"]


def test_a_trading_name_that_turns_up_in_many_places_later_is_several_parties_too(companies):
    assert companies.load(a="Red Lion|1 Mill Lane", b="Red Lion|22 Quay Street", c="Red Lion|1 Mill Lnae") == ["a b c"]
    assert companies.load(d="Red Lion|3 Church Walk", e="Red Lion|40 Tower Square") == ["a c"]
