"""An asset for each mart."""

from typing import Any

import dagster as dg

from crisp_assets.audit.status import Outcome
from crisp_assets.defs import checks
from crisp_assets.defs.assets import Results, opened_by
from crisp_assets.defs.resource import WarehouseResource
from crisp_assets.programme.programme import Mart
from crisp_assets.publish.marts import publish_mart
from crisp_assets.publish.sources import left_out

COMPLETE = "money_complete"


def mart_asset(mart: Mart, **described: Any) -> dg.AssetsDefinition:
    """A mart crosses sources, so it has no partitions and comes after all of them."""
    key = dg.AssetKey(["marts", mart.name])
    complete = "No source's money is held, unmapped, unsigned, without an exchange rate or otherwise left out."

    asset: Any = dg.asset(
        key=key,
        check_specs=[dg.AssetCheckSpec(COMPLETE, asset=key, description=complete)],
        deps=["publish", *(dg.AssetKey(["marts", name]) for name in sorted(mart.marts))],
        group_name="publish",
        description=mart.description or None,
        kinds={"parquet"},
        **described,
    )

    def published(crisp: WarehouseResource) -> Results:
        with opened_by(crisp) as opened:
            path, rows, written = publish_mart(opened, mart.name)
            missing = left_out(opened, mart.name)
        outcome = Outcome(len(missing), tuple(missing), "The marts leave this money out. See `crisp reconcile`.")
        metadata: dict[str, Any] = {
            "dagster/row_count": rows,
            "path": dg.MetadataValue.path(path),
            "rebuilt": written,
            "release": opened.release_id,
        }
        yield dg.MaterializeResult(metadata=metadata, check_results=[checks._result(COMPLETE, outcome)])

    definition: dg.AssetsDefinition = asset(published)
    return definition
