"""IANA time zones."""

from functools import cache
from importlib.resources import files


@cache
def zone_names() -> frozenset[str]:
    """From the tzdata package, so that a programme is valid on every machine or on none."""
    return frozenset(files("tzdata").joinpath("zones").read_text().split()) - {"Factory"}
