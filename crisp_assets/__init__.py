"""The CRISP pattern (Conform, Rules, Identity, Span, Publish) as a Dagster asset graph."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING

from crisp_assets.errors import CrispError

if TYPE_CHECKING:
    from crisp_assets.api import Reader

__all__ = ["CrispError", "open"]

# Pandera imports Spark's client wherever it is installed. crisp passes that client only Arrow.
warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas", FutureWarning)


def open(path: str | Path | None = None) -> Reader:
    """The programme in this folder, to query. Default: CRISP_PROGRAMME, or the current folder."""
    from crisp_assets.api import Reader  # here, so that no command pays for pandas

    return Reader(path)
