"""The `crisp` command. Each command imports what it needs when it runs, so that the others start quickly."""

from crisp_assets.cli import (  # noqa: F401
    auditing,
    deciding,
    identity,
    onboarding,
    operating,
    reading,
    rules,
    running,
    starting,
    upgrading,
)
from crisp_assets.cli.base import crisp as main

__all__ = ["main"]
