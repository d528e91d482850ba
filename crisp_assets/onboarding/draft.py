"""A feed file drafted from sample extracts, with a comment on all that they could not settle."""

import json
import re
import textwrap
from dataclasses import dataclass, field
from pathlib import Path

from crisp_assets.onboarding import mapping
from crisp_assets.onboarding.keys import propose_keying
from crisp_assets.onboarding.map_file import MapFile, read_map_file
from crisp_assets.onboarding.mapping import Mapping, NewEntity
from crisp_assets.onboarding.samples import SampleTable, read_tables
from crisp_assets.onboarding.types import Types, Typing, propose_types, typed
from crisp_assets.programme.feeds import Layout
from crisp_assets.programme.formats.folder import Folder
from crisp_assets.programme.formats.yaml_file import read_yaml
from crisp_assets.programme.model import Model
from crisp_assets.programme.problems import InvalidRules, Problems
from crisp_assets.programme.readers.model import read_model
from crisp_assets.programme.types import TEXT
from crisp_assets.warehouse.engine import Engine
from crisp_assets.warehouse.sql import render


@dataclass
class Draft:
    lines: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    additions: dict[str, str] = field(default_factory=dict)  # text for other files, by where it goes

    @property
    def text(self) -> str:
        blocks = (f"# {where}:\n{textwrap.indent(text, '#   ')}\n" for where, text in self.additions.items())
        return "".join(blocks) + "\n".join(self.lines) + "\n"


def draft_feed(feed: str, paths: list[Path], rules_data: Path | None, layout: Layout, own_entities: bool) -> Draft:
    """With no `rules_data`, or with `own_entities`, each table gets a new entity in its own shape."""
    model = _model(rules_data)
    engine = Engine()
    with engine.connection:
        tables = read_tables(engine, paths, layout)
        drafter = _Drafter(engine, propose_types(engine, tables), model, layout, own_entities or not model.entities)
        drafter.feed(feed, tables)
    draft, map_file = drafter.draft, read_map_file(rules_data) if rules_data else MapFile()
    if rows := map_file.rows_for_feed(feed, model.timezone):
        where = "Add to rules_data/source_value_map.csv, with the source system's code and the zone of its times"
        draft.additions[where] = map_file.text(rows if map_file.rows else [map_file.header, *rows])
    if drafter.entities:
        draft.additions["Add to rules_data/model.yaml, under `entities:`"] = "".join(drafter.entities)
    return draft


def _model(rules_data: Path | None) -> Model:
    """Only the model is read, since the rest of `rules_data` may be waiting for this very feed."""
    problems = Problems()
    if rules_data is None or (name := (folder := Folder(rules_data, problems)).yaml_name("model")) is None:
        return Model(entities={})
    model = read_model(read_yaml(folder, name), problems)
    if problems.found:
        raise InvalidRules(problems.found)
    return model


class _Drafter:
    def __init__(self, engine: Engine, typing: Typing, model: Model, layout: Layout, own_entities: bool) -> None:
        self.engine, self.typing, self.model, self.layout = engine, typing, model, layout
        self.own_entities, self.draft, self.entities = own_entities, Draft(), list[str]()

    def feed(self, name: str, tables: list[SampleTable]) -> None:
        self.draft.lines.append(f"# This is rules_data/feeds/{name}.yaml, for the extracts in landing/{name}/.")
        for setting, example in (("date_order", "DMY"), ("decimal", ".")):
            if doubt := self.typing.doubts.get(setting):
                self._doubt(0, setting, doubt)
                self.draft.lines.append(f"# {setting}: {_scalar(example)}")
            self._set(0, setting, getattr(self.typing.feed, setting))
        self.draft.lines.append("tables:")
        for table in tables:
            self._table(name, table)

    def _table(self, feed: str, table: SampleTable) -> None:
        types = self.typing.types[table.name]
        keying = propose_keying(self.engine, table, types)
        found = None if self.own_entities else mapping.closest(table.name, types, keying.key, self.model.entities)
        sizes = {len(extract) for extract in table.extracts}
        settings = {
            "files": table.files,
            "time_from": table.time_from,
            "expect_files": min(sizes) if len(sizes) == 1 < min(sizes) and keying.extract == "snapshot" else None,
            "layout": table.layout,
            "extract": keying.extract,
            "key": keying.key,
            "system_time": keying.system_time,
            "deleted": keying.deleted,
            "optional": table.optional,
            "null_values": self.typing.null_values[table.name],
            "formats": self.typing.formats[table.name],
            "control_totals": _propose_control_totals(table, types),
            "types": {column: str(kind) for column, kind in types.items() if kind != TEXT},
        }
        for name in table.layout.keys() - self.layout.model_dump(exclude_defaults=True).keys():
            table.doubts["layout"].append(f"The samples read with this {name}: compare some rows with the sender's")
        self.draft.lines.append(f"  {_scalar(table.name)}:")
        for setting, value in settings.items():
            for doubt in table.doubts[setting]:
                self._doubt(4, f"{table.name}.{setting}", doubt)
            self._set(4, setting, value)
        if found:
            self._date(found, table, types)
            used = " ".join([*found.columns.values(), *found.period.values(), keying.deleted or ""])
            if unused := [c for c in types if c not in (*re.findall(r"\w+", used), keying.system_time)]:
                advice = f"To report on them, add them to {found.entity} and here, or draft with --own-entities"
                found.doubts.append(f"These columns are not mapped: {', '.join(unused)}. {advice}")
            found.doubts.insert(0, f"{found.entity} is the closest entity by its columns' names")
        else:
            name = f"{feed}_{table.name}".lower().replace("-", "_") if table.name in self.model.entities else table.name
            found, entity = mapping.own_entity(name, types, keying.key)
            self._date(found, table, types)
            self.entities.append(_entity(name, entity))
        unmatched = found.entity not in self.model.entities and not self.own_entities
        if unmatched:
            found.doubts.insert(0, f"No entity is close. Add {found.entity} to the model, then uncomment this adaptor")
        self._adaptor(table.name, found, commented=unmatched)

    def _date(self, found: Mapping, table: SampleTable, types: Types) -> None:
        if found.period or not (ends := mapping.period(types)):
            return
        formats = self.typing.formats[table.name]
        start, end = (typed(column, types[column], self.typing.reader, formats.get(column)) for column in ends)
        if inverted := self.engine.count(t"{table.rows} WHERE {start} > {end}"):
            found.doubts.append(f"{ends[0]} is after {ends[1]} on {inverted:,} of the rows, so they make no period")
        else:
            found.period = dict(zip(("valid_from", "valid_through"), map(mapping.reference, ends), strict=True))
            found.doubts.append(f"{ends[1]} is taken as the last day. If it is not included, write valid_to")

    def _adaptor(self, table: str, found: Mapping, commented: bool) -> None:
        for doubt in found.doubts:
            self._doubt(4, f"{table}.conform", doubt)
        lines = ["conform:", f"  - entity: {_scalar(found.entity)}"]
        lines += [*(f"    {line}" for line in _pairs(found.period)), "    columns:"]
        lines += [f"      {line}" for line in _pairs(found.columns)]
        self.draft.lines += [f"    {'# ' * commented}{line}" for line in lines]

    def _set(self, indent: int, setting: str, value: object) -> None:
        if isinstance(value, dict):
            lines = [f"{setting}:", *(f"  {line}" for line in _pairs(value))]
        else:
            lines = _pairs({setting: value})
        self.draft.lines += [" " * indent + line for line in lines if value]

    def _doubt(self, indent: int, subject: str, text: str) -> None:
        self.draft.doubts.append(f"{subject}: {text}.")
        margin = " " * indent + "# "
        self.draft.lines += textwrap.wrap(f"Check: {text}.", 116, initial_indent=margin, subsequent_indent=margin)


def _propose_control_totals(table: SampleTable, types: Types) -> list[dict[str, object]]:
    """Declared, a trailer that every sample has is also required, so that a file which is cut short waits."""
    trailer, *others = {sample.trailer for sample in table.samples}
    if others or trailer is None:
        return []
    summed = {name: name for name in trailer.summed_columns if name in types and types[name].numeric}
    if not summed or len(trailer.label.split()) > 1:  # `Total January` changes each month
        return []
    where = f"{mapping.reference(trailer.label_column)} = {render(t'{trailer.label.strip()}')}"
    entry: dict[str, object] = {"where": where, "count": trailer.count_column, "sum": summed}
    return [{name: value for name, value in entry.items() if value}]


def _entity(name: str, entity: NewEntity) -> str:
    lines = [f"{_scalar(name)}:", f"  key: {_scalar(entity.key)}", "  columns:"]
    return "".join(f"  {line}\n" for line in (*lines, *(f"    {pair}" for pair in _pairs(entity.columns))))


def _pairs[V](settings: dict[str, V]) -> list[str]:
    return [f"{_scalar(name)}: {_scalar(value)}" for name, value in settings.items()]


def _scalar(value: object) -> str:
    """In quotes unless every YAML reader takes it as this very text."""
    if isinstance(value, list):
        return f"[{', '.join(map(_scalar, value))}]"
    if isinstance(value, dict):
        return f"{{{', '.join(_pairs(value))}}}"
    text = str(value).lower() if isinstance(value, bool) else str(value)
    plain = re.fullmatch(r"[^\W\d][\w*.(),-]*", text) and not re.fullmatch("(?i)null|true|false|yes|no|on|off", text)
    return text if plain or isinstance(value, int) else json.dumps(text, ensure_ascii=False)
