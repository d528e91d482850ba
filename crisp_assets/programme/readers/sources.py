"""Each feed's source system and time zone, and the scopes of the map."""

from collections.abc import Collection

from crisp_assets.programme.names import source_name
from crisp_assets.programme.problems import Place
from crisp_assets.programme.readers.model import A_ZONE
from crisp_assets.programme.readers.source_columns import A_FEED
from crisp_assets.programme.readers.vocabulary import FILE, Vocabulary
from crisp_assets.programme.rules import SOURCE_SYSTEM, TIMEZONE, VocabularyRow
from crisp_assets.programme.zones import zone_names


def sources_of(feeds: dict[str, Place], vocabulary: Vocabulary) -> dict[str, str]:
    problems = vocabulary.problems
    sources = vocabulary.catalogue.get(SOURCE_SYSTEM, {})
    for name, place in sources.items():
        problems.parsed(place, "the source system", source_name, name)
    problems.unique(sources.items(), "source system")
    found: dict[str, str] = {}
    for row in _map_rows(vocabulary, SOURCE_SYSTEM):
        feed = _spelt(row.native_value or "", feeds)
        if problems.known(row.place, feed, feeds, A_FEED):
            found.setdefault(feed, row.core_code)
    _report_unmapped(feeds, found, vocabulary, SOURCE_SYSTEM, "source system")
    _check_scopes(feeds, found, vocabulary)
    return found


def zones_of(feeds: dict[str, Place], source_of: dict[str, str], vocabulary: Vocabulary) -> dict[str, str]:
    problems = vocabulary.problems
    for zone, place in vocabulary.catalogue.get(TIMEZONE, {}).items():
        problems.known(place, zone, zone_names(), A_ZONE)
    sources = vocabulary.catalogue.get(SOURCE_SYSTEM, {})
    rows: dict[tuple[str, str], VocabularyRow] = {}
    for row in _map_rows(vocabulary, TIMEZONE):
        if (subject := _subject(row, feeds, sources, source_of, vocabulary)) is None:
            continue
        if (first := rows.setdefault(subject, row)).core_code != row.core_code:
            problems.add(
                row.place, f"{subject[1]} is in {row.core_code} here and {first.core_code} on line {first.line}"
            )
    found = {
        feed: match.core_code
        for feed in feeds
        if (match := rows.get(("feed", feed)) or rows.get(("source", source_of.get(feed, ""))))
    }
    _report_unmapped(feeds, found, vocabulary, TIMEZONE, "time zone")
    return found


def _subject(
    row: VocabularyRow,
    feeds: Collection[str],
    sources: Collection[str],
    source_of: dict[str, str],
    vocabulary: Vocabulary,
) -> tuple[str, str] | None:
    """The feed or the source system that a zone's row is about."""
    feed, source = row.scope_feed, row.scope_source_system
    if row.native_value:
        names = [*feeds, *sources]
        name = _spelt(row.native_value, names)
        if vocabulary.problems.excused(A_FEED, name):
            return None
        if not vocabulary.problems.known(row.place, name, names, "a feed or a source system"):
            return None
        if name in feeds:
            agreed, feed = feed in (None, name) and source in (None, source_of.get(name)), name
        else:
            agreed, source = source in (None, name) and (not feed or source_of.get(feed) == name), name
        if not agreed:
            vocabulary.problems.add(row.place, f"the row's scope leaves out {name}, so the row never applies")
    return ("feed", feed) if feed else ("source", source or "")


def _map_rows(vocabulary: Vocabulary, name: str) -> list[VocabularyRow]:
    return [row for row in vocabulary.rows if row.row_kind == "MAP" and name in (row.spec_type, row.spec_entity)]


def _spelt(native: str, names: Collection[str]) -> str:
    """The name that a native matches, which it does in any case."""
    return native if native in names else next((name for name in names if name.lower() == native.lower()), native)


def _report_unmapped(
    feeds: dict[str, Place], found: dict[str, str], vocabulary: Vocabulary, name: str, what: str
) -> None:
    for feed, place in feeds.items():
        if feed not in found and vocabulary.complete:
            vocabulary.problems.add(
                place, f"the feed has no {what}. In {FILE}, add a MAP row with spec_type {name} and native_value {feed}"
            )


def _check_scopes(feeds: Collection[str], source_of: dict[str, str], vocabulary: Vocabulary) -> None:
    sources = vocabulary.catalogue.get(SOURCE_SYSTEM, {})
    for row in vocabulary.rows:
        feed, source = row.scope_feed, row.scope_source_system
        if source and source not in sources:
            vocabulary.approves(row.place, SOURCE_SYSTEM, source)
        elif feed and source and source_of.get(feed, source) != source:
            vocabulary.problems.add(row.place, f"the feed {feed} belongs to {source_of[feed]}, not to {source}")
        if feed and feed not in feeds:
            vocabulary.problems.known(row.place, feed, feeds, A_FEED)
