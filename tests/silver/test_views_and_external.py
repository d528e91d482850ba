import shutil

import duckdb
import pytest

from crisp_assets.silver.views import refresh_views
from crisp_assets.warehouse.database import open_warehouse
from tests.harness import Project
from tests.silver.loading import csv, held, ledger

MODEL = """
entities:
  month:
    key: [id, month]
    columns: {id: text, month: date, amount: "decimal(18,2)"}
"""
FEED = """
tables:
  cover:
    %s
    extract: snapshot
    key: id
    types: {amount: "decimal(18,2)"}
    conform: [{entity: month, split: MONTHS, columns: {id: id, month: split_from, amount: amount}}]
"""
COVERS = csv("007,2025-01-01,2025-02-28,59.00", "bad,2025-01-01,2025-01-31,-1.00", header="id,first,last,amount")
MONTHS = [("007", "2025-01-01", 31), ("007", "2025-02-01", 28)]


def programme(project, place, runs_on):
    return project.rules(
        MODEL,
        {"f": FEED % place},
        grain_expansion=csv(
            f"MONTHS,{runs_on},f,cover,month,first,last,amount",
            header="rule_id,runs_on,feed,table,unit,from_column,through_column,apportion",
        ),
        integrity_check=f"rule_id,runs_on,feed,table,kind,condition\nPOSITIVE,{runs_on},f,cover,condition,amount > 0",
    )


def load(project):
    loads = project.load()
    with open_warehouse(project.home) as warehouse:
        refresh_views(warehouse, "SRC")
    return loads["SRC"]


def months(project):
    return project.sql("SELECT id, month::TEXT, amount FROM span.month ORDER BY ALL")


def test_silver_is_source_shaped_for_any_client_and_survives_a_move(project, tmp_path):
    programme(project, 'files: "*.csv"', "silver").land("f/2025-01-31.csv", COVERS)
    load(project)
    assert (months(project), held(project, "id")) == (MONTHS, [("bad",)])
    query = """
        SELECT parent.id, parent._file, parent._line, child.amount::INTEGER AS share
        FROM silver.f_cover AS parent LEFT JOIN silver.f_cover_months AS child USING (_row_id) ORDER BY split_index
    """
    expected = [("007", "2025-01-31.csv", 2, 31), ("007", "2025-01-31.csv", 2, 28)]

    def ask(project):
        return [tuple(row.values()) for row in project.json("query", "--sql", query)]

    def ask_plainly(project):
        with duckdb.connect(project.home.database, read_only=True) as client:
            return client.execute(query).fetchall()

    assert ask(project) == ask_plainly(project) == expected
    moved = Project(shutil.move(project.root, tmp_path / "it's [moved]"))
    assert ask(moved) == expected
    load(moved)
    assert ask_plainly(moved) == expected


def test_a_split_view_takes_its_days_in_the_zone_of_the_source(project):
    programme(project, 'files: "*.csv"', "silver").land("f/2025-01-31.csv", COVERS)
    project.edit("feeds/f.yaml", "types: {", "types: {first: timestamp, last: timestamp, ")
    project.edit("source_value_map.csv", "UTC", "Asia/Tokyo")
    load(project)
    assert project.sql("SELECT id, split_from::TEXT, amount FROM silver.f_cover_months ORDER BY ALL") == MONTHS
    assert months(project) == MONTHS


def list_views(project):
    names = project.sql("SELECT view_name FROM duckdb_views() WHERE schema_name = 'silver'")
    return {name: project.sql(f'SELECT DISTINCT id FROM silver."{name}"') for (name,) in names}


def test_views_that_would_share_a_name_get_dotted_names_while_they_would(project):
    feed = "tables: {%s: {files: '*.csv', extract: snapshot, key: id}}"
    feeds = {"f": FEED % 'files: "*.csv"', "f_cover": feed % "months", "pas": feed % "uk_policy"}
    programme(project, 'files: "*.csv"', "silver").rules(MODEL, feeds).land("f/2025-01-31.csv", COVERS)
    for name in ("f_cover", "pas", "pas_uk"):
        project.land(f"{name}/2025-01-31.csv", csv(name, header="id"))
    load(project)
    unchanged = {"f_cover": [("007",)], "f.cover.months": [("007",)], "f_cover.months": [("f_cover",)]}
    assert list_views(project) == unchanged | {"pas_uk_policy": [("pas",)]}

    project.rules(MODEL, feeds | {"pas_uk": feed % "policy"}).crisp("rules", "release", "--yes")
    load(project)
    assert list_views(project) == unchanged | {"pas.uk_policy": [("pas",)], "pas_uk.policy": [("pas_uk",)]}
    assert project.json("query", "--sql", 'SELECT id FROM silver."pas_uk.policy"') == [{"id": "pas_uk"}]


def test_an_external_table_cannot_be_appended(project):
    programme(project, "external: {parquet: lake}", "adaptor").edit("feeds/f.yaml", "snapshot", "append")
    assert "`append` would repeat its rows" in project.crisp("rules", "check", status=2).err


@pytest.mark.parametrize("place", ["{duckdb: silver.duckdb, table: cover}", "{parquet: lake}"])
def test_an_external_table_gives_what_landed_files_give_and_adds_nothing_unchanged(project, place):
    programme(project, f"external: {place}", "adaptor")
    sample = project.write("lake/.covers.csv", COVERS)

    def publish(query):
        with duckdb.connect(project.root / "silver.duckdb") as client:
            client.execute(f"CREATE OR REPLACE TABLE cover AS {query}; COPY cover TO '{sample.parent}/0.parquet'")

    publish(f"FROM '{sample}'")
    load(project)
    assert (months(project), held(project, "id")) == (MONTHS, [("bad",)])
    assert project.sql("SELECT id FROM silver.f_cover ORDER BY id") == [("007",), ("bad",)]
    publish("FROM cover ORDER BY id DESC")
    assert (load(project).load_id, len(ledger(project))) == (None, 1)
    publish("SELECT * REPLACE (abs(amount) AS amount) FROM cover")
    load(project)
    assert (months(project), held(project)) == ([*MONTHS, ("bad", "2025-01-01", 1)], [])
