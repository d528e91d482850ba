"""Puts generated files and decisions through the product, and keeps what the definition needs to know of them."""

import hashlib
from collections import Counter, defaultdict
from contextlib import ExitStack, contextmanager
from datetime import date

from crisp_assets.conform import stages
from crisp_assets.governance import decisions, releasing
from crisp_assets.publish.reconciliation import reconciliation
from crisp_assets.silver.intake import take_in
from crisp_assets.warehouse import ledger
from crisp_assets.warehouse.database import open_warehouse
from crisp_assets.warehouse.sql import trusted
from tests.history import generated
from tests.history.definition import Definition
from tests.history.generated import ENTITIES, SYSTEM_DAYS, TABLES, VALID_DAYS

SOURCE = "SRC"


def digest(file):
    return hashlib.sha256(generated.as_csv(file).encode()).hexdigest()


class Driver(ExitStack):
    def __init__(self, project, tables, rules, strict):
        super().__init__()
        self.project, self.releases = project, [(rules, strict)]
        self.tables, self.entities = {name: TABLES[name] for name in tables}, generated.entities_of(tables)
        self.versions = defaultdict(list)  # by name, each version that is not retracted
        self.landed = {}  # by name and digest, every version
        self.load_numbers, self.load_count = {}, 0  # by file, how many loads came before it
        self.waivers = {}
        generated.write_rules(project, self.tables, rules, strict)
        releasing.ensure_release(project.home)
        self.warehouse = self.enter_context(open_warehouse(project.home))

    @contextmanager
    def closed(self):
        """For commands, which open the warehouse themselves."""
        self.close()
        yield self.project
        self.warehouse = self.enter_context(open_warehouse(self.project.home))

    def sql(self, query):
        return self.warehouse.engine.rows(trusted(query))

    def in_force(self, table=None):
        return [files[-1] for files in self.versions.values() if files and table in (None, files[-1].table)]

    def list_extracts(self):
        """Return each extract's versions, newest first: its files that were in force together after some load."""
        extracts = defaultdict(list)
        for file in (file for files in self.versions.values() for file in files):
            extracts[file.table, file.time, file.changes].append(file)
        return [
            [
                tuple({file.name: file for file in files if self.load_numbers[file] <= number}.values())
                for number in sorted({self.load_numbers[file] for file in files}, reverse=True)
            ]
            for files in extracts.values()
        ]

    def land(self, file):
        self.project.land(f"{generated.feed_of(file.table)}/{file.name}", generated.as_csv(file))
        self.versions[file.name].append(file)
        self.landed[file.name, digest(file)] = file
        self.load_numbers[file] = self.load_count

    def retract(self, file, whole_extract):
        extract_id, file_id = self.sql(f"""
            SELECT extract_id, file_id FROM crisp_ledger.file WHERE name = '{file.name}' AND state = 'admitted'
            ORDER BY file_id DESC
        """)[0]
        decisions.retract(self.warehouse, f"E{extract_id}" if whole_extract else f"F{file_id}", "wrong")
        self.versions[file.name].pop()
        for other in self.landed.values():
            if whole_extract and (other.table, other.time, other.changes) == (file.table, file.time, file.changes):
                self.versions[other.name].clear()

    def held(self):
        """The id, the generated row and whether it can be loaded, for each undecided hold of a tagged row."""
        holds = self.sql("""
            SELECT hold_id, name, sha256, row_id & 4294967295, loadable FROM crisp_ledger.hold
            JOIN crisp_ledger.file ON file_id = row_id >> 32 WHERE decision IS NULL AND stage <> 'tie' ORDER BY hold_id
        """)
        rows = [(hold, self.landed[name, sha].rows[line - 2], loadable) for hold, name, sha, line, loadable in holds]
        return [(hold, row, loadable) for hold, row, loadable in rows if row.tag and (row.fault or row.deleted)]

    def waive(self):
        """Settles the holds of the rows in `waivers`, and says whether there were any."""
        held, found = self.held(), False
        for verb in ("load", "discard"):
            ids = [n for n, row, can in held if self.waivers.get(row.tag) == verb and (can or verb == "discard")]
            if ids:
                decisions.waive(self.warehouse, ids, verb == "load", "checked")
                found = True
        return found

    def load(self):
        """Loads what is new. A waived row that comes again in another file is waived again."""
        warehouse = self.warehouse
        self.load_count += 1
        self.waive()
        take_in(warehouse, SOURCE)
        while True:
            stages.conform(warehouse, SOURCE)
            for rule_pass in warehouse.programme.passes:
                stages.run_pass(warehouse, SOURCE, rule_pass.pass_name)
            load = stages.load_ready(warehouse, SOURCE)
            assert not load.violations
            assert load.counts.unaccounted == 0, load.counts
            if not self.waive():
                return load

    def release(self, rules, strict):
        with self.closed() as project:
            generated.write_rules(project, self.tables, rules, strict)
            releasing.release(project.home, "changed")
        self.releases.append((rules, strict))

    def rollback(self, number):
        with self.closed() as project:
            releasing.release(project.home, "as it was", restores=number)
        self.releases.append(self.releases[number - 1])
        assert self.warehouse.release_id == len(self.releases)

    def now(self):
        return ledger.present_time(self.warehouse.engine)

    def expected(self):
        definition = Definition(self.tables, self.list_extracts(), self.waivers, self.releases[-1][0], VALID_DAYS)
        return Counter(
            (entity, *_named(entity, fact), valid, system, *values)
            for entity, fact, valid, system, values in definition.answers(SYSTEM_DAYS)
        )

    def answers(self, warehouse_at=None):
        """What Span says at every valid and system day."""
        self.warehouse.engine.use_zone("UTC")
        at = f"TIMESTAMPTZ '{warehouse_at}'" if warehouse_at else "NULL"
        reads = [
            f"""SELECT '{name}', a, b, v, s, kind_native, kind, amount, CAST(seen AS DATE)
            FROM points, span.{name}_at(valid_at := v, system_at := s, warehouse_at := {at})"""
            for name in self.entities
        ]
        points = f"FROM {_days(VALID_DAYS)} AS valid(v), {_days(SYSTEM_DAYS)} AS known(s)"
        rows = self.sql(f"WITH points AS ({points}) {' UNION ALL '.join(reads)}")
        return Counter((entity, *_named(entity, (a, b)), *rest) for entity, a, b, *rest in rows)

    def reconciled(self):
        """The rows and the amount on each line of the reconciliation."""
        with self.warehouse.engine.scratch():
            lines = reconciliation(self.warehouse, [SOURCE])
            return self.warehouse.engine.rows(t"SELECT line, sum(rows), sum(amount) FROM ({lines}) GROUP BY line")

    def stored(self):
        """By entity and id, each accepted row: what never changes, and its stamped close."""
        reads = [
            f"""SELECT '{name}', assertion_id, CAST(struct_pack(*COLUMNS(* EXCLUDE (system_to, warehouse_to))) AS TEXT),
                [epoch_us(system_to), epoch_us(warehouse_to)] FROM sp_core_conform.{name}"""
            for name in self.entities
        ]
        self.warehouse.engine.use_zone("UTC")
        return {(entity, number): rest for entity, number, *rest in self.sql(" UNION ALL ".join(reads))}

    def present_versions(self):
        """Each assertion that is not withdrawn, with the earliest of its closes."""
        reads = [
            f"""SELECT '{name}', a, b, kind_native, kind, amount, seen, valid_from, valid_to, system_from,
            least(system_to, (
                SELECT min(system_from) FROM sp_core_conform.{name} AS tombstone
                WHERE record_kind = 'TOMBSTONE_CLOSE' AND tombstone.supersedes_assertion_id = assertion.assertion_id
            )) AS ended FROM sp_core_conform.{name} AS assertion WHERE record_kind = 'ASSERTION'"""
            for name in self.entities
        ]
        return Counter(
            self.sql(f"""
                SELECT CAST(COLUMNS(*) AS TEXT) FROM ({" UNION ALL ".join(reads)})
                WHERE ended IS NULL OR system_from < ended
            """)
        )


def _days(days: list[date]):
    return f"unnest([{', '.join(f'DATE {day.isoformat()!r}' for day in days)}])"


def _named(entity, fact):
    """A `_row_key` is opaque, so such facts are only counted."""
    return (None, None) if ENTITIES[entity] is generated.by_occurrence else fact
