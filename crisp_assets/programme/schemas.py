"""JSON Schemas of the YAML files as users write them, for editors.

`python -m crisp_assets.programme.schemas docs/schemas` writes them out.
"""

import json
import sys
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from crisp_assets.programme.base import Spec
from crisp_assets.programme.feeds import Adaptor, ControlTotal, External, Feed, Layout, Table
from crisp_assets.programme.model import Column, Entity, Model
from crisp_assets.programme.names import PLAIN_NAME
from crisp_assets.programme.operations import EngineSettings, Operations, Period, Schedule
from crisp_assets.programme.programme import COMPARE_KINDS, IdentityRule

type Schema = dict[str, Any]

_DESCRIPTIONS: dict[type[Spec], dict[str, str]] = {
    Model: {
        "timezone": "The IANA zone of dates and zoneless times in rule files and on the command line.",
        "immutability": "How an assertion is closed: by stamping its ends, or by appending a tombstone.",
        "entities": "The entities that Conform holds, by name.",
    },
    Entity: {
        "key": "The columns that identify a fact within a source system.",
        "columns": "Each column's type, or its settings.",
        "immutability": "Replaces the model's choice for this entity.",
        "description": "Free text.",
    },
    Column: {
        "type": "text, integer, decimal(18,2), double, boolean, date or timestamp.",
        "vocabulary": "A vocabulary in source_value_map.csv. The column holds one of its codes.",
        "rule": "The family of rules that stamps this column.",
        "of": "For FINANCIAL_SIGN: the amount to sign.",
        "currency": "The column is money, and this other column gives its currency.",
        "personal": "Marks the column as personal data.",
        "description": "Free text.",
    },
    Feed: {
        "date_order": "Settles dates with two readings, such as 03/04/2025.",
        "decimal": "The decimal mark. Settles numbers with two readings, such as 1,234.",
        "null_values": "Cells that mean null in every table, such as NULL or N/A.",
        "tables": "The feed's tables, by name.",
    },
    Table: {
        "files": "The pattern of the table's files in landing/<feed>/, such as policy_*.csv.",
        "external": "An existing table to read in place of files.",
        "extract": "What an extract speaks for: every key (snapshot), each key in it (upsert), "
        "each row's valid period (patch) or its own file's rows (append).",
        "key": "The source columns that identify a row. An upsert or a patch needs one.",
        "scope": "A snapshot speaks only for the values of these key columns that it holds.",
        "change_files": "The pattern of upserts that arrive between snapshots.",
        "time_from": "A strptime pattern found in the file's path, or arrival. By default, an ISO date in the path.",
        "system_time": "The column that says when the source recorded the row. By default, the extract's time.",
        "sequence": "The column that orders rows of one key with the same system time.",
        "deleted": "A SQL condition that marks a row as a deletion.",
        "types": "The types of source columns. Any other column is text.",
        "formats": "How a column is written: excel_serial, epoch_days, epoch_seconds, epoch_ms, epoch_us, percent, "
        "hex, zoned, any_currency, verbatim or a strptime pattern.",
        "null_values": "More cells that mean null. An empty list turns off those of the feed.",
        "control_totals": "Rows that are not data, and the counts and sums in them. An empty list: no row is a total.",
        "aliases": "Other headers that a column goes by.",
        "optional": "Columns that an extract may lack.",
        "layout": "What cannot be told from the file.",
        "max_retired": "A snapshot that would retire a greater share of its keys waits for crisp accept.",
        "expect_files": "An extract waits until it has this many files.",
        "conform": "The adaptors that turn the table's rows into facts.",
    },
    Layout: {
        "sheet": "The name of the workbook's sheet.",
        "footer_rows": "How many rows at the end are not data.",
        "encoding": "The encoding, if it is not UTF-8.",
        "delimiter": "One character, or tab.",
        "quote": "The character that encloses a cell, or none. The default is the double quote.",
        "escape": "The character that makes the next one plain text, or none.",
        "ends_at_blank_row": "Nothing below the first blank row under the data is read.",
    },
    ControlTotal: {
        "where": "A SQL condition over a row's cells as text. The rows that meet it are not data.",
        "count": "The column in which such a row has the number of data rows.",
        "sum": "For each column to add up, the column in which such a row has its total.",
        "tolerance": "How far a total may be from the sum of the rows.",
    },
    External: {
        "duckdb": "A database file, relative to the programme.",
        "parquet": "A folder of Parquet files, relative to the programme.",
        "postgres": "The name of the environment variable that holds the connection URL.",
        "table": "The table, for duckdb and postgres.",
    },
    Adaptor: {
        "entity": "The entity in model.yaml that the rows become.",
        "columns": "For each column of the entity, a source column or a SQL expression. One left out is null.",
        "where": "A SQL condition. Only the rows that meet it are adapted.",
        "valid_from": "When the fact starts to hold.",
        "valid_to": "When it stops holding, excluded.",
        "valid_through": "The last day on which it holds, in place of valid_to.",
        "split": "A rule_id in grain_expansion.csv. The adaptor reads that rule's children.",
        "precedence": "When tables disagree on a fact, the highest wins.",
    },
    IdentityRule: {
        "entity": "The entity whose facts get an identity_id.",
        "where": "A SQL condition over the entity's columns. A fact follows the first rule that it meets.",
        "identifiers": "Columns in which equal values settle a match.",
        "compare": "The columns to compare, each with the kind of value that it holds.",
        "max_cluster": "A check warns of an identity with more parties than this.",
    },
    EngineSettings: {
        "kind": "duckdb, or spark for a Spark Connect server over Delta tables.",
        "remote": "sc://host:port, or local-cluster for Sail on this machine. ${NAME} is read from the environment.",
        "location": "Where the Delta tables are: a folder, relative to the programme, or a URL.",
        "sources_at_once": "How many sources `crisp run` loads side by side.",
    },
    Operations: {
        "engine": "What runs the stages and keeps the history. The default is DuckDB.",
        "memory": "The most that DuckDB may use before it spills to disk, such as 4GB.",
        "threads": "How many threads DuckDB may use.",
        "schedules": "When to load each source system.",
        "backfill": "When to load every source system.",
        "watch_landing": "Load a source when its files land: true, or the source systems to watch.",
        "settle": "How long a source's landed files must stay as they are before the sensor loads them.",
        "late_after": "For a feed or a feed.table, the longest wait for its next extract, such as 26 hours.",
        "alerts": "Apprise URLs, each under a name of yours. ${NAME} is read from the environment.",
        "ui_url": "The address at which people reach the UI, for the links in alerts.",
        "keep_runs": "How long Dagster's record of a run is kept.",
    },
    Schedule: {
        "cron": "Minute, hour, day of the month, month and day of the week.",
        "timezone": "An IANA zone. By default the source's own, and for the backfill the model's.",
    },
}
_TYPE = {
    "anyOf": [
        {"enum": ["text", "integer", "decimal(18,2)", "double", "boolean", "date", "timestamp"]},
        {"type": "string", "pattern": r"^decimal *\( *\d+ *, *\d+ *\)$"},
    ]
}


class _Generator(GenerateJsonSchema):
    def encode_default(self, dft: Any) -> Any:
        return dft.text if isinstance(dft, Period) else super().encode_default(dft)


def json_schemas() -> dict[str, Schema]:
    model, feed, identity = _schema(Model, "model"), _schema(Feed, "feed"), _schema(list[IdentityRule], "identity")
    entity = model["$defs"]["Entity"]
    entity["required"].remove("immutability")
    columns = entity["properties"]["columns"]
    columns["additionalProperties"] = {"anyOf": [{"$ref": "#/$defs/TypeField"}, columns["additionalProperties"]]}
    for named in (model["properties"]["entities"], columns, feed["properties"]["tables"]):
        named["propertyNames"] = {"pattern": f"^{PLAIN_NAME.pattern}$"}
    for schema in (model, feed):
        schema["$defs"]["TypeField"] = _TYPE
    model["$defs"]["Column"]["properties"]["type"]["default"] = "text"
    del feed["$defs"]["DataType"], feed["$defs"]["Kind"]  # only the loader's own field refers to them
    identity["$defs"]["IdentityRule"]["properties"]["compare"]["additionalProperties"] = {"enum": list(COMPARE_KINDS)}
    return {"model": model, "feed": feed, "identity": identity, "operations": _schema(Operations, "operations")}


def _schema(root: Any, name: str) -> Schema:
    schema = TypeAdapter(root).json_schema(schema_generator=_Generator)
    for spec, descriptions in _DESCRIPTIONS.items():
        if (part := schema if spec is root else schema["$defs"].get(spec.__name__)) is None:
            continue
        part.pop("description", None)  # a docstring, written for the engine's readers
        part["required"] = [field for field in part.get("required", []) if field not in spec.set_by_loader]
        part["properties"] = {
            field: {key: value for key, value in written.items() if key != "title" and value is not None}
            | {"description": descriptions[field]}
            for field, written in part["properties"].items()
            if field not in spec.set_by_loader
        }
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema, "title": f"crisp {name} file"}


if __name__ == "__main__":
    for stem, content in json_schemas().items():
        (Path(sys.argv[1]) / f"{stem}.json").write_text(json.dumps(content, indent=2) + "\n")
