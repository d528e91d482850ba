"""Commands in a child process that is killed, and the answers that must survive it."""

import contextlib
import multiprocessing
import os
import re
import signal
import sys
import threading
import time
import traceback
from pathlib import Path

import duckdb

from crisp_assets.cli import main
from crisp_assets.errors import CrispError
from crisp_assets.warehouse.database import read_warehouse
from crisp_assets.warehouse.engine import Engine
from crisp_assets.warehouse.spark.delta import Delta
from crisp_assets.warehouse.sql import render

# A pending load is written when it is detached.
_WRITES = re.compile(r'\s*(INSERT|UPDATE|DELETE|CREATE|DROP|COMMENT|COPY|DETACH)\b(?![^(]{0,30}(temp|work)"?\.main)')
# Forked from a server that has made the imports, a child starts in milliseconds.
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    ["crisp_assets.defs.launch", "crisp_assets.conform.gate", "crisp_assets.silver.archiving", __name__]
)


def _in_memory():
    return any(frame.f_code.co_name == "check_bindings" for frame, _ in traceback.walk_stack(sys._getframe()))


def _at_commit_points(reached):
    """Calls `reached` after all that becomes durable, and just before each commit and each swap of a file."""

    def point(kind):
        frame = sys._getframe(1)
        while frame and not re.search(r"crisp_assets/(?!warehouse/(engine|files))", frame.f_code.co_filename):
            frame = frame.f_back
        reached(f"{kind} in {Path(frame.f_code.co_filename).stem}.{frame.f_code.co_name}" if frame else kind)

    def statement(original):
        def run(engine, query):
            result = original(engine, query)
            if not engine._in_transaction and _WRITES.match(render(query)) and not _in_memory():
                point("after a statement")
            return result

        return run

    def around(kind, original):
        def call(*arguments):
            point(f"before {kind}")
            result = original(*arguments)
            point(f"after {kind}")
            return result

        return call

    @contextlib.contextmanager
    def transaction(engine, keep=True, original=Engine.transaction):
        outermost = not engine._in_transaction
        with original(engine, keep):
            yield
            if outermost and not _in_memory():
                point("before a commit")
        if outermost and not _in_memory():
            point("after a commit")

    Engine.run, Engine.rows, Engine.transaction = statement(Engine.run), statement(Engine.rows), transaction
    Path.replace = around("a swap", Path.replace)
    Delta.append = around("an append to Delta", Delta.append)


def _child(root, arguments, point, delay, trace):
    points, started = [], time.process_time()

    def reached(name):
        points.append(name)
        if len(points) - 1 == point:
            os.kill(os.getpid(), signal.SIGKILL)

    def kill_later():  # by CPU time, so that the moments are spread over the run on a busy machine too
        while time.process_time() < started + delay:
            time.sleep(0.002)
        os.kill(os.getpid(), signal.SIGKILL)

    if point is not None or trace:
        _at_commit_points(reached)
    if delay is not None:
        threading.Thread(target=kill_later, daemon=True).start()
    try:
        main(["--programme", str(root), *arguments])
    finally:
        if trace:
            trace.write_text("\n".join([str(time.process_time() - started), *points]))


def start(project, arguments, point=None, delay=None, trace=None):
    child = _CONTEXT.Process(target=_child, args=(project.root, arguments, point, delay, trace))
    child.start()
    return child


def status_of(child):
    child.join()
    return child.exitcode


def history(project):
    """By source: every assertion and close, and how many loads wrote them. Warehouse times differ between runs."""
    found = {}
    with contextlib.suppress(CrispError), read_warehouse(project.home) as warehouse:
        engine = warehouse.engine
        for name, entity in warehouse.programme.entities.items():
            columns = [
                *entity.stored,
                "record_kind",
                "valid_from",
                "valid_to",
                "system_from",
                "system_to",
                "release_id",
            ]
            query = t"SELECT source_system, {columns:name} FROM sp_core_conform.{name:name} ORDER BY ALL"
            for source, *row in engine.rows(query):
                found.setdefault(source, []).append((name, *row))
        for source, loads in engine.rows(t"SELECT source_system, count(*) FROM crisp_ledger.load GROUP BY 1"):
            found.setdefault(source, []).append(loads)
    return found


def published(project):
    folder = project.home.warehouse / "publish"
    with duckdb.connect() as connection:
        return {
            path.relative_to(folder): connection.sql(f"FROM '{path}' ORDER BY ALL").fetchall()
            for path in folder.rglob("*.parquet")
        }


def answers(project):
    """With no id, since on Spark those depend on which source comes first."""
    held, members = project.json("held", "--all"), project.rows("member", "source_system member_id identity_id")
    ids = [identity_id for *_, identity_id in members]
    return {
        "history": history(project),
        "published": published(project),
        "identities": [(*member, identity_id and ids.index(identity_id) + 1) for *member, identity_id in members],
        "held": [(hold["file"], hold["line"], hold["rule_id"], hold["state"]) for hold in held],
        "extracts": sorted((file["file"], file["state"], file["rows"]) for file in project.json("extracts")),
    }


def assert_whole(project, before, clean):
    """Each source's history, and each published file, is as it was before the command or as it is after."""
    now, files = history(project), published(project)
    for source, rows in clean["history"].items():
        assert now.get(source) in (before["history"].get(source), rows), source
    for name, rows in clean["published"].items():
        assert files.get(name) in (before["published"].get(name), rows), name
    return now
