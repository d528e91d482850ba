"""The report as one HTML page that fetches nothing and runs nothing."""

import base64
import os
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from zoneinfo import ZoneInfo

import jinja2

from crisp_assets.report.content import Figure, Report, spoken
from crisp_assets.report.drawing import draw


def write_report(report: Report, path: Path) -> None:
    """Write `report` to `path`, readable only by its owner, since it may contain personal values."""
    page = as_html(report)
    with open(path, "w", encoding="utf-8", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        if path.is_file():  # an existing file has kept its mode; a pipe or device is left alone
            path.chmod(0o600)
        file.write(page)


def as_html(report: Report) -> str:
    def cell(value: object, ratio: bool = False, exact: bool = False) -> str:
        match value:
            case None:
                return ""
            case datetime() if value.tzinfo:
                local = value.astimezone(ZoneInfo(report.zone))
                return local.isoformat() if exact else f"{local:%Y-%m-%d %H:%M:%S}"
            case Decimal() | float():
                return f"{value:.2%}" if ratio else f"{value:,}"
            case int() if abs(value) >= 10_000:  # a year has no comma
                return f"{value:,}"
        return str(value)

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    templates.filters |= {"cell": cell, "spoken": spoken, "picture": _picture}
    return templates.get_template("page.html").render(report=report)


def _picture(figure: Figure) -> tuple[str, bool]:
    svg, whole = draw(figure)
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}", whole
