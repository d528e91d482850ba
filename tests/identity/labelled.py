"""Loads a table of parties through a programme, and scores the clusters against labels that Identity never sees."""

from collections import Counter
from math import comb

import duckdb


def programme(project, compare, identifiers=(), extract="upsert"):
    columns = ["id", *compare, *identifiers]
    model = f"entities: {{party: {{key: [id], columns: {{{', '.join(f'{c}: text' for c in columns)}}}}}}}"
    feed = f"""
        tables:
          party:
            files: party_*
            extract: {extract}
            key: [id]
            conform: [{{entity: party, columns: {{{", ".join(f"{c}: {c}" for c in columns)}}}}}]
    """
    project.rules(model, {"book": feed})
    rule = {"entity": "party", "compare": compare, "identifiers": [*identifiers]}
    project.write("rules_data/identity.yaml", f"- {rule}")
    (project.root / "landing/book").mkdir(parents=True)
    return project


def land(project, query, day=1):
    duckdb.sql(f"COPY ({query}) TO '{project.root}/landing/book/party_2025-01-{day:02}.parquet'")


def resolved(project, query, compare):
    """`query` has `id`, `label` and the compared columns. Returns each party's label and identity."""
    land(programme(project, compare), f"SELECT id, {', '.join(compare)} FROM ({query})")
    project.load()
    return labelled(project, query)


def labelled(project, query):
    ids = dict(project.sql("SELECT id, identity_id FROM span.party"))
    return [(label, ids[key]) for key, label in duckdb.sql(f"SELECT id::VARCHAR, label FROM ({query})").fetchall()]


def scores(parties):
    """Pairwise precision, recall and F1."""

    def pairs(groups):
        return sum(comb(size, 2) for size in Counter(groups).values())

    right, true, found = pairs(parties), pairs(label for label, _ in parties), pairs(i for _, i in parties)
    return right / max(found, 1), right / max(true, 1), 2 * right / max(true + found, 1)
