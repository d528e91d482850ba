"""Where things are in a programme's folder."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from crisp_assets.errors import UsageError


@dataclass(frozen=True)
class Home:
    root: Path

    @classmethod
    def find(cls, folder: str | Path | None = None) -> Self:
        home = cls(Path(folder or os.environ.get("CRISP_PROGRAMME") or ".").expanduser().resolve())
        if not home.rules_data.is_dir() and not home.database.exists():
            raise UsageError(
                f"{home.root} is not a programme: it has no rules_data folder. "
                "Name one with --programme DIR, or make one with `crisp init DIR` or `crisp demo`."
            )
        return home

    @property
    def rules_data(self) -> Path:
        return self.root / "rules_data"

    @property
    def landing(self) -> Path:
        return self.root / "landing"

    @property
    def warehouse(self) -> Path:
        return self.root / "warehouse"

    @property
    def database(self) -> Path:
        return self.warehouse / "crisp.duckdb"

    def folder(self, *parts: str) -> Path:
        """A folder of the warehouse, made if it is missing. Only the owner can enter the warehouse."""
        self.warehouse.mkdir(mode=0o700, exist_ok=True)
        # A folder that was mounted, unzipped or copied is often open to all. One shared with a group was meant to be.
        if self.warehouse.stat().st_mode & 0o007:
            with suppress(OSError):  # only its owner can change it, and not on every file system
                self.warehouse.chmod(0o700)
        path = self.warehouse.joinpath(*parts)
        path.mkdir(parents=True, exist_ok=True)
        return path
