"""Small programmes for tests that load files from end to end."""

from crisp_assets.audit import listings
from crisp_assets.warehouse.database import open_warehouse
from crisp_assets.warehouse.sql import trusted

ITEM_MODEL = """
entities:
  item:
    key: [id]
    columns: {id: text, amount: "decimal(18,2)"}
"""


def item_feed(*settings, files="item*.csv", key="id"):
    table = [f'files: "{files}"', *([f"key: [{key}]"] if key else []), 'types: {amount: "decimal(18,2)"}', *settings]
    table.append(f"conform: [{{entity: item, columns: {{id: {'id' if key else '_row_key'}, amount: amount}}}}]")
    return "tables:\n  item:\n" + "".join(f"    {line}\n" for line in table)


def items(project, *settings, zone="UTC", **options):
    return project.rules(ITEM_MODEL, {"f": item_feed(*settings, **options)}, zone=zone)


def csv(*rows, header="id,amount"):
    return "\n".join([header, *rows, ""])


def amounts(project):
    return dict(project.sql("SELECT id, CAST(amount AS DOUBLE) FROM span.item"))


def held(project, columns="rule_id, file, line", where="state = 'open'"):
    with open_warehouse(project.home) as warehouse:
        listed = listings.held(warehouse, None, (), closed=True, flat=True)
        return warehouse.engine.rows(t"SELECT {trusted(columns)} FROM ({listed}) WHERE {trusted(where)} ORDER BY ALL")


def ledger(project, columns="file, state"):
    with open_warehouse(project.home) as warehouse:
        listed = listings.extracts(warehouse, None)
        return warehouse.engine.rows(t"SELECT {trusted(columns)} FROM ({listed}) ORDER BY CAST(file_id[2:] AS INT)")


def waive(project, how, where="true", status=0):
    ids = [hold_id for (hold_id,) in held(project, "hold_id", f"state = 'open' AND {where}")]
    return project.crisp("waive", *ids, how, "--reason", "agreed with the sender", status=status)
