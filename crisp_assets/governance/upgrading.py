"""Bringing a warehouse of an earlier format up to this one.

A change in how crisp reads or derives is treated as a release. One transaction migrates the ledger, reads the landed
files again and restates what differs, at a new warehouse time. If it is killed, the warehouse is as it was.
"""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime

from crisp_assets.errors import UpgradeRequiredError, UsageError
from crisp_assets.governance.impact import Impact
from crisp_assets.governance.releasing import Change, Plan, attempt_release, finish_release
from crisp_assets.identity.membership import rescore_people
from crisp_assets.silver import archive, holds
from crisp_assets.silver.extracts import File, latest_versions
from crisp_assets.silver.intake import reread_landed_files
from crisp_assets.silver.recognition import has_current_reading
from crisp_assets.silver.table import silver_tables
from crisp_assets.warehouse import ledger, releases
from crisp_assets.warehouse.database import Warehouse, open_warehouse
from crisp_assets.warehouse.home import Home
from crisp_assets.warehouse.line_ends import escape_line_ends
from crisp_assets.warehouse.locks import sole_turn

_CURRENT, _NEEDS_APPROVAL = "current", "needs approval"
_REASON = "upgrade to this version of crisp"
_SIGN_SUFFIXES = ("pct", "gbp", "eur", "usd", "jpy", "inr")


def upgrade_warehouse(
    home: Home, keep: bool, allow_holds: bool = False, expected: str | None = None, reason: str | None = None
) -> Plan | None:
    """Upgrade under `rules_data`, or without `keep` only plan it. Return None if the format is current."""
    change = _Upgrade(home.rules_data, reason or _REASON, keep, allow_holds, expected)
    return _run_upgrade(home, change)


def upgrade_if_unchanged(home: Home) -> None:
    """Upgrade under the rules in force if that changes no answer. Otherwise raise UpgradeRequiredError.

    The outcome is kept in a work file, so that later runs neither open the database for it nor plan again.
    """
    if not (release_id := releases.pointed_release(home)):
        return
    outcome = home.folder("work") / f"format-{ledger.FORMAT_VERSION}"
    if not outcome.exists():
        rules = releases.get_readable_rules(home, release_id)
        try:
            _run_upgrade(home, _Upgrade(rules, _REASON, keep=True, must_change_nothing=True))
            verdict = _CURRENT
        except UsageError:
            with open_warehouse(home, any_format=True) as warehouse:
                verdict = _NEEDS_APPROVAL if ledger.needs_upgrade(warehouse.engine) else _CURRENT
        with suppress(OSError):
            outcome.write_text(verdict)
    if outcome.exists() and outcome.read_text() == _NEEDS_APPROVAL:
        with open_warehouse(home):  # it raises unless the upgrade has been made since
            outcome.write_text(_CURRENT)


def _run_upgrade(home: Home, change: _Upgrade) -> Plan | None:
    with sole_turn(home), open_warehouse(home, any_format=True) as warehouse:
        if not ledger.needs_upgrade(warehouse.engine):
            return None
        try:
            plan = attempt_release(warehouse, change)
        finally:
            if ledger.needs_upgrade(warehouse.engine):
                for file in change.reread_files:
                    archive.delete_archive(home, file)
        if change.keep:
            finish_release(warehouse, plan)
        return plan


class _FullImpact(Impact):
    def rejudged(self) -> set[str]:
        return {table.label for table in self.new.tables()}

    def rederived(self, source: str, doubtful: object) -> list[str]:
        return list(self.new.entities)


@dataclass
class _Upgrade(Change):
    must_change_nothing: bool = False
    reread_files: list[File] = field(default_factory=list)
    _holds_before: Counter[tuple[str, str]] = field(default_factory=Counter)

    def prepare(self, old: Warehouse, new: Warehouse) -> Impact:
        self._holds_before = Counter({key: count for key, count, _ in _count_open_holds(new)})
        ledger.migrate_tables(new.engine)
        for source in new.programme.sources:
            reread_landed_files(new, source, self.reread_files)
        _refuse_renamed_columns(new)
        return _FullImpact(old.programme, new.programme)

    def resolve_identities(self, new: Warehouse, when: datetime) -> int:
        return rescore_people(new, when)

    def review(self, new: Warehouse, plan: Plan) -> None:
        # A file that is read again has new row ids, so only the number of its holds can be compared.
        reported = {rule for rule, _, _ in plan.newly_held}
        for key, count, first in _count_open_holds(new) if self.reread_files else ():
            if count > self._holds_before[key] and key[1] not in reported:
                plan.newly_held.append((key[1], count - self._holds_before[key], first))
        tables = silver_tables(new).values()
        reread_ids = {file.file_id for file in self.reread_files}
        for silver in tables:
            in_force = {file.slot_id for file in silver.files.values() if file.state == "admitted"}
            plan.stopped_files += [
                f"{file.feed}/{file.name} would {'wait' if file.state == 'waiting' else 'be refused'}: "
                f"{file.waits_for or file.note}"
                for file in silver.files.values()
                if file.file_id in reread_ids and file.state != "admitted" and file.slot_id in in_force
            ]
        plan.reread_file_count = len(reread_ids)
        plan.absent_file_count = sum(
            not has_current_reading(file)
            for silver in tables
            for file in latest_versions(silver.files.values(), "refused", "waiting", "admitted")
            if file.state == "admitted" and not silver.spec.external
        )
        has_changes = any(map(any, plan.facts.values())) or plan.newly_held or plan.stopped_files or plan.moved_parties
        if self.must_change_nothing and has_changes:
            raise UpgradeRequiredError
        if (plan.newly_held or plan.stopped_files) and not self.allow_holds:
            causes = [f"{rule} would hold {count:,}, first at {first}" for rule, count, first in plan.newly_held]
            listed = "".join(f"\n  {cause}" for cause in (*causes, *plan.stopped_files))
            raise UsageError(
                f"This version reads rows that are already accepted more strictly:{listed}\nAdd the settings named to "
                "rules_data and run `crisp upgrade` again, or add --allow-holds. Nothing was upgraded."
            )


def _count_open_holds(warehouse: Warehouse) -> list[tuple[tuple[str, str], int, str]]:
    """List each table and rule, with its number of open holds and the file, line and message of the newest."""
    location = t"file.feed || '/' || name || ':' || {archive.line_of(t'row_id')} || ' (' || message || ')'"
    found = warehouse.engine.rows(t"""
        SELECT hold.feed || '.' || hold.table_name, rule_id, count(DISTINCT row_id), arg_max({location}, hold_id)
        FROM crisp_ledger.hold JOIN crisp_ledger.file ON file_id = {archive.file_of(t"row_id")}
        WHERE {holds.OPEN} GROUP BY 1, 2 ORDER BY 1, 2
    """)
    return [((label, rule), count, newest) for label, rule, count, newest in found]


def _refuse_renamed_columns(warehouse: Warehouse) -> None:
    """`Rate %` was archived as `rate` and is now `rate_pct`. In a file that is not read again it would be null."""
    for silver in silver_tables(warehouse).values():
        table = silver.spec
        for file in latest_versions(silver.files.values(), "admitted"):
            for column in table.columns:
                if has_current_reading(file) or archive.header_for(table, column, file.columns or ()):
                    continue
                for stem, _, suffix in (name.rpartition("_") for name in table.list_headers(column)):
                    if suffix in _SIGN_SUFFIXES and stem in (file.columns or ()):
                        raise UsageError(
                            f"feeds/{table.feed}.yaml: {escape_line_ends(file.name)} was archived with {column} "
                            f"under the name {stem}. "
                            f"Add {stem} to its `aliases` in the table {table.name}, or land the file again, and run "
                            "`crisp upgrade` again. Nothing was upgraded."
                        )
