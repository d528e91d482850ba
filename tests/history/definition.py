"""What the history should be, said as plainly as possible. It imports nothing from the product.

Nothing here is incremental: every snapshot is a statement about every key, and every answer is worked out again from
the files in force.
"""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import ROUND_HALF_UP, Decimal
from functools import cache


@dataclass(frozen=True)
class Row:
    book: str | None
    id: str | None
    ref: str | None = None
    kind: str | None = None
    amount: int | None = None
    start: date | None = None
    end: date | None = None
    at: date | None = None  # the `system_time` column
    seq: int | None = None
    deleted: bool = False
    fault: str | None = None  # why the row is held
    tag: str | None = None  # names a faulty row, for waivers


@dataclass(frozen=True)
class File:
    table: str
    name: str
    time: date
    rows: tuple[Row, ...]
    changes: bool = False  # one of a snapshot table's `change_files`


@dataclass(frozen=True)
class Adaptor:
    entity: str
    fact: Callable  # (row, source key) -> the fact's key, or None where the adaptor leaves the row out
    precedence: int = 0
    by_month: bool = False
    reads_extract_time: bool = False


@dataclass(frozen=True)
class Table:
    extract: str
    adaptors: tuple[Adaptor, ...]
    keyed: bool = True
    scoped: bool = False  # by `book`


@dataclass(frozen=True)
class Rules:
    codes: dict  # the map, from a native to its code
    factor: int  # adaptors multiply the amount by it


@dataclass(frozen=True)
class Statement:
    key: tuple
    rank: tuple  # system time, sequence, the extract's time, and whether it is a change, which follows a snapshot
    rows: tuple[Row, ...]
    reach: tuple = (None, None)

    @property
    def extract(self):
        return self.rank[2:]


def covers(start, end, day):
    return (start is None or start <= day) and (end is None or day < end)


def overlap(a, b):
    return max(a.start or date.min, b.start or date.min) < min(a.end or date.max, b.end or date.max)


def rank(row, file, in_snapshot):
    time = file.time if in_snapshot else row.at or file.time
    return (time, -1 if row.seq is None else row.seq, file.time, not in_snapshot)


def by_key(table, rows):
    """Rows under their source keys. Without a key, a row is known by its content and occurrence."""
    keyed, seen = defaultdict(list), Counter()
    for row in rows:
        seen[row] += 1
        keyed[(row.book, row.id) if table.keyed else (row, seen[row])].append(row)
    return keyed


def mixed(rows):
    """A delete beside a live row: both are held."""
    return len({row.deleted for row in rows}) > 1


def given(table, key, rows, day):
    """(entity, fact, day, adaptor, row or its child) for all that these rows give on a day."""
    for row in rows:
        if not row.deleted and covers(row.start, row.end, day):
            for adaptor in table.adaptors:
                part = month_of(row, day) if adaptor.by_month else row
                if (fact := adaptor.fact(part, key)) is not None:
                    yield adaptor.entity, fact, day, adaptor, part


def clash(a, b):
    """Two patches overlap and disagree."""
    return overlap(a, b) and (a.deleted != b.deleted or (not a.deleted and (a.kind, a.amount) != (b.kind, b.amount)))


class Definition:
    def __init__(self, tables, extracts, waivers, rules, days):
        """`extracts` has each extract's versions, newest first: the files in force now, then at each earlier load.

        `waivers` gives `load` or `discard` for a tag. `days` holds a day in each stretch of valid time.
        """
        self.tables, self.waivers, self.rules, self.days = tables, waivers, rules, days
        self.extracts = {name: {} for name in tables}
        for versions in extracts:
            file = versions[0][0]
            self.extracts[file.table][file.time, file.changes or tables[file.table].extract != "snapshot"] = versions
        self.list_statements = cache(self._list_statements)
        self.list_claims = cache(self._list_claims)

    def _held(self, row):
        return row.fault is not None and row.tag not in self.waivers

    def _not_discarded(self, rows):
        return [row for row in rows if self.waivers.get(row.tag) != "discard"]

    def _kept(self, rows):
        """The rows that speak, or none if they are held together."""
        rows = self._not_discarded(rows)
        return () if any(map(self._held, rows)) else tuple(rows)

    def _is_unknown(self, table, row):
        """The row is held and its key is unknown. Without a key, a row is known by all its values."""
        return self._held(row) and row.fault == ("no key" if table.keyed else "unreadable")

    def _is_held_whole(self, table, new, old, old_is_first):
        """A held row of the resend `new` that no key matches may be the successor of a row that it lacks."""

        def count_rows(file, with_held):
            rows = [row for row in file.rows if row.fault != "no key"]
            rows = rows if with_held and table.keyed else [r for r in self._not_discarded(rows) if not self._held(r)]
            return Counter((row.book, row.id, row.start, row.end) if table.keyed else row for row in rows)

        def list_books(file):
            return {row.book for row in self._not_discarded(file.rows) if row.fault != "no key"}

        unknown = any(self._is_unknown(table, row) for row in new.rows)
        new_holds = Counter(filter(self._held, new.rows)) - Counter(filter(self._held, old.rows))
        if count_rows(old, not old_is_first) - count_rows(new, True):
            return unknown or (not table.keyed and bool(new_holds))
        return unknown and table.scoped and not new.changes and bool(list_books(new) - list_books(old))

    def _resolve_files(self, table, versions):
        """Return `versions` without the resends that are held whole, and whether a snapshot of them retires nothing."""
        first, effective, blind, resolved = {}, {}, {}, {}
        for file in dict.fromkeys(file for version in reversed(versions) for file in version):
            name, unknown = file.name, any(self._is_unknown(table, row) for row in file.rows)
            old = effective.get(name)
            if first.setdefault(name, file) is file or not self._is_held_whole(table, file, old, old is first[name]):
                effective[name], blind[name] = file, unknown and blind.get(name, True)
            resolved[file] = effective[name]
        return [[resolved[file] for file in version] for version in versions], any(blind.values())

    def _group_rows(self, table, files, in_snapshot):
        """Return the rows of `files` by key, then by the rank of their statement."""
        grouped = defaultdict(lambda: defaultdict(list))
        for together in [[file] for file in files] if table.extract == "append" else [files]:
            prefix = (together[0].name,) if table.extract == "append" else ()
            for key, rows in by_key(table, [row for file in together for row in file.rows]).items():
                for row in rows:
                    grouped[(*prefix, *key)][rank(row, files[0], in_snapshot)].append(row)
        return grouped

    def _is_contradictory(self, table, rows):
        """The rows of one statement are held because they contradict one another."""
        rows = self._not_discarded(rows)
        return any(clash(a, b) for a in rows for b in rows) if table.extract == "patch" else mixed(rows)

    def _list_sound_statements(self, table, ranked, in_snapshot):
        """Return those of a key's statements that speak, by rank. A snapshot's rows of a key are held together."""
        if in_snapshot and not self._kept([row for rows in ranked.values() for row in rows]):
            return {}
        return {
            order: self._kept(rows)
            for order, rows in ranked.items()
            if self._kept(rows) and not self._is_contradictory(table, rows)
        }

    def _apply_fallback(self, table, by_version, in_snapshot):
        """Return one key's rows by rank. A version in which it is held or discarded withdraws nothing of it."""
        fallback, taken = {}, set()
        for depth, ranked in enumerate(by_version):
            sound = self._list_sound_statements(table, ranked, in_snapshot)
            if depth and not (in_snapshot and taken):
                fallback |= {order: rows for order, rows in sound.items() if order not in taken}
            taken |= sound.keys()
            rows = [row for own in ranked.values() for row in own]
            contradicted = any(self._is_contradictory(table, own) for own in ranked.values())
            if not rows or (self._kept(rows) and not contradicted):
                break
        return self._list_sound_statements(table, by_version[0], in_snapshot) | fallback if fallback else by_version[0]

    def _list_statements(self, name, reverted=None, depth=0):
        """Return the table's statements, with the extract `reverted` put back by `depth` versions."""
        table, said_of, snapshots = self.tables[name], defaultdict(list), []
        for extract, versions in self.extracts[name].items():
            time, in_snapshot = extract[0], not extract[1]
            versions, blind = self._resolve_files(table, versions[depth * (extract == reverted) :])
            grouped = [self._group_rows(table, files, in_snapshot) for files in versions[: None if table.keyed else 1]]
            said = {
                key: self._apply_fallback(table, [each.get(key, {}) for each in grouped], in_snapshot)
                for key in grouped[0]
            }
            for key, ranked in said.items():
                sound = self._list_sound_statements(table, ranked, in_snapshot)
                last = max(ranked)
                said_of[key] += [
                    (order, rows, sound.get(order), in_snapshot and blind)
                    for order, rows in ranked.items()
                    if order == last or not (in_snapshot and blind)
                ]
            if in_snapshot:
                rows = self._not_discarded(row for file in versions[0] for row in file.rows)
                snapshots.append((time, said, {row.book for row in rows if row.fault != "no key"}, blind))
        statements = []
        for key, said in said_of.items():
            if table.extract == "patch":
                statements += [
                    Statement(key, order, (row,), (row.start, row.end))
                    for order, _, rows, _ in said
                    for row in rows or ()
                ]
                continue
            for time, present, books, blind in snapshots:
                if key not in present and (not table.scoped or (key[0] if table.keyed else key[0].book) in books):
                    said.append(((time, -1, time, False), [], None if blind else (), blind))
            statements += self._succession(table, key, said)
        return statements

    def _succession(self, table, key, said):
        """A snapshot with a row of unknown key says nothing of a key if it retires any of it or lowers its sequence.

        `said` has each statement's rank, its rows, those that speak (None if it is held), and whether it is such a one.
        """
        had, highest = set(), -1
        for order, rows, speaking, blind in sorted(said, key=lambda each: each[0]):
            sound = [] if mixed(self._not_discarded(rows)) else self._not_discarded(rows)
            has = self._given(table, key, [row for row in sound if not self._held(row)])
            if speaking is not None and (not blind or (had <= has and highest <= order[1])):
                yield Statement(key, order, speaking)
            overtaken = any(each[3] and each[0][0] == order[0] and each[0] >= order for each in said)
            certain = speaking is not None and not overtaken
            had, highest = (has, order[1]) if certain else (had | has, max(highest, order[1]))

    def _given(self, table, key, rows):
        return {claim[:3] for day in self.days for claim in given(table, key, rows, day)}

    def _values(self, adaptor, row, statement):
        amount = None if row.amount is None else Decimal(row.amount) * self.rules.factor
        seen = statement.rank[2] if adaptor.reads_extract_time else None
        return (row.kind, self.rules.codes.get(row.kind), amount, seen)

    def _list_claims(self, name, system, *reversion):
        """Return what one table says at a system time, by fact: (valid day, precedence, statement, values)."""
        known, claims = defaultdict(list), defaultdict(list)
        for statement in self.list_statements(name, *reversion):
            if statement.rank[0] <= system:
                known[statement.key].append(statement)
        for key, statements in known.items():
            statements.sort(key=lambda statement: statement.rank, reverse=True)
            for day in self.days:
                standing = next((s for s in statements if covers(*s.reach, day)), None)
                rows = standing.rows if standing else ()
                for entity, fact, _, adaptor, part in given(self.tables[name], key, rows, day):
                    values = self._values(adaptor, part, standing)
                    claims[entity, fact].append((day, adaptor.precedence, standing, values))
        return dict(claims)

    def _resolve_fact(self, fact, system):
        """Return the fact's values by valid day, or None if it is tied even under the versions that were replaced."""
        claims = {name: self.list_claims(name, system).get(fact, []) for name in self.tables}
        timeline, tied = find_winners(claims)
        for name, extract in sorted({(name, s.extract) for name, s in tied if s.rank[0] == system}):
            for depth in range(1, len(self.extracts[name][extract])):
                if tied:
                    claims[name] = self.list_claims(name, system, extract, depth).get(fact, [])
                    timeline, tied = find_winners(claims)
        return None if tied else timeline

    def answers(self, system_times):
        """Every (entity, fact, valid day, system time, values).

        `system_times` holds every time at which something is said.
        """
        belief = {}
        for system in sorted(system_times):
            before, belief = belief, {}
            for fact in {fact for name in self.tables for fact in self.list_claims(name, system)}:
                timeline = self._resolve_fact(fact, system)
                belief[fact] = before.get(fact, {}) if timeline is None else timeline  # a tie holds the whole fact
            for (entity, fact), timeline in belief.items():
                for day, values in timeline.items():
                    yield entity, fact, day, system, values


def find_winners(claims):
    """Return the values by day, and each table and statement that ties. `claims` has one fact's, by table.

    Precedence decides between tables, and the later statement within each.
    """
    by_day, timeline, tied = defaultdict(list), {}, []
    for name, own in claims.items():
        for day, *claim in own:
            by_day[day].append((name, *claim))
    for day, rivals in by_day.items():
        top = max(precedence for _, precedence, _, _ in rivals)
        rivals = [(name, statement, values) for name, precedence, statement, values in rivals if precedence == top]
        rivals = [
            r for r in rivals if r[1].rank == max(statement.rank for name, statement, _ in rivals if name == r[0])
        ]
        timeline[day] = rivals[0][2]
        if len({values for *_, values in rivals}) > 1:
            tied += [rival[:2] for rival in rivals]
    return timeline, tied


def month_of(row, day):
    """The child of a row that holds the day, with the amount apportioned by days and the remainder on the last."""
    start, left = row.start, row.amount
    while True:
        end = min((start.replace(day=1) + timedelta(days=31)).replace(day=1), row.end)
        share = left
        if end < row.end and row.amount is not None:
            exact = Decimal(row.amount) * (end - start).days / (row.end - row.start).days
            share = exact.quantize(Decimal("0.01"), ROUND_HALF_UP)
            left -= share
        if day < end:
            return Row(row.book, row.id, row.ref, row.kind, share, start, end)
        start = end
