"""What must be worked out again when one release follows another. Comments and line numbers count for nothing."""

from collections.abc import Iterable
from dataclasses import dataclass

from crisp_assets.programme.feeds import Table
from crisp_assets.programme.programme import Programme
from crisp_assets.programme.rules import Row

# These apply when a file is taken in, and not to what is already archived.
_INTAKE = {"files", "external", "change_files", "time_from", "layout", "control_totals", "max_retired", "expect_files"}


@dataclass(frozen=True)
class Impact:
    old: Programme
    new: Programme

    def rejudged(self) -> set[str]:
        """The labels of the tables whose rows are read or checked differently."""
        before = {table.label: _judging(self.old, table) for table in self.old.tables()}
        return {table.label for table in self.new.tables() if before.get(table.label) != _judging(self.new, table)}

    def rederived(self, source: str, doubtful: Iterable[Table]) -> list[str]:
        """In a `doubtful` table, a row of unknown key lets each adaptor hold a key back from the others."""
        names = {name for name in self.new.entities if _shape(self.old, source, name) != _shape(self.new, source, name)}
        changed = names | (self.old.entities.keys() - self.new.entities.keys())
        before = {table.label: table.conform for table in self.old.tables()}
        for table in doubtful:
            if changed & {adaptor.entity for adaptor in (*table.conform, *before.get(table.label, ()))}:
                names |= {adaptor.entity for adaptor in table.conform}
        return [name for name in self.new.entities if name in names]

    def restamped(self, source: str) -> list[str]:
        fed = [name for name in self.new.entities if self.new.adaptors(source, name) and name in self.old.entities]
        return [name for name in fed if _stamping(self.old, name) != _stamping(self.new, name)]


def _said(rows: Iterable[Row]) -> list[str]:
    return sorted(repr([(name, value) for name, value in row if name not in ("file", "line")]) for row in rows)


def _reading(programme: Programme, table: Table) -> object:
    feed = programme.feeds[table.feed]
    settings = {
        name: value for name, value in table if name not in (*_INTAKE, "conform", "text_columns", "description")
    }
    return settings, feed.date_order, feed.decimal, programme.zone_of[table.feed]


def _judging(programme: Programme, table: Table) -> object:
    checks = [check for check in programme.checks if (check.feed, check.table) == (table.feed, table.name)]
    return _reading(programme, table), _said(checks)


def _shape(programme: Programme, source: str, name: str) -> object:
    """All that an entity's natives and times depend on. A feed's own map rows decide which natives count as equal."""
    if name not in programme.entities:
        return None
    entity, adaptors = programme.entities[name], programme.adaptors(source, name)
    if not adaptors:
        return ()
    given = [
        (_reading(programme, table), dict(adaptor), _said([programme.splits[adaptor.split]] if adaptor.split else []))
        for table, adaptor in adaptors
    ]
    vocabularies = {column.vocabulary for column in entity.columns.values() if column.mapped}
    by_feed = {
        (r.vocabulary, r.native_value) for r in programme.vocabulary if r.scope_feed and r.vocabulary in vocabularies
    }
    return entity.key_columns, entity.natives, given, by_feed if len({t.feed for t, _ in adaptors}) > 1 else None


def _stamping(programme: Programme, name: str) -> object:
    entity = programme.entities[name]
    columns = {c: (column.type, column.vocabulary, column.rule, column.of) for c, column in entity.columns.items()}
    vocabularies = {column.vocabulary for column in entity.columns.values()}
    return (
        {column: columns[column] for column in entity.stamps},
        [rule_pass.spec_kind for rule_pass in programme.passes],
        _said(row for row in programme.vocabulary if row.row_kind == "MAP" and row.vocabulary in vocabularies),
        _said(row for row in programme.decisions if row.entity == name),
    )
