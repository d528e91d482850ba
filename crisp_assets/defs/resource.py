"""The warehouse as a Dagster resource."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from contextvars import ContextVar
from pathlib import Path
from typing import Self

import dagster as dg
import duckdb
from dagster_duckdb import DuckDBResource
from pydantic import PrivateAttr

from crisp_assets.defs.runs import (
    COMMAND_TAG,
    LOAD_JOB,
    PARTITION_TAG,
    PUBLISH_JOB,
    alive,
    findings_of,
    loads_one_source,
    subject_of,
)
from crisp_assets.errors import CrispError, UsageError
from crisp_assets.governance.releasing import ensure_release
from crisp_assets.operations.alerts import record
from crisp_assets.operations.error_log import ERROR_LOG, log_error
from crisp_assets.programme.personal import has_personal
from crisp_assets.warehouse.archive_integrity import explain_archive_errors
from crisp_assets.warehouse.choice import loads_at_once
from crisp_assets.warehouse.database import Warehouse, connect, under_release
from crisp_assets.warehouse.engine import Engine
from crisp_assets.warehouse.home import Home
from crisp_assets.warehouse.locks import Say, sole_turn, source_turn
from crisp_assets.warehouse.releases import programme_in_force

# These speak of the machine or of the SQL. Any other error may quote a value.
_ABOUT_NO_ROW = (
    OSError, MemoryError, duckdb.IOException, duckdb.OutOfMemoryException, duckdb.TransactionException,
    duckdb.FatalException, duckdb.BinderException, duckdb.CatalogException, duckdb.InterruptException,
)  # fmt: skip

IN_COMMAND = ContextVar("in_command", default=False)  # not a tag, which a run repeated from the UI would inherit


class WarehouseResource(DuckDBResource):
    """A programme's DuckDB database. Unlike its parent it waits its turn, and lets go of the file after an error."""

    _run: ExitStack | None = PrivateAttr(None)
    _kept: Engine | None = PrivateAttr(None)
    _run_label: str = PrivateAttr("no Dagster run")

    @property
    def home(self) -> Home:
        return Home(Path(self.database).parents[1])

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Iterator[Self]:
        """A run has the programme, or on Spark its source, to itself throughout, and then reports what it found."""
        run, instance, log = context.run, context.instance, context.log
        if not (run and instance and log):
            yield self
            return
        who = self._run_label = f"Dagster run {run.run_id[:8]}, for {subject_of(run)}"
        with alive(self.home, run.run_id):
            with self._turn(run, log.warning, who):
                try:
                    with ExitStack() as stack:
                        # Another job may have a user's step, which opens the file in its own way.
                        self._run = stack if run.job_name in (LOAD_JOB, PUBLISH_JOB) else None
                        yield self
                finally:
                    self._run = self._kept = None
                    record(self.home, findings_of(instance, run), run.run_id, log.warning, tell=False)
            if COMMAND_TAG not in run.tags:  # a command tells at its end, when each source has had its last word
                record(self.home, {}, None, log.warning)

    def _turn(self, run: dg.DagsterRun, say: Say, who: str) -> AbstractContextManager[None]:
        source = run.tags.get(PARTITION_TAG)
        if not (source and loads_one_source(run) and loads_at_once(self.home) > 1):
            return sole_turn(self.home, say, who)
        # A command has the programme already, and starts one run for each source.
        return nullcontext() if IN_COMMAND.get() else source_turn(self.home, source, say, who)

    @contextmanager
    def get_connection(self) -> Iterator[duckdb.DuckDBPyConnection]:
        with self._engine() as engine, engine.cursor() as cursor:
            yield cursor

    @contextmanager
    def _engine(self) -> Iterator[Engine]:
        """Opening the file for each step would be a third of a small run, so it stays open until the run ends."""
        with ExitStack() as step:
            holder = self._run or step
            if self._kept is None:
                self._kept = holder.enter_context(connect(self.home, self.connection_config))
                holder.callback(setattr, self, "_kept", None)
            try:
                yield self._kept
            except BaseException:
                holder.close()  # a failure can leave a setting changed, or the database unusable until it is reopened
                raise

    @contextmanager
    def open(self) -> Iterator[Warehouse]:
        ensure_release(self.home)
        with self._engine() as kept, kept.beside() as engine, explain_archive_errors(self.home, engine):
            yield under_release(self.home, engine)

    @contextmanager
    def explained(self, typed: bool = False) -> Iterator[None]:
        """Turns an error into a failure that can be shown and sent. `typed`: an operator gave the run its config."""
        try:
            yield
        except CrispError as error:
            text, cause = str(error), error.__context__
            while cause:
                if isinstance(cause, duckdb.Error) and (quoted := str(cause).partition("\n")[0]) in text:
                    text = text.replace(quoted, self._withheld(cause) or quoted)
                cause = cause.__context__
            misuse = {"misuse": True} if typed and isinstance(error, UsageError) else None
            raise dg.Failure(text, misuse, allow_retries=False) from None
        except dg.Failure:
            raise
        except Exception as error:
            if instead := self._withheld(error):
                raise dg.Failure(instead, allow_retries=False) from None
            raise

    def _withheld(self, error: BaseException) -> str | None:
        """What to say in place of an error that may quote personal data."""
        if isinstance(error, _ABOUT_NO_ROW) or not has_personal(programme_in_force(self.home)):
            return None
        log_error(self.home, error, self._run_label)
        return f"{type(error).__name__}, whose message may quote personal data: see warehouse/{ERROR_LOG}"


def fixed_to(home: Home) -> dg.ResourceDefinition:
    """With no config left open: a run's config is saved, and repeating it in a copy would write to the original."""
    config = {"database": str(home.database)}
    return WarehouseResource.configure_at_launch().get_resource_definition().configured(config)
