"""Reading sample extracts, and grouping them into tables by their names and headers."""

import calendar
import glob
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count, takewhile
from pathlib import Path, PurePosixPath

import pyarrow as pa

from crisp_assets.errors import RefusedFile
from crisp_assets.onboarding.layouts import list_alternative_layouts
from crisp_assets.programme.feeds import Feed, Layout, Table
from crisp_assets.programme.names import PLAIN_NAME, snake_case
from crisp_assets.silver import landing
from crisp_assets.silver.readers import open_rows
from crisp_assets.silver.readers.rows import Trailer
from crisp_assets.warehouse.engine import Engine
from crisp_assets.warehouse.line_ends import escape_line_ends
from crisp_assets.warehouse.sql import Sql, joined

_MONTHS = "|".join(filter(None, (*calendar.month_name, *calendar.month_abbr)))
_VARYING = re.compile(rf"(?<![a-z])(?:{_MONTHS})(?=[-_ ]?\d\d)|\d{{4,}}|(?<![a-z\d])\d+", re.IGNORECASE)
_STARS = re.compile(r"\*[-_. *]*\*")
_MARKS = ("-", "_", ".", " ", "/", "")
# In the order in which they are tried. Where the files fit several patterns of one group, the user must choose.
_TIME_PATTERNS: tuple[Sequence[str | None], ...] = (
    [None],
    [mark.join(parts) for mark in _MARKS for parts in (("%d", "%m", "%Y"), ("%m", "%d", "%Y"))],
    *([mark.join(parts)] for parts in (("%d", "%B", "%Y"), ("%d", "%b", "%Y")) for mark in _MARKS),
    *([mark.join(parts)] for parts in (("%B", "%Y"), ("%b", "%Y"), ("%Y", "%m")) for mark in _MARKS),
)


@dataclass(frozen=True)
class Sample:
    name: str  # as it would be within the feed's landing folder
    columns: list[str]
    rows: Sql  # as text, with `_line`, `_problem` and `_plain`
    layout: Layout
    discrepancy: str | None
    trailer: Trailer | None


@dataclass
class SampleTable:
    name: str
    files: str
    samples: list[Sample]
    time_from: str | None = None
    rows: Sql = t""  # the sound rows of all its samples, with `_extract`, which counts from 0 in order of time
    extracts: list[list[Sample]] = field(default_factory=list)
    doubts: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))  # by the setting concerned

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(column for sample in self.samples for column in sample.columns))

    @property
    def layout(self) -> dict[str, object]:
        return {name: value for s in self.samples for name, value in s.layout.model_dump(exclude_defaults=True).items()}

    @property
    def optional(self) -> list[str]:
        return [column for column in self.columns if any(column not in sample.columns for sample in self.samples)]


def sample_files(paths: Iterable[Path]) -> list[Path]:
    """A folder stands for the files in it."""
    found = set()
    for path in paths:
        inner = (p for p in path.rglob("*") if not landing.ignored(PurePosixPath(p.relative_to(path).as_posix())))
        found |= {p.absolute() for p in (inner if path.is_dir() else [path]) if not p.is_dir()}
    return sorted(found)


def landed_as(path: Path) -> tuple[str | None, str]:
    """The feed whose landing folder the file is in, if any, and its name there."""
    path = Path(landing.escape_undecodable_bytes(str(path)))
    if "landing" in (folders := path.parts[:-2]):
        feed, *rest = path.parts[len(folders) - folders[::-1].index("landing") :]
        return feed, "/".join(rest)
    return None, f"{path.parent.name}/{path.name}" if landing.ISO_TIME.fullmatch(path.parent.name) else path.name


def read_tables(engine: Engine, paths: list[Path], layout: Layout) -> list[SampleTable]:
    tables = _grouped([_read_with_best_layout(engine, path, layout) for path in paths])
    for table in tables:
        _date(table)
        parts = [
            t"SELECT *, {n} AS _extract FROM {s.rows}" for n, extract in enumerate(table.extracts) for s in extract
        ]
        table.rows = t"(FROM ({joined(' UNION ALL BY NAME ', parts)}) WHERE _problem IS NULL)"
        for sample in table.samples:
            if sample.discrepancy:
                table.doubts["control_totals"].append(f"{sample.name} would wait: {sample.discrepancy}")
            held, line, why = _count_problems(engine, sample)
            if held:
                why = why.removeprefix("malformed: ")
                table.doubts["files"].append(f"{sample.name} has {held:,} of its rows held. Line {line}: {why}")
    return tables


def _count_problems(engine: Engine, sample: Sample) -> tuple[int, int, str]:
    """Return the number of held rows, and the line and message of the first."""
    problems = t"SELECT count(*), min(_line), arg_min(_problem, _line) FROM {sample.rows} WHERE _problem NOTNULL"
    count, line, message = engine.rows(problems)[0]
    return count, line, message or ""


def _read_with_best_layout(engine: Engine, path: Path, layout: Layout) -> Sample:
    """Read with `layout`, and then with each setting that the reader's complaint names, until it has none."""
    try:
        best = _read(engine, path, layout)
        complaint = _count_problems(engine, best)[2]
    except RefusedFile as refusal:
        for alternative in list_alternative_layouts(path, layout, str(refusal)):
            with suppress(RefusedFile):
                return _read_with_best_layout(engine, path, alternative)
        raise
    for alternative in list_alternative_layouts(path, layout, complaint):
        with suppress(RefusedFile):
            sample = _read(engine, path, alternative)
            if not _count_problems(engine, sample)[0]:
                return sample
    return best


def _read(engine: Engine, path: Path, layout: Layout) -> Sample:
    unknown = Table(feed="", name=path.stem, extract="snapshot", layout=layout)
    schema = pa.schema([("_line", pa.int64())])
    try:
        with open_rows(path, unknown, Feed(name="", tables={})) as rows:
            if not rows.columns:
                raise RefusedFile("it is empty, so it shows no columns")
            schema = pa.schema([*schema, *((name, pa.string()) for name in ("_problem", "_plain", *rows.columns))])
            batches = [batch.select(schema.names) for batch in rows.batches]
            engine.connection.register("sample", pa.Table.from_batches(batches, schema))
    except RefusedFile as refusal:
        advice = " Here, give --sheet, --encoding or --delimiter." * bool(
            re.search(r"layout\.(sheet|encoding|delimiter)", str(refusal))
        )
        raise RefusedFile(escape_line_ends(f"{path}: {refusal}.") + advice) from None
    kept = engine.temp("sample", t"FROM sample")
    filled = engine.rows(t"SELECT {[t'count({column:name})' for column in rows.columns]} FROM {kept}")[0]
    # A column with neither header nor values is a sheet's margin.
    columns = [c for c, values in zip(rows.columns, filled, strict=True) if values or not re.match(r"column_\d+$", c)]
    return Sample(landed_as(path)[1], columns, kept, layout, rows.discrepancy, rows.trailer)


def _shape(sample: Sample) -> str:
    """The file's name, with `*` for its time and numbers."""
    name = glob.escape(PurePosixPath(sample.name).name.removesuffix(".gz"))
    return _STARS.sub("*", _VARYING.sub("*", landing.ISO_TIME.sub("*", name)))


def _shared_shape(first: str, second: str) -> str:
    """The words that both start and end with, and `*` between."""

    def shared(ours: list[str], theirs: list[str]) -> list[str]:
        return [word for word, _ in takewhile(lambda pair: pair[0] == pair[1], zip(ours, theirs, strict=False))]

    ours, theirs = (re.findall(r"[^\W\d_]+|\[.\]|.", shape) for shape in (first, second))
    start = shared(ours, theirs)
    end = shared(ours[len(start) :][::-1], theirs[len(start) :][::-1])
    return _STARS.sub("*", "".join([*start, "*", *reversed(end)]))


def _grouped(samples: list[Sample]) -> list[SampleTable]:
    """Files are one table's if their names differ only in time, or if they start alike and have the same headers."""
    tables: list[SampleTable] = []
    for sample in samples:
        shape, columns = _shape(sample), set(sample.columns)
        for table in tables:
            if _fits(sample, table.files) and len(columns & set(table.columns)) > len(columns | set(table.columns)) / 2:
                break
            if columns == set(table.columns) and (shared := _shared_shape(table.files, shape))[0] != "*":
                table.files = shared
                break
        else:
            tables.append(table := SampleTable("", shape, []))
        table.samples.append(sample)
    for table in tables:
        name = snake_case(table.files.rpartition(".")[0] or table.files)[:80]
        name = name if PLAIN_NAME.fullmatch(name) else "extract"
        taken = {other.name for other in tables}
        table.name = next(n for number in count(1) if (n := name + f"_{number}" * (number > 1)) not in taken)
        _narrow(table, [sample for other in tables if other is not table for sample in other.samples])
    return tables


def _fits(sample: Sample, pattern: str) -> bool:
    return landing.matches(PurePosixPath(sample.name), pattern)


def _narrow(table: SampleTable, others: list[Sample]) -> None:
    """`policy_*.csv` would also take in the files of `policy_lines_*.csv`."""
    first = glob.escape(PurePosixPath(table.samples[0].name).name)
    for pattern in (table.files, table.files.replace("*", "[0-9]*", 1), landing.ISO_TIME.sub("[0-9]*", first)):
        if all(_fits(sample, pattern) for sample in table.samples) and not any(_fits(s, pattern) for s in others):
            table.files = pattern
            return
    table.doubts["files"].append("This pattern also matches the files of another table: narrow it")


def _date(table: SampleTable) -> None:
    """Finds how the files' names give their time, and groups them into extracts."""
    for patterns in _TIME_PATTERNS:
        readings = {pattern: extracts for pattern in patterns if (extracts := _extracts(table, pattern))}
        if readings:
            (table.time_from, table.extracts), *others = readings.items()
            table.doubts["time_from"] += [
                f"The names also fit {pattern}: check which is meant" for pattern, _ in others
            ]
            return
    table.time_from, table.extracts = "arrival", [table.samples]
    table.doubts["time_from"].append(
        "The names have no one date, so an extract's time is when it arrives. To load history in its own order, "
        "put a date such as 2025-01-31 in each name and remove this line"
    )


def _extracts(table: SampleTable, time_from: str | None) -> list[list[Sample]] | None:
    spec, by_time = Table(feed="", name=table.name, extract="snapshot", time_from=time_from), defaultdict(list)
    try:
        for sample in table.samples:
            by_time[landing.stated_time(sample.name, spec)[0]].append(sample)
    except RefusedFile:
        return None
    return [by_time[time] for time in sorted(by_time)] if all(1900 < t.year < 2100 for t in by_time) else None
