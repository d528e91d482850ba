"""`operations.yaml`: how a programme is run. It is outside releases, and all of it is optional."""

# ruff: noqa: RUF012 (pydantic copies defaults)

import os
import re
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, PositiveInt, field_validator

from crisp_assets.programme.base import Names, Spec, from_text
from crisp_assets.programme.formats.folder import Folder
from crisp_assets.programme.formats.specs import build, entries, settings
from crisp_assets.programme.formats.yaml_file import Node, read_yaml
from crisp_assets.programme.problems import InvalidRules, Place, Problems, advice, nearest, quoted
from crisp_assets.programme.zones import zone_names

FILE = "operations.yaml"
# `crisp ui` points its servers to the last valid copy, so that a slip in the file stops neither loads nor alerts.
COPY_VARIABLE = "CRISP_OPERATIONS_FOLDER"
LOCAL_CLUSTER = "local-cluster"

_SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86_400, "week": 604_800, "weekday": 86_400}
_LONGEST = timedelta(days=36_525)


class InvalidOperations(InvalidRules):
    subject = FILE


@dataclass(frozen=True)
class Period:
    text: str
    length: timedelta
    weekdays: bool  # Saturdays and Sundays do not count

    @classmethod
    def parse(cls, text: str) -> Self:
        match = re.fullmatch(r"(\d+(?:\.\d{1,2})?) *([a-z]+)", " ".join(text.lower().split()))
        short = {"s": "second", "sec": "second", "min": "minute", "h": "hour", "hr": "hour", "d": "day", "w": "week"}
        unit = match and (short.get(match[2]) or short.get(word := match[2].removesuffix("s"), word))
        if not match or unit not in _SECONDS:
            raise ValueError(f"{quoted(text)} is not a length of time, such as 26 hours, 8 days or 1.5 weekdays")
        if not 0 < (seconds := float(match[1]) * _SECONDS[unit]) <= _LONGEST.total_seconds():
            raise ValueError(f"{quoted(text)} must be more than nothing, and at most 100 years")
        return cls(match[0], timedelta(seconds=seconds), unit == "weekday")

    def after(self, start: datetime, zone: str) -> datetime:
        if not self.weekdays:
            return start + self.length
        time, left = start.astimezone(ZoneInfo(zone)), self.length
        while left:
            midnight = time.replace(hour=0, minute=0, second=0, microsecond=0) + timedelta(days=1)
            counted = min(left, midnight - time) if time.weekday() < 5 else timedelta()
            time, left = time + counted if counted else midnight, left - counted
        return time


def _zone(name: str) -> str:
    if name not in zone_names():
        # The nearest spelling to an abbreviation, such as MST for BST, is hours away.
        hint = advice(name, zone_names()) if len(name) > 4 else ", such as Europe/London"
        raise ValueError(f"{quoted(name)} is not an IANA zone{hint}")
    return name


type PeriodField = Annotated[Period, PlainValidator(from_text(Period, Period.parse), json_schema_input_type=str)]


class Schedule(Spec):
    cron: Annotated[str, AfterValidator(lambda text: " ".join(text.split()))]
    timezone: Annotated[str, AfterValidator(_zone)] | None = None


type ScheduleField = Annotated[
    Schedule,
    BeforeValidator(lambda v: {"cron": v} if isinstance(v, str) else v, json_schema_input_type=Schedule | str),
]


class EngineSettings(Spec):
    kind: Literal["duckdb", "spark"]
    remote: str = ""
    location: str = "warehouse/lake"  # a folder, from the programme's, or a URL
    sources_at_once: Annotated[PositiveInt, Field(le=32)] = 4

    @field_validator("remote")
    @classmethod
    def _remote(cls, remote: str) -> str:
        if remote != LOCAL_CLUSTER and not re.match(r"sc://[^/\s]|\$\{\w+\}$", remote):
            raise ValueError(f"this is neither {LOCAL_CLUSTER} nor an address such as sc://spark.example.com:15002")
        return remote


class Limits(Spec):
    memory: str | None = None
    threads: PositiveInt | None = None

    @field_validator("memory")
    @classmethod
    def _size(cls, text: str | None) -> str | None:
        match = re.fullmatch(r"(\d{1,6}(?:\.\d{1,2})?) ?([MGT]i?)B?", " ".join((text or "").split()), re.IGNORECASE)
        if not match or not float(match[1]):
            raise ValueError(f"{quoted(str(text))} is not a size, such as 4GB or 512MiB")
        return f"{match[1]}{match[2]}B"


class Operations(Limits):
    engine: EngineSettings | None = None
    schedules: dict[str, ScheduleField] = {}  # by source system
    backfill: ScheduleField | None = None
    watch_landing: Annotated[bool | Names, Field(union_mode="left_to_right")] = False  # or the source systems to watch
    settle: PeriodField = Period.parse("30 seconds")
    late_after: dict[str, PeriodField] = {}  # by feed, or by feed.table
    alerts: dict[str, str] = {}  # Apprise URLs, by a name of the user's
    ui_url: str | None = None
    keep_runs: PeriodField = Period.parse("90 days")

    @field_validator("ui_url")
    @classmethod
    def _address(cls, url: str | None) -> str | None:
        parts = urlsplit(url or "")
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.query or parts.fragment:
            raise ValueError(f"{quoted(str(url))} is not an address, such as https://crisp.example.com")
        return parts.geturl().rstrip("/")


@dataclass(frozen=True)
class OperationsFile:
    name: str | None  # None if there is no such file
    node: Node
    problems: Problems

    @classmethod
    def read(cls, root: Path) -> Self:
        problems = Problems()
        folder = Folder(Path(os.environ.get(COPY_VARIABLE) or root), problems)
        if (name := folder.yaml_name("operations")) is None:
            for other in folder.names:
                if nearest(other, [FILE], cutoff=0.88) and not other.endswith((".bak", ".orig", ".old")):
                    problems.add(Place(other), f"this is not read. Did you mean '{FILE}'? If not, move it out")
        node = read_yaml(folder, name) if name else None
        return cls(name, node or Node(Place(FILE), "", null=True), problems)

    def operations(self) -> Operations:
        node = settings(Operations, self.node, FILE, self.problems)
        if node and isinstance(node.value, dict):
            schedules = dict(entries(node.value.pop("schedules", None), "schedules", self.problems))
            read: dict[str, object] = {"schedules": {source: self._schedule(n) for source, n in schedules.items()}}
            if engine := node.value.pop("engine", None):
                read["engine"] = self._engine(engine)
            if backfill := node.value.pop("backfill", None):
                read["backfill"] = self._schedule(backfill)
            if (alerts := node.get("alerts")) and not entries(alerts, "alerts", self.problems):
                del node.value["alerts"]  # reported without its value, which may hold a password
            return self._valid(build(Operations, node, FILE, self.problems, **read))
        return self._valid(None)

    def limits(self) -> Limits:
        """These alone, so that a slip in a schedule does not stop a query."""
        given = {k: n for k, n in entries(self.node, FILE, self.problems).items() if k in Limits.model_fields}
        node = Node(self.node.place, {key: child for key, child in given.items() if not child.null})
        return self._valid(build(Limits, node, FILE, self.problems))

    def spark(self) -> EngineSettings | None:
        """This alone, likewise. None if the engine is DuckDB."""
        node = entries(self.node, FILE, self.problems).get("engine")
        engine = self._valid(self._engine(node) if node and not node.null else EngineSettings(kind="duckdb"))
        return engine if engine.kind == "spark" else None

    def _engine(self, node: Node) -> EngineSettings | None:
        if isinstance(node.value, str):
            self.problems.add(node.place, "write the engine as `engine: {kind: spark, remote: local-cluster}`")
            return None
        kept = settings(EngineSettings, node, "the engine", self.problems)
        engine = build(EngineSettings, kept, "the engine", self.problems) if kept else None
        if engine and engine.kind == "spark" and not engine.remote:
            self.problems.add(node.place, f"the engine spark needs `remote`: sc://host:port, or {LOCAL_CLUSTER}")
        elif engine and engine.kind == "duckdb" and engine.model_fields_set != {"kind"}:
            self.problems.add(node.place, "the engine duckdb takes no other settings. Did you mean `kind: spark`?")
        return engine

    def _schedule(self, node: Node) -> Schedule:
        if isinstance(node.value, str):
            node = Node(node.place, {"cron": node})
        kept = settings(Schedule, node, "a schedule", self.problems)
        return (kept and build(Schedule, kept, "a schedule", self.problems)) or Schedule(cron="")

    def _valid[S](self, spec: S | None) -> S:
        if spec is None or self.problems.found:
            raise InvalidOperations(self.problems.found)
        return spec


def read_operations(root: Path) -> Operations:
    return OperationsFile.read(root).operations()
