"""One asset for each stage and each pass, partitioned by source system. Each calls one function and reports."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

import dagster as dg

from crisp_assets.audit.status import source_checks
from crisp_assets.conform import stages
from crisp_assets.defs import checks
from crisp_assets.defs.resource import WarehouseResource
from crisp_assets.errors import CrispError
from crisp_assets.identity.membership import identities, resolve
from crisp_assets.operations.tidying import tidy
from crisp_assets.programme.programme import Programme
from crisp_assets.programme.rules import Pass
from crisp_assets.publish.sources import entities_of, publish_source
from crisp_assets.silver.extracts import File
from crisp_assets.silver.intake import take_in
from crisp_assets.silver.judge import judge
from crisp_assets.silver.views import refresh_views
from crisp_assets.span.views import ensure_span
from crisp_assets.warehouse.database import Warehouse
from crisp_assets.warehouse.line_ends import escape_line_ends
from crisp_assets.warehouse.sql import among

EXTRACTS_SHOWN = 20

type Results = Iterator[dg.MaterializeResult[Any] | dg.AssetCheckResult]


@contextmanager
def opened_by(resource: WarehouseResource) -> Iterator[Warehouse]:
    with resource.explained(), resource.open() as warehouse:
        yield warehouse


@contextmanager
def _for_source(context: dg.AssetExecutionContext, resource: WarehouseResource) -> Iterator[tuple[Warehouse, str]]:
    with opened_by(resource) as warehouse:
        if not context.has_partition_key:
            raise CrispError("A run loads one source. Choose one partition, or launch a backfill for several.")
        if (source := context.partition_key) not in warehouse.programme.sources:
            raise CrispError(f"Release {warehouse.release_id} has no source system {source}. Reload the definitions.")
        yield warehouse, source


def _provenance(warehouse: Warehouse, source: str) -> dict[str, Any]:
    """The release, and the extracts that are on their way in or, if none is, those of the source's last load."""
    feeds = among(t"feed", {table.feed for table in warehouse.programme.tables(source)})
    named = warehouse.engine.column(t"""
        SELECT 'E' || extract_id || ' ' || feed || '/' || min(name) FROM (
            FROM crisp_ledger.file
            WHERE {feeds} AND state = 'admitted' AND (NOT loaded OR file_id IN (
                SELECT unnest(arg_max(file_ids, load_id)) FROM crisp_ledger.load
                WHERE source_system = {source} AND len(file_ids) > 0))
            QUALIFY row_number() OVER (PARTITION BY slot_id ORDER BY file_id DESC) = 1
        ) GROUP BY extract_id, feed, loaded
        QUALIFY loaded = bool_and(loaded) OVER () ORDER BY extract_id
    """)
    more = f" and {len(named) - EXTRACTS_SHOWN:,} earlier" * (len(named) > EXTRACTS_SHOWN)
    return {"release": warehouse.release_id, "extracts": ", ".join(named[-EXTRACTS_SHOWN:]) + more}


def _remarks(files: list[File]) -> Iterator[str]:
    """A note that many files of a table share is given once."""
    names = defaultdict(list)
    for file in files:
        if file.note:
            names[file.feed, file.table_name, file.note].append(file.name)
    for (feed, _, note), (first, *others) in names.items():
        yield f"{feed}/{first}{f' and {len(others)} more' * bool(others)}: {note}"


def source_assets(
    programme: Programme, partitions: dg.PartitionsDefinition[str], columns: Mapping[str, dict[str, Any]]
) -> list[dg.AssetsDefinition]:
    listed = source_checks(programme)

    def stage(
        name: str, group: str, after: dg.AssetKey | str | None, **more: Any
    ) -> Callable[..., dg.AssetsDefinition]:
        metadata = columns.get("/".join(filter(None, [more.get("key_prefix"), name])))
        more = {"name": name, "check_specs": checks.specs(name, listed, partitions), "metadata": metadata} | more
        decorator: Callable[..., dg.AssetsDefinition] = dg.asset(
            group_name=group, deps=[after] if after else [], partitions_def=partitions, kinds={"duckdb"}, **more
        )
        return decorator

    @stage("silver", "silver", None)
    def silver(context: dg.AssetExecutionContext, crisp: WarehouseResource) -> Results:
        """Archives what has landed, types it, and holds the rows that fail an integrity check."""
        with _for_source(context, crisp) as (opened, source):
            tidy(opened)
            intake = take_in(opened, source, context.log.info)
            judge(opened, source)
            refresh_views(opened, source)
            results = checks.results("silver", listed, opened, source)
            metadata = _provenance(opened, source)
        read = [file for file in intake.files if file.state != "refused"]
        metadata |= {
            "files": len(read),
            "rows_read": sum(file.rows_read for file in read),
            "rows_archived": sum(file.rows_added for file in read),
            "notes": "\n".join(map(escape_line_ends, [*intake.notes, *_remarks(read)])),
        }
        yield dg.MaterializeResult(metadata=metadata, check_results=results)

    @stage("conform", "conform", "silver")
    def conform(context: dg.AssetExecutionContext, crisp: WarehouseResource) -> Results:
        """Runs the adaptors over what changed, and works out each affected fact's versions as a pending load."""
        with _for_source(context, crisp) as (opened, source):
            rows = stages.conform(opened, source)
            results = checks.results("conform", listed, opened, source)
            metadata: dict[str, Any] = _provenance(opened, source) | {
                "pending_rows": sum(rows.values()),
                "by_entity": rows,
            }
        yield dg.MaterializeResult(metadata=metadata, check_results=results)

    def pass_asset(rule_pass: Pass, after: dg.AssetKey) -> dg.AssetsDefinition:
        about = f"Pass {rule_pass.apply_sequence} of apply_order.csv: stamps the pending load by {rule_pass.spec_kind}."

        @stage(rule_pass.pass_name, "rules", after, key_prefix="rules", description=about, check_specs=[])
        def run_pass(context: dg.AssetExecutionContext, crisp: WarehouseResource) -> Results:
            with _for_source(context, crisp) as (opened, source):
                stamped = stages.run_pass(opened, source, rule_pass.pass_name)
                metadata = _provenance(opened, source) | {"combinations_stamped": sum(stamped.values())}
            yield dg.MaterializeResult(metadata=metadata | {"by_column": stamped})

        return run_pass

    chain = [silver, conform]
    for rule_pass in programme.passes:
        chain.append(pass_asset(rule_pass, chain[-1].key))

    @stage("load_ready", "load", chain[-1].key)
    def load_ready(context: dg.AssetExecutionContext, crisp: WarehouseResource) -> Results:
        """Validates the pending load with Pandera, and accepts all of it under one warehouse time."""
        with _for_source(context, crisp) as (opened, source):
            load = stages.load_ready(opened, source)
            results = checks.results("load_ready", listed, opened, source)
            metadata = _provenance(opened, source) | asdict(load.counts)
        yield checks.gate_result(load)
        if load.violations:
            raise dg.Failure(f"Pandera refused the load: {'; '.join(load.violations)}", allow_retries=False)
        accepted = (
            {"load_id": load.load_id, "warehouse_time": load.warehouse_time.isoformat()} if load.warehouse_time else {}
        )
        metadata = metadata | accepted
        yield dg.MaterializeResult(metadata=metadata, check_results=[*results, checks.reconciliation_result(load)])

    @stage("identity", "identity", "load_ready")
    def identity(context: dg.AssetExecutionContext, crisp: WarehouseResource) -> Results:
        """Gives each accepted party an identity_id, matching it against the parties of every source."""
        with _for_source(context, crisp) as (opened, source):
            changed = resolve(opened)
            parties, linked = identities(opened, source)
            results = checks.results("identity", listed, opened, source)
            metadata = _provenance(opened, source) | {"parties": parties, "linked": linked, "ids_assigned": changed}
        yield dg.MaterializeResult(metadata=metadata, check_results=results)

    @stage("span", "span", "identity")
    def span(context: dg.AssetExecutionContext, crisp: WarehouseResource) -> Results:
        """Keeps the as-of views and macros in place, and reads the source's present rows through them."""
        with _for_source(context, crisp) as (opened, source):
            rows = ensure_span(opened, [entity.name for entity in entities_of(opened, source)], source)
            metadata: dict[str, Any] = _provenance(opened, source) | {
                "present_rows": sum(rows.values()),
                "by_entity": rows,
            }
        yield dg.MaterializeResult(metadata=metadata)

    @stage("publish", "publish", "span")
    def publish(context: dg.AssetExecutionContext, crisp: WarehouseResource) -> Results:
        """Publishes the source's money: that in Conform, and that which is held, unmapped or otherwise left out."""
        with _for_source(context, crisp) as (opened, source):
            path, written = publish_source(opened, source)
            metadata: dict[str, Any] = _provenance(opened, source) | {
                "path": dg.MetadataValue.path(path),
                "rebuilt": written,
            }
            overall = checks.all_sources_result(context.op_execution_context, opened)
        yield dg.MaterializeResult(metadata=metadata, check_results=[overall])

    return [*chain, load_ready, identity, span, publish]
