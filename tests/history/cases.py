"""What the named cases share: one small programme for each module, and a fact's versions in a few words."""

MODEL = """
entities:
  fact:
    key: [id]
    columns: {id: text, value: text}
"""


def feed(settings, adaptor="", columns="{id: id, value: value}"):
    """One table, whose files are `t_<date>.csv`."""
    return (
        f"tables: {{t: {{files: 't_*.csv', {settings}, conform: [{{entity: fact, columns: {columns}, {adaptor}}}]}}}}"
    )


def day(instant):
    """`03-01` for midnight UTC on 1 March 2025."""
    return instant and instant.removeprefix("2025-").removesuffix("Z").removesuffix("+00:00").removesuffix("T00:00:00")


def versions(project, *key, entity="fact", columns="value system_from system_to"):
    """From `crisp history`, the versions that are not withdrawn."""
    return [
        tuple(day(row[name]) if name.endswith(("_from", "_to")) else row[name] for name in columns.split())
        for row in project.json("history", entity, *key)
        if row["status"] != "withdrawn"
    ]


def timeline(project, key, *options):
    rows = project.rows("fact", "value valid_from valid_to", "--where", f"id = '{key}'", *options)
    return sorted(((value, day(start), day(end)) for value, start, end in rows), key=lambda row: row[1] or "")


def open_holds(project):
    return sorted((hold["rule_id"], hold["row"]["id"]) for hold in project.json("held", status=None))
