"""Reads `model.yaml`."""

from collections.abc import Iterator

from crisp_assets.programme.formats.specs import build, entries, settings
from crisp_assets.programme.formats.yaml_file import Node
from crisp_assets.programme.model import STORAGE_COLUMNS, TIME_COLUMNS, Column, Entity, Immutability, Model
from crisp_assets.programme.names import plain_name
from crisp_assets.programme.problems import Place, Problems
from crisp_assets.programme.types import BOOLEAN, TEXT, TIMESTAMP, DataType
from crisp_assets.programme.zones import zone_names

AN_ENTITY = "an entity in model.yaml"
A_ZONE = "an IANA time zone, such as Europe/London"


def column_of(entity: str) -> str:
    return f"a column of {entity}"


def readable(entity: Entity) -> dict[str, DataType]:
    """What an expression over an entity can name."""
    return entity.stored | {"source_system": TEXT} | dict.fromkeys(TIME_COLUMNS, TIMESTAMP)


def read_model(document: Node | None, problems: Problems) -> Model:
    node = document and settings(Model, document, "the model", problems)
    if node is None:
        problems.excuse(AN_ENTITY)
        return Model(entities={})
    model = build(Model, node, "the model", problems, entities={}) or Model(entities={})
    zone = model.timezone if problems.known(node.at("timezone"), model.timezone, zone_names(), A_ZONE) else "UTC"
    listed = entries(node.get("entities"), "entities", problems)
    if not listed:
        problems.add(node.at("entities"), "the model needs `entities`, with at least one")
        problems.excuse(AN_ENTITY)
    entities = {}
    for name, child in listed.items():
        problems.parsed(child.place, "entity", plain_name, name)
        stem = name.removesuffix("_at") if name.endswith("_at") else name.removesuffix("_timeline")
        if name == "as_of" or (stem != name and stem in listed):
            problems.add(child.place, f"Span already uses the name span.{name}. Give the entity another")
        if entity := _entity(name, child, model.immutability, problems):
            entities[name] = entity
        else:
            problems.excuse(AN_ENTITY, name)
    return Model(timezone=zone, immutability=model.immutability, entities=entities)


def model_columns(model: Model, document: Node | None) -> Iterator[tuple[Place, str, Column]]:
    """Every column, with its place and its label."""
    for entity in model.entities.values():
        for name, column in entity.columns.items():
            assert document is not None
            yield document.at("entities", entity.name, "columns", name), f"{entity.name}.{name}", column


def _entity(name: str, written: Node, immutability: Immutability, problems: Problems) -> Entity | None:
    what = f"the entity {name}"
    if (node := settings(Entity, written, what, problems)) is None:
        return None
    listed = entries(node.get("columns"), "columns", problems)
    if not listed:
        problems.add(node.at("columns"), f"{what} needs `columns`")
        return None
    columns = _columns(name, listed, problems)
    inherited = {} if node.get("immutability") else {"immutability": immutability}
    entity = build(Entity, node, what, problems, name=name, columns=columns, **inherited)
    if entity is None:
        # Its columns are still worth checking adaptors and rules against.
        return Entity(name=name, key=[], columns=columns, immutability=immutability)
    if not entity.key or len(set(entity.key)) < len(entity.key):
        problems.add(node.at("key"), "key must name at least one column, and each only once")
    key = [c for i, c in enumerate(entity.key) if problems.known(node.at("key", i), c, columns, column_of(name))]
    for column in (column for column in key if columns[column].rule):
        problems.add(node.at("key"), f"{column} is stamped by a rule, so it cannot be in the key")
    return entity.model_copy(update={"key": [column for column in key if not columns[column].rule]})


def _columns(entity: str, listed: dict[str, Node], problems: Problems) -> dict[str, Column]:
    columns = {}
    for name, written in listed.items():
        problems.parsed(written.place, "column", plain_name, name)
        if name in STORAGE_COLUMNS:
            problems.add(written.place, f"Conform keeps a column of its own named {name}. Give this one another name")
        elif column := _column(name, written, problems):
            columns[name] = column
    for name in listed.keys() - columns.keys():
        problems.excuse(column_of(entity), name)
        problems.excuse(column_of(entity), f"{name}_native")
    for name, column in columns.items():
        if column.mapped and (native := listed.get(f"{name}_native")):
            problems.add(native.place, f"{name} has a vocabulary, so {name}_native is made for it. Rename this column")
        at = listed[name].at("currency")
        if column.currency and problems.known(at, column.currency, columns, column_of(entity)):
            code = columns[column.currency]
            if column.rule or not column.type.numeric or code.rule or code.type != TEXT:
                problems.add(at, "`currency` goes on a number that an adaptor gives, and names a text column beside it")
        if column.of and problems.known(listed[name].at("of"), column.of, columns, column_of(entity)):
            amount = columns[column.of]
            if amount.rule or not amount.type.numeric:
                problems.add(listed[name].at("of"), f"of: {column.of} must be a number that an adaptor gives")
            elif "type" in column.model_fields_set and column.type != amount.type:
                problems.add(listed[name].at("type"), f"{name} takes the type of {column.of}. Leave its own type out")
            columns[name] = column.model_copy(update={"type": amount.type})
    return columns


def _column(name: str, written: Node, problems: Problems) -> Column | None:
    if written.null:
        problems.add(written.place, f"the column {name} needs a type, such as text")
        return None
    if isinstance(written.value, str):
        data_type = problems.parsed(written.place, name, DataType.parse, written.value)
        return Column(type=data_type) if data_type else None
    node = settings(Column, written, f"the column {name}", problems)
    column = build(Column, node, f"the column {name}", problems) if node else None
    if column and (fault := _fault(column)):
        problems.add(written.place, f"{name}: {fault}")
        return None
    return column


def _fault(column: Column) -> str | None:
    if column.rule == "FINANCIAL_SIGN":
        return (
            None if column.of and not column.vocabulary else "FINANCIAL_SIGN takes `of`, the amount, and no vocabulary"
        )
    if column.of:
        return "`of` goes only with `rule: FINANCIAL_SIGN`"
    if column.vocabulary is not None:
        return None if column.type == TEXT else "a column with a vocabulary is text. Leave its type out"
    if column.rule == "LIFECYCLE":
        return "LIFECYCLE needs a `vocabulary` of stages"
    if column.rule == "MEASURE_ELIGIBILITY" and column.type != BOOLEAN:
        return "MEASURE_ELIGIBILITY needs `type: boolean` or a `vocabulary`"
    return None
