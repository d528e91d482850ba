"""A generated programme with every kind of table, said twice (as YAML, and for the definition), and files for it."""

import csv
import io
from dataclasses import replace
from datetime import date, timedelta
from itertools import pairwise

import yaml

from tests.history.definition import Adaptor, File, Row, Table

EDGES = [date(2025, 1, 1), date(2025, 1, 17), date(2025, 2, 1), date(2025, 2, 10), date(2025, 3, 1), date(2025, 3, 20)]
VALID_DAYS = [date(2024, 12, 31), *EDGES]
SYSTEM_DAYS = [date(2025, 6, 1) + timedelta(days=n) for n in range(10)]
FAR_FUTURE = date(2999, 1, 1)
REFUSED_AMOUNT = 13
SEQUENCES = [None, 1, 2, 10]
KEYS = 120


def by_key(row, key):
    return (row.book, row.id)


def by_ref(row, key):
    return row.ref and (row.ref, None)


def by_month(row, key):
    return (row.id, row.start.isoformat())


def by_occurrence(row, key):
    return key


FACT_COLUMNS = {
    by_key: {"a": "book", "b": "id"},
    by_ref: {"a": "ref"},
    by_month: {"a": "id", "b": "strftime(split_from, '%Y-%m-%d')"},
    by_occurrence: {"a": "_row_key"},
}
TABLES = {
    "plain": Table(
        "snapshot", (Adaptor("plain", by_key), Adaptor("party", by_ref), Adaptor("ranked", by_key, precedence=1))
    ),
    "mixed": Table("snapshot", (Adaptor("mixed", by_ref), Adaptor("cover", by_month, by_month=True))),
    "scoped": Table("snapshot", (Adaptor("scoped", by_key), Adaptor("shared", by_ref)), scoped=True),
    "keyless": Table("snapshot", (Adaptor("keyless", by_occurrence),), keyed=False),
    "seen": Table("snapshot", (Adaptor("seen", by_key, reads_extract_time=True),)),
    "upsert": Table(
        "upsert", (Adaptor("upsert", by_key), Adaptor("shared", by_ref), Adaptor("ranked", by_key, precedence=2))
    ),
    "patch": Table("patch", (Adaptor("patch", by_key), Adaptor("ranked", by_key))),
    "append": Table("append", (Adaptor("append", by_key),)),
    "payments": Table("append", (Adaptor("payments", by_occurrence),), keyed=False),
}
WITH_CHANGE_FILES = ("mixed", "scoped")
WITH_SYSTEM_TIME = ("mixed", "upsert", "patch")
WITH_SEQUENCE = ("scoped", "upsert", "patch")
CHECKED = ("plain", "scoped", "keyless", "upsert", "patch", "append", "payments")


def entities_of(tables):
    return {adaptor.entity: adaptor.fact for name in tables for adaptor in TABLES[name].adaptors}


ENTITIES = entities_of(TABLES)


def feed_of(table):
    return "south" if TABLES[table].extract in ("upsert", "patch") else "north"


def write_rules(project, tables, rules, strict):
    """`strict` names the entities in strict mode."""
    columns = {"a": "text", "b": "text", "kind": {"vocabulary": "KIND"}, "seen": "timestamp"}
    columns["amount"] = {"type": "decimal(18,2)", "currency": "kind"}  # so that it is reconciled
    entities = {
        name: {
            "key": list(FACT_COLUMNS[fact]),
            "immutability": "strict_tombstone" if name in strict else "interval_close",
            "columns": columns,
        }
        for name, fact in entities_of(tables).items()
    }
    feeds = {feed_of(name): {} for name in tables}
    for name in tables:
        feeds[feed_of(name)][name] = _table_settings(name, rules)
    vocabulary = [f"CATALOGUE,KIND,,{code}" for code in "PQR"]
    vocabulary += [f"MAP,KIND,{native},{code}" for native, code in rules.codes.items()]
    project.rules(
        yaml.safe_dump({"entities": entities}),
        {feed: yaml.safe_dump({"tables": own}) for feed, own in feeds.items()},
        vocabulary=" ".join(vocabulary),
        grain_expansion="rule_id,runs_on,feed,table,unit,from_column,to_column,apportion,basis\n"
        + "MONTHS,silver,north,mixed,month,starts,ends,amount,days\n" * ("mixed" in tables),
        integrity_check="rule_id,kind,runs_on,feed,table,condition,on_failure\n"
        + "".join(
            f"LUCKY_{name},condition,silver,{feed_of(name)},{name},amount IS DISTINCT FROM {REFUSED_AMOUNT},hold\n"
            for name in CHECKED
            if name in tables
        ),
    )


def _table_settings(name, rules):
    table = TABLES[name]
    # Planning the SQL that reads dates however they are spelt would be a third of the test's time.
    dates = "date" if name == "mixed" else "text"
    types = {"amount": "decimal(18,2)", "starts": dates, "ends": dates}
    types |= dict.fromkeys(("book", "id", "ref", "tag"), "text")
    period = {"valid_from": "CAST(starts AS TIMESTAMPTZ)", "valid_to": "CAST(ends AS TIMESTAMPTZ)"}
    settings = {"files": f"{name}_*.csv", "extract": table.extract, "types": types, "conform": []}
    optional = {
        "key": table.keyed and ["book", "id"],
        "scope": table.scoped and ["book"],
        "max_retired": 1,
        "change_files": name in WITH_CHANGE_FILES and f"changes_{name}_*.csv",
        "system_time": name in WITH_SYSTEM_TIME and "recorded",
        "sequence": name in WITH_SEQUENCE and "seq",
        "deleted": name in (*WITH_CHANGE_FILES, *WITH_SYSTEM_TIME) and "op = 'D'",
    }
    for adaptor in table.adaptors:
        columns = FACT_COLUMNS[adaptor.fact] | {
            "kind": "kind",
            "amount": f"CAST(amount * {rules.factor} AS DECIMAL(18,2))",
        }
        written = {"entity": adaptor.entity, "columns": columns} | period
        if adaptor.reads_extract_time:
            columns["seen"] = "_extract_time"
        if adaptor.by_month:
            written |= {"split": "MONTHS", "valid_from": "split_from", "valid_to": "split_to"}
        if adaptor.fact is by_ref:
            written["where"] = "ref IS NOT NULL"
        if adaptor.fact is by_occurrence:  # the definition tells rows apart by all columns, so the adaptor reads all
            written["where"] = "concat(book, id, ref, tag) IS NOT NULL"
        if adaptor.precedence:
            written["precedence"] = adaptor.precedence
        settings["conform"].append(written)
    return settings | {setting: value for setting, value in optional.items() if value}


def as_csv(file):
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["book", "id", "ref", "kind", "amount", "starts", "ends", "recorded", "seq", "op", "tag"])
    for row in file.rows:
        amount, op = "1x" if row.fault == "unreadable" else row.amount, "D" if row.deleted else "U"
        writer.writerow([row.book, row.id, row.ref, row.kind, amount, row.start, row.end, row.at, row.seq, op, row.tag])
    return text.getvalue()


class Source:
    """One table's source system. Few values and few dates make repeats, returns and ties common."""

    def __init__(self, name, random):
        self.name, self.table, self.random = name, TABLES[name], random
        books = ["x", "y", "z"] if self.table.scoped else ["x", "y", None]
        self.keys = [(books[n % 3], f"k{n // 3}") for n in range(KEYS)]
        self.tags = 0

    def files(self):
        """Every file that it will send, in the order of their times."""
        random, files = self.random, []
        state = {key: self.draw_snapshot_rows(key) for key in self.keys}
        usual = dict(state)
        for day in sorted(random.sample(SYSTEM_DAYS[1:], 7)):
            changes = self.name in WITH_CHANGE_FILES and self.chance(0.55)
            if self.table.extract == "snapshot" and (not changes or self.chance(0.4)):
                for key in self.keys:
                    if self.chance(0.2):
                        state[key] = random.choice(
                            [[], usual[key], usual[key], self.draw_snapshot_rows(key), state[key][:1]]
                        )
                absent = random.choice(["x", "y", "z", "none"]) if self.table.scoped else "none"
                rows = [row for key, rows in state.items() if key[0] != absent for row in rows]
                files += self.parts(day, rows + self.keyless_fault(0.25), False)
            if changes or self.table.extract != "snapshot":
                rows = [row for key in self.keys if self.chance(0.3) for row in self.change(key, day)]
                files += self.parts(day, rows + self.keyless_fault(0.2), changes)
        return files

    def resent(self, file, waivers):
        """The file with some rows that now fail or tie, and often with a few keys dropped, changed or added."""
        random = self.random
        if self.chance(0.1):
            return replace(file, rows=())
        touched = random.sample(self.keys, KEYS // 6) if self.chance(0.7) else []
        rows = [row for row in file.rows if (row.book, row.id) not in touched]
        if self.chance(0.7):
            rows = [row for row in rows if row.fault != "no key"]
        snapshot = self.table.extract == "snapshot" and not file.changes
        for key in touched[::2]:
            rows += self.draw_snapshot_rows(key) if snapshot else self.change(key, file.time)
        # Discarding a delete frees its rivals only in a file in force, so one decision must not cover both versions.
        rows = [replace(row, tag=self.tag()) if row.deleted and row.tag not in waivers else row for row in rows]
        share = 0.1 if self.table.keyed else random.choice([0, 0.02])
        rows = [damaged for row in rows for damaged in (self.damage_row(row) if self.chance(share) else [row])]
        if self.table.extract != "patch" and self.name in (*WITH_SYSTEM_TIME, *WITH_SEQUENCE):
            rows = self.replace_inverted_rows(rows)
        return replace(file, rows=tuple(rows + self.keyless_fault(0.2)))

    def replace_inverted_rows(self, rows):
        """No adaptor sees a row that another overtakes at once, so its hold would depend on the order of arrival."""
        unreadable = {"amount": None, "start": EDGES[0], "end": EDGES[1], "fault": "unreadable"}
        return [replace(row, tag=self.tag(), **unreadable) if row.fault == "inverted" else row for row in rows]

    def damage_row(self, row):
        """Return the rows that replace `row` in a faulty resend: one that fails, or two that tie."""
        if row.fault or row.deleted:
            return [row]
        return [row, replace(row, amount=77)] if self.table.keyed and self.chance(0.3) else [self.add_fault(row)]

    def draw_snapshot_rows(self, key):
        """Return a key's timeline or, where rows have a sequence, perhaps two."""
        if self.name not in WITH_SEQUENCE:
            return self.timeline(key)
        sequences = self.random.sample(SEQUENCES, self.random.choice([1, 1, 2]))
        rows = [replace(row, seq=sequence) for sequence in sequences for row in self.timeline(key)]
        return self.replace_inverted_rows(rows) if sequences[1:] else rows

    def parts(self, day, rows, changes):
        self.random.shuffle(rows)
        stem = f"{'changes_' * changes}{self.name}_{day}"
        cut = self.random.randrange(len(rows) + 1) if self.chance(0.25) else None
        parts = {"a": rows} if cut is None else {"a": rows[:cut], "b": rows[cut - self.chance(0.5) * min(cut, 2) :]}
        return [File(self.name, f"{stem}_{part}.csv", day, tuple(rows), changes) for part, rows in parts.items()]

    def chance(self, share):
        return self.random.random() < share

    def tag(self):
        self.tags += 1
        return f"{self.name}-{self.tags}"

    def keyless_fault(self, share):
        if not self.table.keyed or not self.chance(share):
            return []
        return [Row(None, None, None, "p", 10, EDGES[0], EDGES[1], fault="no key", tag=self.tag())]

    def row(self, key, start, end):
        random = self.random
        ref = random.choice([None, f"r{key[1]}{key[0]}", f"r{key[1]}{key[0]}", f"r{key[1]}"])
        row = Row(*key, ref, random.choice("pppppqu"), random.choice([10, 10, 10, 100, 100, None]), start, end)
        return self.add_fault(row) if self.chance(0.07 if self.table.keyed else 0.005) else row

    def add_fault(self, row):
        random = self.random
        fault = random.choice(["unreadable", "inverted", *["checked"] * (self.name in CHECKED)])
        spoilt = {
            "unreadable": {"amount": None},
            "inverted": {"start": EDGES[2], "end": random.choice(EDGES[:3])},
            "checked": {"amount": REFUSED_AMOUNT},
        }
        return replace(row, fault=fault, tag=self.tag(), **spoilt[fault])

    def timeline(self, key):
        random = self.random
        edges = EDGES if self.name == "mixed" else [None, *EDGES, None]  # a split needs both ends

        def periods(count):
            cuts = [edges[n] for n in sorted(random.sample(range(len(edges)), count + 1))]
            return pairwise(cuts)

        rows = [self.row(key, *period) for period in periods(random.choice([1, 1, 2, 3]))]
        if self.chance(0.12):  # it may overlap, and then it may disagree
            rows += [replace(row, tag=row.tag or self.tag()) for row in (self.row(key, *p) for p in periods(1))]
        return rows + rows[:1] * self.chance(0.12)

    def change(self, key, day):
        """One statement of a key or, where rows carry their own time, several."""
        random, rows = self.random, []
        for _ in range(random.choice([1, 1, 2, 3]) if self.name in WITH_SYSTEM_TIME else 1):
            said = self.timeline(key)
            if self.table.extract != "append" and self.chance(0.2):
                gone = Row(*key, start=said[0].start, end=said[0].end, deleted=True, tag=self.tag())
                said = said if said[0].fault else [gone, *said[:1] * self.chance(0.25)]
            when = {}
            if self.name in WITH_SYSTEM_TIME:
                when["at"] = random.choice([None, day, *[d for d in SYSTEM_DAYS[1:] if d <= day][-4:]])
                if self.chance(0.02):
                    when |= {"at": FAR_FUTURE, "fault": "future", "tag": self.tag()}
            if self.name in WITH_SEQUENCE:
                when["seq"] = random.choice(SEQUENCES)
            rows += [replace(row, **when) if not (row.fault and "fault" in when) else row for row in said]
        return rows
