"""Following a decision through to the published files, without taking in anything new."""

from collections.abc import Iterable

from crisp_assets.conform.load import Load
from crisp_assets.conform.stages import has_news, load_at_once
from crisp_assets.identity.membership import resolve
from crisp_assets.publish.marts import publish_mart, remove_unreleased
from crisp_assets.publish.sources import publish_source
from crisp_assets.silver.views import refresh_views
from crisp_assets.warehouse.database import Warehouse


def apply(warehouse: Warehouse, sources: Iterable[str]) -> dict[str, Load]:
    loads = {source: load_at_once(warehouse, source) for source in sources if has_news(warehouse, source)}
    resolve(warehouse)
    publish_all(warehouse)
    return loads


def publish_all(warehouse: Warehouse) -> None:
    for source in warehouse.programme.sources:
        refresh_views(warehouse, source)
        publish_source(warehouse, source)
    remove_unreleased(warehouse)
    for name in warehouse.programme.marts:
        publish_mart(warehouse, name)
