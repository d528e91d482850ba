"""A new programme, copied from the starter that ships with crisp."""

import shutil

from crisp_assets.errors import UsageError
from crisp_assets.programme.shipped import shipped
from crisp_assets.warehouse.home import Home

_IGNORED = ("/landing/", "/warehouse/")  # both hold the sources' data


def make_programme(home: Home) -> None:
    """The folder may hold other things, and none of them is overwritten."""
    if home.root.exists() and not home.root.is_dir():
        raise UsageError(f"{home.root} is a file. Name a folder.")
    for folder in (home.rules_data, home.warehouse):
        if folder.exists(follow_symlinks=False):
            raise UsageError(f"{folder} is already there, and nothing is overwritten. Name another folder.")
    shutil.copytree(shipped("rules_data"), home.rules_data, copy_function=shutil.copyfile)
    home.landing.mkdir(mode=0o700, exist_ok=True)  # extracts may contain personal values
    for feed in (home.rules_data / "feeds").glob("*.yaml"):
        (home.landing / feed.stem).mkdir(parents=True, exist_ok=True)
    with (home.root / ".gitignore").open("a+b") as file:
        file.seek(0)
        before = file.read()
        missing = [line.encode() + b"\n" for line in _IGNORED if line.encode() not in before.splitlines()]
        if missing and before and not before.endswith(b"\n"):
            file.write(b"\n")
        file.writelines(missing)
