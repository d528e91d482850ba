"""Charts as SVG. Amounts become floats only to be placed: every label is written from the exact value."""

import io
import warnings
from collections.abc import Callable, Iterable
from datetime import date, datetime
from decimal import Decimal
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter, StrMethodFormatter

from crisp_assets.audit.diff import CLOSING, OPENING
from crisp_assets.report.content import Figure, spoken

CATEGORIES, SERIES, PERIODS, LABEL = 24, 8, 12, 28
_COLOURS = ("#1f5f8b", "#e08a1e", "#4c9f70", "#8e6bb0", "#c8553d", "#5fb0c9", "#8a8f98", "#b59b3b")
_STYLE: Any = {
    "svg.fonttype": "none",  # the browser has the fonts for any script
    "svg.hashsalt": "crisp",
    "text.parse_math": False,  # a source's dollar signs stay dollar signs
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#9aa3ad",
    "axes.axisbelow": True,
    "grid.color": "#e4e8ec",
}


def draw(figure: Figure) -> tuple[str, bool]:
    """The picture, and whether it has room for all of the table."""
    kinds: dict[str | None, Callable[[Axes, Figure], int]] = {"bars": _bars, "triangle": _triangle, "waterfall": _steps}
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings(action="ignore", category=UserWarning):
        canvas = Canvas(figsize=(6.4, 3.4), layout="constrained")
        drawn = kinds[figure.kind](canvas.subplots(), figure)
        canvas.savefig(text := io.StringIO(), format="svg", metadata={"Date": None, "Creator": None})
    return text.getvalue(), drawn == len(figure.table.rows)


def _labels(values: Iterable[Any]) -> list[str]:
    values = list(values)
    monthly = all(type(value) is date and value.day == 1 for value in values if value is not None)

    def label(value: Any) -> str:
        if value is None:
            return "(none)"
        text = f"{value:%b %Y}" if monthly else f"{value:%Y-%m-%d %H:%M}" if isinstance(value, datetime) else str(value)
        text = "".join(c if c.isprintable() else " " for c in text)  # XML has no place for control codes
        return text if len(text) <= LABEL else f"{text[: LABEL - 1]}…"

    return [label(value) for value in values]


def _distinct(figure: Figure, column: int) -> list[Any]:
    return sorted({row[column] for row in figure.table.rows}, key=lambda value: (value is None, value))


def _known(value: Decimal | float | None) -> float:
    return 0 if value is None else float(value)


def _figure_of(figure: Figure, value: Any, sign: str = "") -> str:
    if value is None:
        return "?"
    if figure.ratio:
        return f"{value:.{2 * (0 < abs(value) < 0.01)}%}"
    return f"{value:{sign},.{2 * (abs(value) < 100)}f}".removesuffix(".00")


def _mark_unknown(axes: Axes, position: float, width: float, colour: str) -> None:
    """Hatch the axes' full height at `position`, since a bar of any height would show a value."""
    style: dict[str, Any] = {"fill": False, "hatch": "//", "edgecolor": colour, "linewidth": 0, "alpha": 0.3}
    axes.axvspan(position - width / 2, position + width / 2, gid="unknown", **style)
    axes.text(position, 0.5, "?", transform=axes.get_xaxis_transform(), ha="center", va="center", fontsize=12)


def _scale(axes: Axes, figure: Figure, labels: list[str]) -> None:
    widest = max(len(line) for label in labels for line in label.split("\n"))
    slanted: dict[str, Any] = {"rotation": 35, "ha": "right"} if len(labels) * widest > 96 else {}
    axes.set_xticks(range(len(labels)), labels, **slanted)
    axes.set_ylabel(spoken(figure.table.columns[-1]))
    axes.yaxis.set_major_formatter(PercentFormatter(1) if figure.ratio else StrMethodFormatter("{x:,.12g}"))
    axes.grid(axis="y")
    for bar in axes.patches:  # so that a floating bar leaves room for its label
        bar.sticky_edges.y[:] = [0]
    axes.margins(y=0.1)
    if all(row[-1] is None for row in figure.table.rows):
        axes.set_yticks([])


def _bars(axes: Axes, figure: Figure) -> int:
    """Side by side, since a stack with an unknown part would look like a smaller total."""
    grouped = len(figure.table.columns) == 3
    categories, series = _distinct(figure, 0)[-CATEGORIES:], _distinct(figure, 1)[-SERIES:] if grouped else [None]
    cells = {(row[0], row[1] if grouped else None): row[-1] for row in figure.table.rows}
    width, drawn_count = 0.8 / len(series), 0
    for number, name in enumerate(series):
        colour, offset = _COLOURS[number], width * (number + 0.5) - 0.4
        found = {
            x + offset: cells[category, name] for x, category in enumerate(categories) if (category, name) in cells
        }
        known = {position: value for position, value in found.items() if value is not None}
        bars = axes.bar(list(known), list(map(float, known.values())), width, color=colour)
        if len(cells) <= 12:
            axes.bar_label(bars, [_figure_of(figure, value) for value in known.values()], fontsize=7, padding=2)
        for position in sorted(found.keys() - known.keys()):
            _mark_unknown(axes, position, width, colour)
        drawn_count += len(found)
    if grouped:
        handles = [Patch(color=colour) for colour in _COLOURS[: len(series)]]
        axes.legend(handles, _labels(series), frameon=False, ncols=4, loc="lower left", bbox_to_anchor=(0, 1))
    _scale(axes, figure, _labels(categories))
    return drawn_count


def _triangle(axes: Axes, figure: Figure) -> int:
    origins, ages = _distinct(figure, 0)[-PERIODS:], _distinct(figure, 1)[:PERIODS]
    cells = {
        (origins.index(o), ages.index(a)): value for o, a, value in figure.table.rows if o in origins and a in ages
    }
    grid = [[float("nan")] * len(ages) for _ in origins]
    largest = max((abs(_known(value)) for value in cells.values()), default=0) or 1
    for (row, column), value in cells.items():
        grid[row][column] = shade = float("nan") if value is None else abs(float(value)) / largest
        style: dict[str, Any] = {"color": "white" if shade > 0.65 else "#1c2530", "fontsize": 9 if len(ages) < 8 else 6}
        axes.text(column, row, _figure_of(figure, value), ha="center", va="center", **style)
    edges = ([n - 0.5 for n in range(len(axis) + 1)] for axis in (ages, origins))
    axes.pcolormesh(*edges, grid, cmap="Blues", vmin=-0.15, vmax=1.1, edgecolors="white")
    axes.set_xticks(range(len(ages)), _labels(ages))
    axes.set_yticks(range(len(origins)), _labels(origins))
    origin, age, measure = map(spoken, figure.table.columns)
    axes.set(ylabel=origin, xlabel=f"{measure} by {age.lower()}", frame_on=False)
    axes.tick_params(length=0)
    axes.invert_yaxis()
    return len(cells)


def _steps(axes: Axes, figure: Figure) -> int:
    level = 0.0
    for place, (cause, value) in enumerate(figure.table.rows):
        if value is None:
            _mark_unknown(axes, place, 0.7, _COLOURS[0])
            continue
        end = cause in (OPENING, CLOSING)
        colour = _COLOURS[0] if end else _COLOURS[2] if _known(value) >= 0 else _COLOURS[4]
        bar = axes.bar(place, _known(value), 0.7, bottom=0 if end else level, color=colour)
        axes.bar_label(bar, [_figure_of(figure, value, "" if end else "+")], fontsize=8, padding=2)
        level += _known(value)
    _scale(axes, figure, [cause.replace(" ", "\n", 1) for cause, _ in figure.table.rows])
    return len(figure.table.rows)
