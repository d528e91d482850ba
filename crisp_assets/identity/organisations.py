"""Comparing the names of organisations, word by word. A rare word weighs more than a common one."""

from crisp_assets.identity import words
from crisp_assets.identity.cleaning import compact, either, plain, respelt, sound, swap, using
from crisp_assets.warehouse.sql import Sql, all_of, any_of

SAME, MISSPELT, SIMILAR, DIFFERS = "same", "misspelt", "similar", "differs"
LONGER, RELATED, SISTER = "more words", "some words", "words of a sister company"
_ANY_FORM = "COMPANY"
_NARROWEST = 15  # the fewest letters of a name that is taken to be cut short
COMMON_BITS = 1.5  # what a word in words.COMMON tells

_FORM = either(words.LEGAL_FORMS)
_FORM_ANYWHERE = either(form for form in words.LEGAL_FORMS if form not in words.LAST_ONLY)


def spelt_out(value: Sql) -> Sql:
    """The name with its initials joined (`N. V.` is `NV`) and its legal form as one word."""
    # RE2 cannot look ahead, so each lone letter is marked, and then the gaps between marks are closed.
    seated = swap(swap(value, "(?i)&amp;?", "&"), r"(?i)\b([NB])\. ?V\.?,", r"\1V,")
    last = swap(plain(seated), r" (?:([NB]) (V)|(S) (A)|(A) (G)|(P|L) (L) (C))$", r" \1\2\3\4\5\6\7\8\9")
    marked = swap(t"' ' || replace({last}, ' ', '  ') || ' '", r" (\pL) ", r" <\1> ")
    text = t"trim({swap(swap(marked, '>  <|[<>]'), ' +', ' ')})"
    for phrase, form in words.LEGAL_PHRASES.items():
        text = swap(text, rf"\b({phrase})\b", form)
    return text


def legal_form(value: Sql) -> Sql:
    """The tradition of the name's last legal form. `Co` is of any."""
    found = t"regexp_extract(whole, {rf'^.*\b({_FORM_ANYWHERE}\b|{_FORM}$)'}, 1)"
    tradition = using(t"nullif({found}, '')", t"form", respelt(t"form", words.LEGAL_FORMS))
    company = t"CASE WHEN regexp_matches(whole, {rf' {either(words.COMPANY)}\b'}) THEN {_ANY_FORM} END"
    return using(spelt_out(value), t"whole", t"coalesce({tradition}, {company})")


def forms_differ(left: Sql, right: Sql) -> Sql:
    return t"coalesce({left} <> {right} AND {_ANY_FORM} NOT IN ({left}, {right}), false)"


def core(value: Sql) -> Sql:
    """The name without its legal form, or the seat that follows one. `Ltd Pension Fund` is no seat."""
    own_tail = rf" {_FORM_ANYWHERE} (.* )?({either(['OF', *words.BODIES])}\b|{_FORM}$)"
    seatless = t"regexp_replace(whole, {rf'^(.+? {_FORM_ANYWHERE}) .*'}, {r'\1'})"
    text = t"CASE WHEN regexp_matches(whole, {own_tail}) THEN whole ELSE {seatless} END"
    text = swap(swap(text, rf"( {either([*words.LEGAL_FORMS, *words.SILENT])})+$"), rf"\b{_FORM_ANYWHERE}\b")
    silent = t"list_contains([{['', *words.SILENT]}], word) OR {_mistyped(t'word')}"
    kept = t"list_filter(string_split({text}, ' '), lambda word: NOT ({silent}))"
    standard = t"list_transform({kept}, lambda word: {respelt(t'word', words.ABBREVIATIONS)})"
    singular = swap(t"array_to_string({standard}, ' ')", r"(\pL{5})IES\b", r"\1Y")
    return using(spelt_out(value), t"whole", t"nullif({singular}, '')")


def initials(name: Sql) -> Sql:
    return swap(swap(name, r"\bOF "), r"(\S)\S*\s*", r"\1")


def _mistyped(word: Sql) -> Sql:
    """A long legal form or silent word, misspelt or cut short, would otherwise pass for a rare word."""
    long = [known for known in (*words.LEGAL_FORMS, *words.SILENT) if len(known) >= 7]
    return any_of(
        t"""CASE WHEN starts_with({word}, {known[:3]}) AND length({word}) >= 6 THEN starts_with({known}, {word})
            OR damerau_levenshtein({word}, {known}) <= {1 + (len(known) > 9)} ELSE false END"""
        for known in long
    )


def words_of(name: Sql) -> Sql:
    return t"list_sort(list_distinct(list_filter(string_split({name}, ' '), lambda word: word <> 'OF')))"


def _starts_twice(name: Sql) -> Sql:
    return t"(split_part({name}, ' ', 1) = split_part({name}, ' ', 2))"


def word_bits(names: Sql, column: Sql, wanted: Sql, population: int) -> Sql:
    """For each `name` in `wanted`: its `words`, each with the bits that it tells among all the `names`."""
    return t"""
        WITH wanted AS (SELECT name, unnest({words_of(t"name")}) AS word FROM (SELECT DISTINCT name FROM {wanted})),
        used AS (SELECT {column} AS name, unnest(string_split({column}, ' ')) AS word FROM {names}),
        told AS (
            SELECT word, CASE WHEN word IN ({words.COMMON}) THEN {COMMON_BITS}
                ELSE greatest(log2({population} / count(DISTINCT name)), {COMMON_BITS}) END AS bits
            FROM used SEMI JOIN wanted USING (word) GROUP BY word
        )
        SELECT name, list(struct_pack(word, bits)) AS words FROM wanted JOIN told USING (word) GROUP BY name
    """


def comparison(column: str, registered: Sql, prior: float, loose_names: bool, few_groups: bool) -> list[dict[str, Sql]]:
    """Steps of named columns, each reading those before, that end in the level and weight of a pair of names."""

    def named(suffix: str) -> Sql:
        return t"{f'{column}_{suffix}':name}"

    left, right, shared, level = named("l"), named("r"), named("shared"), named("level")
    only_l, only_r, lone_l, lone_r = named("only_l"), named("only_r"), named("lone_l"), named("lone_r")

    def only(mine: str, theirs: str) -> Sql:
        others = t"string_split({named(theirs)}, ' ')"
        return t"list_filter({named(f'words_{mine}')}, lambda a: NOT list_contains({others}, a.word))"

    def lone(mine: Sql, theirs: Sql, alike: Sql = _ALIKE) -> Sql:
        return t"list_filter({mine}, lambda a: len(list_filter({theirs}, lambda b: {alike})) = 0)"

    def has(listed: Sql, pattern: str) -> Sql:
        return t"len(list_filter({listed}, lambda a: regexp_matches(a.word, {pattern}))) > 0"

    def total(listed: Sql, each: Sql) -> Sql:
        return t"coalesce(list_sum(list_transform({listed}, lambda a: {each})), 0)"

    telling = has(t"{lone_l} || {lone_r}", rf"^{either(words.MARKERS)}$|\d")
    lettered = [has(listed, r"^\pL$") for listed in (lone_l, lone_r)]
    hinted = t"{any_of(lettered)} OR contains({left}, ' OF ') <> contains({right}, ' OF ')"
    marked = t"({telling} OR {all_of(lettered) if few_groups else hinted})"
    edits = t"damerau_levenshtein({compact(left)}, {compact(right)})"
    # A field of fixed width ends a name in the middle of a word.
    cut_short = any_of(
        t"""length({short}) >= {_NARROWEST} AND starts_with({long}, {short})
            AND regexp_matches(substr({long}, length({short}), 3), {r"^\pL{3}"})
            AND NOT {has(its_own, rf"^{either(words.MARKERS)}$")}"""
        for short, its_own, long in ((left, only_l, right), (right, only_r, left))
    )
    similar = t"""CASE
        WHEN NOT {registered} AND {cut_short} THEN true
        WHEN {named("marked")} AND len({lone_l}) * len({lone_r}) = 0 OR {all_of(lettered)}
            OR {all_of(has(listed, rf"^{either(words.MARKERS)}$") for listed in (lone_l, lone_r))}
            OR {swap(left, r"\D")} <> {swap(right, r"\D")} THEN false
        WHEN len({lone(lone_l, lone_r, _SHORTENED)}) + len({lone(lone_r, lone_l, _SHORTENED)}) = 0 THEN true
        WHEN least(length({left}), length({right})) BETWEEN 2 AND 6
            AND ({left} = {initials(right)} OR {right} = {initials(left)}) THEN true
        WHEN jaro_similarity({left}, {right}) < 0.7 OR greatest(length({left}), length({right})) < 4 THEN false
        ELSE {edits} <= 1 END"""
    # A slip and a lost space together: the words no longer line up, but the letters do.
    run_together = t"""
        len({only_l}) <> len({only_r}) AND len({only_l}) * len({only_r}) > 0 AND length({left}) >= 12
        AND {swap(left, r"\D")} = {swap(right, r"\D")} AND levenshtein({compact(left)}, {compact(right)}) <= 1
    """

    def slipped(mine: Sql, unmatched: Sql) -> Sql:
        """The longer a word, the less likely that another real word is one slip away from it."""
        bits = t"least(a.bits, greatest(2 * length(a.word) - 9, 0))"
        return total(mine, t"CASE WHEN list_contains({unmatched}, a) THEN 0 ELSE {bits} END")

    # Smith and Smith Catering is not Smith Catering.
    doubled = t"{_starts_twice(left)} <> {_starts_twice(right)}"
    exact = total(shared, t"CASE WHEN a.bits > {COMMON_BITS} THEN a.bits ELSE 0 END")
    rare, unshared = named("rare"), total(t"{lone_l} || {lone_r}", t"a.bits")
    in_part = t"greatest(least({rare} - {unshared} / 2, {-1 - prior}), -6)"
    wholes = [total(named(f"words_{side}"), t"a.bits") for side in "lr"]
    return [
        {
            f"{column}_only_l": only("l", "r"),
            f"{column}_only_r": only("r", "l"),
            f"{column}_shared": t"list_filter({named('words_l')}, lambda a: list_contains({named('words_r')}, a))",
        },
        {f"{column}_lone_l": lone(only_l, only_r), f"{column}_lone_r": lone(only_r, only_l)},
        {
            f"{column}_marked": marked,
            f"{column}_rare": t"{exact} + least({slipped(only_l, lone_l)}, {slipped(only_r, lone_r)})",
        },
        {
            f"{column}_level": t"""CASE
                WHEN {left} IS NULL OR {right} IS NULL THEN NULL
                WHEN {compact(left)} = {compact(right)} THEN {SAME}
                WHEN len({only_l}) + len({only_r}) = 0 THEN CASE WHEN {doubled} THEN {LONGER} ELSE {SAME} END
                WHEN len({lone_l}) + len({lone_r}) = 0 OR ({run_together}) THEN {MISSPELT}
                WHEN len({lone_l}) * len({lone_r}) = 0 AND NOT {named("marked")} THEN {LONGER}
                WHEN {similar} THEN {SIMILAR}
                WHEN {rare} = 0 THEN {DIFFERS} WHEN {named("marked")} THEN {SISTER} ELSE {RELATED} END"""
        },
        {
            # Registers keep names apart, so a whole name tells more than its words do. A name with other words is never
            # enough by itself, and nor is one with more words unless names are loose.
            f"{column}_weight": t"""CASE {level}
                WHEN {SAME} THEN least({wholes}) + 10
                WHEN {MISSPELT} THEN 8.5
                    + CASE WHEN len({lone_l} || {lone_r}) > 0 THEN greatest({wholes}) / 2 ELSE {rare} END
                WHEN {LONGER} THEN CASE WHEN {loose_names} THEN {rare} + 8.5 ELSE least({rare} + 2, {1 - prior}) END
                WHEN {SIMILAR} THEN least({rare} + 7, {1 - prior})
                WHEN {DIFFERS} THEN -6
                WHEN {RELATED} THEN {in_part} WHEN {SISTER} THEN {in_part} ELSE 0 END"""
        },
    ]


# One word is the other with letters left out, as MTRS is.
_SHORTENED = t"""CASE WHEN a.word[1] = b.word[1] AND least(length(a.word), length(b.word)) >= 3
    THEN levenshtein(rtrim(a.word, 'S'), rtrim(b.word, 'S'))
        = abs(length(rtrim(a.word, 'S')) - length(rtrim(b.word, 'S'))) ELSE false END"""
# One word is the other misspelt or cut short. Numbers are not, nor are two well-known words.
_ALIKE = t"""CASE
    WHEN least(length(a.word), length(b.word)) < 4 OR greatest(a.bits, b.bits) <= {COMMON_BITS}
        OR regexp_matches(a.word || b.word, {r"\d"}) THEN false
    WHEN starts_with(a.word, b.word) OR starts_with(b.word, a.word) THEN true
    WHEN jaro_similarity(a.word, b.word) < 0.65 THEN false
    WHEN {sound(t"a.word")} = {sound(t"b.word")} THEN true
    WHEN greatest(length(a.word), length(b.word)) < 5 THEN false
    ELSE damerau_levenshtein(a.word, b.word)
        <= CASE WHEN least(length(a.word), length(b.word)) >= 9 AND a.word[1] = b.word[1] THEN 2 ELSE 1 END
END"""
