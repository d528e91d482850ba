"""The demo's folder. It lists the files that the demo wrote, so that a later demo replaces nothing else."""

import shutil
from collections.abc import Mapping

from crisp_assets.demo.starter import make_programme
from crisp_assets.errors import UsageError
from crisp_assets.warehouse.files import sha256_of
from crisp_assets.warehouse.home import Home

_LIST = ".crisp-demo"


def start_afresh(home: Home) -> None:
    listed = home.root / _LIST
    if listed.is_file():
        written = listed.read_text("utf-8").splitlines()
        if theirs := [name for line, name in _files(home).items() if line not in written]:
            raise UsageError(
                f"{home.root / theirs[0]} was added or edited after the last demo, so nothing is replaced. "
                "Name another folder with `crisp demo DIR`, or delete this one."
            )
        for folder in (home.warehouse, home.landing, home.rules_data):
            if folder.exists():
                shutil.rmtree(folder)
    elif home.root.is_dir() and any(home.root.iterdir()):
        raise UsageError(f"{home.root} is not empty, and no demo made it. Name another folder with `crisp demo DIR`.")
    make_programme(home)
    write(home, {})


def write(home: Home, files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        (home.root / name).write_bytes(content)
    (home.root / _LIST).write_text("".join(f"{line}\n" for line in _files(home)), "utf-8")


def _files(home: Home) -> dict[str, str]:
    paths = sorted(path for folder in (home.rules_data, home.landing) for path in folder.rglob("*") if path.is_file())
    names = {path: path.relative_to(home.root).as_posix() for path in paths}
    return {f"{sha256_of(path)} {name}": name for path, name in names.items()}
