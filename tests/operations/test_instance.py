"""The programme's Dagster instance keeps its state, wherever each of its storages is."""

import os

import pytest
import yaml
from dagster._core.definitions.run_request import InstigatorType
from dagster._core.remote_origin import RegisteredCodeLocationOrigin, RemoteInstigatorOrigin, RemoteRepositoryOrigin
from dagster._core.scheduler.instigation import InstigatorState, InstigatorStatus, SensorInstigatorData

from crisp_assets.defs.history import own_instance
from crisp_assets.warehouse.instance import dagster_home
from tests.operations.small import small

STORAGES = {
    "run_storage": ("dagster_postgres.run_storage", "PostgresRunStorage"),
    "event_log_storage": ("dagster_postgres.event_log", "PostgresEventLogStorage"),
}


def add_sensor_state(project):
    origin = RemoteInstigatorOrigin(RemoteRepositoryOrigin(RegisteredCodeLocationOrigin("crisp"), "repo"), "upkeep")
    state = InstigatorState(origin, InstigatorType.SENSOR, InstigatorStatus.STOPPED, SensorInstigatorData(cursor="7"))
    with own_instance(project.home) as instance:
        instance.add_instigator_state(state)


def get_sensor_cursors(project):
    with own_instance(project.home) as instance:
        return [state.instigator_data.cursor for state in instance.all_instigator_state()]


@pytest.mark.slow
@pytest.mark.skipif("CRISP_TEST_POSTGRES_URL" not in os.environ, reason="needs CRISP_TEST_POSTGRES_URL")
def test_sensor_state_in_sqlite_is_kept_when_runs_and_events_are_in_postgresql(project):
    import sqlalchemy

    # Its own database, because another test wipes the default one.
    url = sqlalchemy.make_url(os.environ["CRISP_TEST_POSTGRES_URL"]).set(drivername="postgresql+psycopg2")
    engine = sqlalchemy.create_engine(url, isolation_level="AUTOCOMMIT", poolclass=sqlalchemy.NullPool)
    with engine.connect() as connection:
        connection.exec_driver_sql("DROP DATABASE IF EXISTS crisp_partial_storage WITH (FORCE)")
        connection.exec_driver_sql("CREATE DATABASE crisp_partial_storage")
    database_url = url.set(database="crisp_partial_storage").render_as_string(hide_password=False)
    with (dagster_home(small(project).home) / "dagster.yaml").open("a") as settings:
        for key, (module, name) in STORAGES.items():
            yaml.safe_dump({key: {"module": module, "class": name, "config": {"postgres_url": database_url}}}, settings)
    add_sensor_state(project)
    assert get_sensor_cursors(project) == ["7"]


def test_only_the_storage_whose_creation_was_interrupted_is_recreated(project):
    add_sensor_state(small(project))
    directory = dagster_home(project.home)
    (directory / "history.incomplete").touch()
    (directory / "history" / "runs.db").write_text("truncated")
    assert get_sensor_cursors(project) == ["7"]
    with own_instance(project.home) as instance:
        assert instance.get_runs_count() == 0
