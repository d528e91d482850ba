"""What is open for a source. Asset checks and `crisp status` report the same outcomes."""

from collections.abc import Callable
from dataclasses import dataclass
from zoneinfo import ZoneInfo

from crisp_assets.audit.freshness import late_feeds
from crisp_assets.audit.listings import file_states
from crisp_assets.audit.row_labels import compute_key_digest, get_row_labels
from crisp_assets.conform.stages import has_news
from crisp_assets.errors import UpgradeRequiredError
from crisp_assets.identity.checks import idle_decisions, large_clusters
from crisp_assets.programme.personal import is_personal
from crisp_assets.programme.programme import Programme
from crisp_assets.publish.sources import unknowns
from crisp_assets.silver import archive, holds
from crisp_assets.silver.archive_checks import check_archive
from crisp_assets.silver.table import SilverTable, silver_tables
from crisp_assets.warehouse import ledger
from crisp_assets.warehouse.clock import get_time_ahead
from crisp_assets.warehouse.database import Warehouse
from crisp_assets.warehouse.line_ends import escape_line_ends
from crisp_assets.warehouse.releases import drift
from crisp_assets.warehouse.sql import Sql, among, inline_table

SHOWN, HOLDS_SHOWN = 5, 100


@dataclass(frozen=True)
class Outcome:
    """A check passes when it has no problems. A problem names files, lines, rules and keys, never a personal value."""

    failing: int = 0
    problems: tuple[str, ...] = ()
    next_step: str = ""
    held: int = 0
    same_while: tuple[str, ...] = ()  # what makes it the same problem, if its words may change while it lasts
    hold_ids: tuple[int, ...] = ()  # the first of them, in the order in which `problems` lists their rows

    def __post_init__(self) -> None:
        object.__setattr__(self, "problems", tuple(map(escape_line_ends, self.problems)))


@dataclass(frozen=True)
class SourceCheck:
    name: str
    asset: str  # the stage whose asset it is on
    description: str
    evaluate: Callable[[Warehouse, str], Outcome]
    warns: bool = False  # it points to something worth a look, and not to a fault


def source_checks(programme: Programme) -> list[SourceCheck]:
    asset = {"silver": "silver", "adaptor": "conform", "conform": "load_ready"}
    return [
        *BUILT_IN_CHECKS,
        *(IDENTITY_CHECKS if programme.identity else ()),
        *(
            SourceCheck(
                check.rule_id,
                asset[check.runs_on],
                f"{check.kind} on {check.table} ({check.file}, line {check.line}); on failure: {check.on_failure}.",
                _holds(t"rule_id = {check.rule_id} AND stage IN ('check', 'conform')"),
            )
            for check in programme.checks
        ),
    ]


def overview(warehouse: Warehouse) -> tuple[Sql, list[str]]:
    """A row for each source, and the open problems in words."""
    check_archive(warehouse)
    rows, problems = [], [str(UpgradeRequiredError())] * ledger.needs_upgrade(warehouse.engine)
    for source in warehouse.programme.sources:
        outcomes = {check.name: check.evaluate(warehouse, source) for check in source_checks(warehouse.programme)}
        problems += [
            p if name in ("rules_released", "clock_consistent") else f"{source}: {p}"
            for name, o in outcomes.items()
            for p in o.problems
        ]
        if has_news(warehouse, source, checks_too=False):
            problems.append(
                f"{source}: its last load did not finish, or was stopped. `crisp run` carries on from there."
            )
        times = [step.time for silver in silver_tables(warehouse, source).values() for step in silver.plan]
        loaded = warehouse.engine.value(
            t"SELECT max(warehouse_time) FROM crisp_ledger.load WHERE source_system = {source}"
        )
        counts = [
            outcomes[name].failing for name in ("values_known", "extracts_admitted", "files_readable", "rules_released")
        ]
        rows.append(
            [
                source,
                max(times, default=None),
                loaded,
                warehouse.release_id,
                sum(o.held for o in outcomes.values()),
                *counts,
            ]
        )
    columns = {"source_system": "VARCHAR", "latest_extract": "TIMESTAMPTZ", "last_load": "TIMESTAMPTZ"}
    columns |= dict.fromkeys(("release", "held", "unmapped", "waiting", "refused", "drifted_files"), "BIGINT")
    return t"FROM {inline_table(columns, rows)}", list(dict.fromkeys(problems))


_REFUSED = "Replace the file, remove it from landing/, or change the rules."
_WAITING = "Wait for the rest, have it resent, or let it in with `crisp accept ID`."


def _drift(warehouse: Warehouse, source: str) -> Outcome:
    files = drift(warehouse.home, warehouse.release_id)
    problems = (f"rules_data has edits that are not in release {warehouse.release_id}: {', '.join(files)}",)
    next_step = "Put them in force with `crisp rules release`."
    return Outcome(len(files), problems, next_step, same_while=(str(warehouse.release_id),)) if files else Outcome()


def _check_clock(warehouse: Warehouse, source: str) -> Outcome:
    if (time := get_time_ahead(warehouse.engine)) is None:
        return Outcome()
    problem = f"warehouse time has reached {time:%Y-%m-%d %H:%M} UTC, which is ahead of this machine's clock"
    next_step = (
        "If the clock is wrong, correct it. If it was ahead during an earlier run, restore a backup from before that "
        "run, or carry on: loads are complete and in order, but have that warehouse time until the clock passes it."
    )
    return Outcome(1, (problem,), next_step)


def _late(warehouse: Warehouse, source: str) -> Outcome:
    problems = []
    for late in late_feeds(warehouse, source):
        zone = ZoneInfo(warehouse.programme.zone_of[late.name.split(".")[0]])
        last = f"the last came on {late.last.astimezone(zone):%Y-%m-%d %H:%M}" if late.last else "none has ever come"
        problems.append(
            f"{late.name} is late: an extract was due by {late.due.astimezone(zone):%Y-%m-%d %H:%M %Z}, and {last}"
        )
    return Outcome(
        len(problems), tuple(problems), "Ask the source for it. If it is in landing/, run the source's load."
    )


def _files(wanted: str, next_step: str) -> Callable[[Warehouse, str], Outcome]:
    def evaluate(warehouse: Warehouse, source: str) -> Outcome:
        problems = tuple(
            f"{file.feed}/{file.name} (E{file.extract_id}) is {state}: {why}"
            for silver in silver_tables(warehouse, source).values()
            for file, state, why in file_states(silver)
            if state == wanted
        )
        return Outcome(len(problems), problems, next_step)

    return evaluate


def _holds(which: Sql) -> Callable[[Warehouse, str], Outcome]:
    def evaluate(warehouse: Warehouse, source: str) -> Outcome:
        tables = among(t"feed || '.' || table_name", (table.label for table in warehouse.programme.tables(source)))
        failed = t"""(
            FROM (
                SELECT feed, table_name, row_id, rule_id, stage, message, hold_id
                FROM crisp_ledger.hold WHERE {holds.OPEN}
                UNION ALL SELECT feed, table_name, row_id, rule_id, 'check', message, NULL FROM crisp_ledger.finding
            ) WHERE {tables} AND {which}
        )"""
        groups = warehouse.engine.rows(t"""
            SELECT rule_id, hold_id IS NOT NULL, message, count(DISTINCT row_id), arg_min(place, row_id),
                feed, table_name, min(struct_pack(hold_id, row_id), {HOLDS_SHOWN})
            FROM {failed}, LATERAL (
                SELECT file.feed || '/' || name || ':' || {archive.line_of(t"row_id")} AS place
                FROM crisp_ledger.file WHERE file_id = {archive.file_of(t"row_id")}
            )
            GROUP BY ALL ORDER BY 4 DESC, 1, 2, 3, 5
        """)
        problems, same_while, hold_ids = list[str](), list[str](), list[int]()
        for rule, is_held, message, count, place, feed, table, first_rows in groups:
            silver = SilverTable(warehouse, warehouse.programme.feeds[feed].tables[table])
            rows = t"""(
                SELECT row_id AS _row_id FROM {failed} WHERE {ledger.about(silver.spec)} AND rule_id = {rule}
                    AND (hold_id IS NOT NULL) = {is_held} AND message IS NOT DISTINCT FROM {message}
            )"""
            is_shown, verb = len(problems) < SHOWN, "holds" if is_held else "reports"
            listed = _list_rows(silver, first_rows) if is_shown else f"first at {place}"
            problems.append(f"{rule} {verb} {plural(count, 'row')}: {message}; {listed}")
            # Each extract may bring the same keys' bad rows again.
            digest = compute_key_digest(silver, rows) if is_shown else None
            same_while.append(f"{rule} {verb} {message} {digest or (count, place)}")
            hold_ids += [row["hold_id"] for row in first_rows if is_held]
        held = sum(count for _, is_held, _, count, *_ in groups if is_held)
        failing = sum(group[3] for group in groups)
        next_step = f"See the rows with `crisp held{'' if held == failing else ' --all'}`."
        return Outcome(failing, tuple(problems), next_step, held, tuple(same_while), tuple(hold_ids[:HOLDS_SHOWN]))

    return evaluate


def _list_rows(silver: SilverTable, rows: list[dict[str, int]]) -> str:
    """Describe the first of `rows`, each beside the id of its hold if it has one."""
    labels = get_row_labels(silver, [row["row_id"] for row in rows[:SHOWN]])
    listed = [f"hold {row['hold_id']} " * bool(row["hold_id"]) + f"at {labels[row['row_id']]}" for row in rows[:SHOWN]]
    return ", ".join(listed) + ", …" * (len(rows) > SHOWN)


def _unknown(warehouse: Warehouse, source: str) -> Outcome:
    groups = warehouse.engine.rows(t"""
        SELECT entity, column_name, sum(facts), list(DISTINCT native ORDER BY native) FILTER (native IS NOT NULL)
        FROM {unknowns(warehouse, source)} GROUP BY ALL ORDER BY 4 IS NULL, 1, 2
    """)
    problems = []
    for entity, column, facts, natives in groups:
        personal = is_personal(warehouse.programme, entity, column)
        listed = (
            ""
            if personal or not natives
            else f": {', '.join(map(repr, natives[:SHOWN]))}{', …' * (len(natives) > SHOWN)}"
        )
        cause = f"unmapped natives{listed}" if natives else "no rule decides it, or it depends on an unmapped native"
        problems.append(f"{entity}.{column} is unknown on {plural(facts, 'row')}: {cause}")
    # A decision that an unmapped native spoilt is the same problem again.
    unmapped = sum(facts for _, _, facts, natives in groups if natives) or sum(group[2] for group in groups)
    # More rows with the same natives are the same problem. How many natives there are gives none of them away.
    same_while = tuple(
        f"{entity}.{column} {len(natives or ())} {problem.partition(': ')[2]}"
        for (entity, column, _, natives), problem in zip(groups, problems, strict=True)
    )
    return Outcome(unmapped, tuple(problems), "`crisp rules unmapped` lists the map rows to add.", 0, same_while)


def _large_clusters(warehouse: Warehouse, source: str) -> Outcome:
    problems = tuple(
        f"{entity} identity {identity_id} has {size:,} parties"
        for entity, identity_id, size in large_clusters(warehouse, source)
    )
    next_step = "See them with `crisp identity explain ENTITY --id ID`. If they are one, raise `max_cluster`."
    return Outcome(len(problems), problems, next_step)


def _idle_decisions(warehouse: Warehouse, source: str) -> Outcome:
    problems = tuple(
        f"identity_decision.csv:{line} names a party that {source} has never had"
        for line in idle_decisions(warehouse, source)
    )
    return Outcome(len(problems), problems, "Check the key: a spreadsheet may have dropped its leading zeros.")


BUILT_IN_CHECKS = (
    SourceCheck("rules_released", "silver", "rules_data is the same as the release in force.", _drift),
    SourceCheck("clock_consistent", "silver", "The clock is not far behind warehouse time.", _check_clock),
    SourceCheck("feeds_fresh", "silver", "No feed is overdue by `late_after` in operations.yaml.", _late),
    SourceCheck("files_readable", "silver", "No landed file was refused.", _files("refused", _REFUSED)),
    SourceCheck("extracts_admitted", "silver", "No extract waits at a guard.", _files("waiting", _WAITING)),
    SourceCheck(
        "rows_readable", "silver", "Every row has a key, a time and readable values.", _holds(t"stage = 'row'")
    ),
    SourceCheck("rows_adaptable", "conform", "The adaptors can use every row.", _holds(t"stage = 'adaptor'")),
    SourceCheck("rows_agree", "load_ready", "No rows tie over a fact.", _holds(t"stage = 'tie'")),
    SourceCheck("values_known", "load_ready", "Every native has a code, and every rule an outcome.", _unknown),
)
IDENTITY_CHECKS = (
    SourceCheck("clusters_plausible", "identity", "No identity is implausibly large.", _large_clusters, warns=True),
    SourceCheck("decisions_apply", "identity", "Stewards' decisions name known parties.", _idle_decisions, warns=True),
)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
