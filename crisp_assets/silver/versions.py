"""Building a table's plan from the ledger, with the earlier versions of each extract that a resend has replaced."""

from collections import defaultdict
from dataclasses import replace

from crisp_assets.programme.feeds import Table
from crisp_assets.silver import archive
from crisp_assets.silver.extracts import File, Files, Plan, Step, Version, latest_versions, lineage
from crisp_assets.warehouse.engine import Engine
from crisp_assets.warehouse.ledger import about

OVERRIDE_EVENT = "overrides"  # its subject is a file whose keys take precedence over the other files of its extract


def build_plan(engine: Engine, table: Table, files: Files, zone: str, blind_file_ids: set[int]) -> Plan:
    """Return the extracts in force, in system-time order."""
    extracts = defaultdict(list)
    for file in latest_versions(files.values(), "admitted"):
        extracts[file.extract_id].append(file)
    overriding_ids = read_event_files(engine, table, OVERRIDE_EVENT) if any(f[1:] for f in extracts.values()) else []
    precedence = {files[file_id].slot_id: rank for rank, file_id in enumerate(overriding_ids, 1)}
    steps = []
    for extract_id, members in extracts.items():
        members.sort(key=lambda file: (precedence.get(file.slot_id, 0), file.slot_id))
        # An overriding file is a later step at the same time, so it speaks only for its own keys.
        overriding = [file for file in members[1:] if file.slot_id in precedence]
        file_ids = tuple(sorted(file.file_id for file in members if file not in overriding))
        time, snapshot = members[0].time(zone), table.extract == "snapshot" and not members[0].changes
        steps.append(Step(extract_id, time, snapshot, file_ids, snapshot and not blind_file_ids.isdisjoint(file_ids)))
        steps += [Step(extract_id, time, False, (file.file_id,)) for file in overriding]
    steps.sort(key=lambda step: (step.time, not step.snapshot, step.extract_id))
    return _attach_needed_versions(engine, table, files, steps) if len(files) > len(steps) else steps


def list_earlier_versions(engine: Engine, table: Table, files: Files, plan: Plan) -> list[tuple[Version, ...]]:
    """Return, for each step of `plan`, the other sets of files that earlier loads had in force for it, newest first."""
    by_slot = defaultdict(list)
    for file in files.values():
        if file.loaded and file.state in ("admitted", "waiting"):
            by_slot[file.extract_id, file.slot_id].append(file)
    load_ids = dict(engine.rows(t"SELECT unnest(file_ids), load_id FROM crisp_ledger.load"))
    found = []
    for step in plan:
        loaded = [
            file
            for file_id in step.files
            for file in by_slot[step.extract_id, files[file_id].slot_id]
            if file.file_id == file_id or (file.file_id < file_id and _has_required_columns(table, file))
        ]
        versions = (
            tuple(sorted({file.slot_id: file.file_id for file in loaded if load_ids[file.file_id] <= load_id}.values()))
            for load_id in sorted({load_ids[file.file_id] for file in loaded}, reverse=True)
        )
        found.append(tuple(version for version in dict.fromkeys(versions) if version != step.files))
    return found


def _attach_needed_versions(engine: Engine, table: Table, files: Files, plan: Plan) -> Plan:
    """Set each step's `earlier`. A version without holds replaces all before it, so those are never read again."""
    held_file_ids = set(
        engine.column(t"""
            SELECT DISTINCT {archive.file_of(t"row_id")} FROM crisp_ledger.hold
            WHERE {about(table)} AND (decision IS NULL OR decision = 'discard')
        """)
    )
    if not held_file_ids:
        return plan
    steps = []
    for step, earlier in zip(plan, list_earlier_versions(engine, table, files, plan), strict=True):
        count = 0
        while count < len(earlier) and not held_file_ids.isdisjoint(lineage(files, (step.files, *earlier)[count])):
            count += 1
        steps.append(replace(step, earlier=earlier[:count]))
    return steps


def read_event_files(engine: Engine, table: Table, kind: str) -> list[int]:
    """Return the id of the file that is the subject of each event of `kind`, oldest event first."""
    query = t"SELECT subject FROM crisp_ledger.event WHERE {about(table)} AND kind = {kind} ORDER BY event_id"
    return [int(subject.removeprefix("F")) for subject in engine.column(query)]


def _has_required_columns(table: Table, file: File) -> bool:
    """A release checks the headers of files in force only, so a replaced file may lack a column that is now read."""
    required = (column for column in table.columns if column not in table.optional)
    return all(archive.header_for(table, column, file.columns or ()) for column in required)
