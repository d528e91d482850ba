"""The charts that a mart asks of `crisp report`, as in `-- chart: bars of x by a, b over c`."""

from dataclasses import dataclass

from crisp_assets.errors import UsageError
from crisp_assets.programme.programme import Mart
from crisp_assets.publish.measures import CHART_FORM, Grain, grain_of, names_in
from crisp_assets.warehouse.engine import Engine

_KEYS = {"bars": (1, 2), "triangle": (2,), "waterfall": (0,)}  # how many may follow `by`


@dataclass(frozen=True)
class Chart:
    kind: str
    measure: str
    divisor: str | None
    by: list[str]
    over: list[str]

    def get_panel_keys(self, grain: Grain) -> list[str]:
        """Return the `per` keys of `grain`, except those that the chart shows or is told to sum over."""
        return [key for key in grain.per if key not in (*self.by, *self.over)]


def charts_of(engine: Engine, mart: Mart) -> list[Chart]:
    lines = [said for word, said in mart.declared if word == "chart"]
    if not lines:
        return []
    grain, charts = grain_of(engine, mart), []
    for line in lines:
        parts = CHART_FORM.fullmatch(line)
        by, over = (names_in(parts[n] or "", "chart", grain.keys, "keys") for n in (4, 5)) if parts else ([], [])
        if not parts or len(by) not in _KEYS.get(kind := parts[1].lower(), ()) or (kind == "waterfall" and parts[3]):
            raise UsageError(
                f"the chart '{line}' cannot be read. Write `bars of x by a`, `bars of x / y by a, b`, "
                "`triangle of x by a, b` or `waterfall of x`"
            )
        names_in(f"{parts[2]},{parts[3] or ''}", "chart", grain.measures, "measures")
        charts.append(Chart(kind, parts[2], parts[3], by, over))
    return charts
