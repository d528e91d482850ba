"""Finds the files of `rules_data` and reads them as text."""

from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from crisp_assets.programme.names import snake_case
from crisp_assets.programme.problems import Place, Problems, nearest

MAX_BYTES = 64 << 20
YAML = (".yaml", ".yml")
EXPECTED = (
    "model.yaml",
    "identity.yaml",
    "apply_order.csv",
    "source_value_map.csv",
    "financial_sign_rule.csv",
    "lifecycle_rule.csv",
    "measure_eligibility_rule.csv",
    "grain_expansion.csv",
    "integrity_check.csv",
    "identity_decision.csv",
    "feeds",
    "marts",
)
_SAVE_AS_UTF8 = "Save the file as UTF-8: in Excel, as CSV UTF-8"
_NOT_RULES = (".md", ".bak", ".orig", ".tmp", ".swp", ".db", ".ini")


class Folder:
    def __init__(self, path: Path, problems: Problems) -> None:
        self.path = path
        self.problems = problems
        # Names are compared here, not by the file system, so that a folder means the same on every machine.
        self.names = self._list("")

    def yaml_name(self, stem: str) -> str | None:
        found = [stem + suffix for suffix in YAML if stem + suffix in self.names]
        if len(found) > 1:
            self.problems.add(Place(found[1]), f"{found[0]} exists too. Keep one of them")
        return found[0] if found else None

    def files_in(self, folder: str, suffixes: tuple[str, ...]) -> Iterator[tuple[str, str]]:
        """The stem and the name of each file in `feeds` or `marts`."""
        names = self._list(folder) if folder in self.names else []
        for name in map(PurePosixPath, names):
            file = f"{folder}/{name}"
            proper = str(name).split(".")[0]
            if (self.path / file).is_dir():
                if any(inner.endswith(suffixes) for inner in self._list(file)):
                    self.problems.add(Place(file), f"folders are not read. Move its files up into {folder}/")
            elif name.suffix in suffixes:
                yield name.stem, file
            elif not (name.suffix in _NOT_RULES or proper.lower() == "readme" or proper + suffixes[0] in names):
                self.problems.add(Place(file), f"this file is not read. Did you mean '{proper}{suffixes[0]}'?")

    def text(self, file: str) -> str | None:
        """With plain line ends, or None once the reason is reported."""
        path = self.path / file
        try:
            if not path.is_file():
                raise ValueError("this is not a file")
            if path.stat().st_size > MAX_BYTES:
                raise ValueError(f"the file is larger than {MAX_BYTES >> 20} MiB")
            content = path.read_bytes()
            if content.startswith(b"PK\x03\x04"):
                raise ValueError("this is a workbook or an archive under another name. Save it as text")
            if "\0" in (text := content.decode("utf-8")):
                raise ValueError(f"the file has NUL bytes, as UTF-16 does. {_SAVE_AS_UTF8}")
        except UnicodeDecodeError as error:
            line = content.count(b"\n", 0, error.start) + 1
            self.problems.add(Place(file, line), f"the line has bytes that are not UTF-8. {_SAVE_AS_UTF8}")
            return None
        except (OSError, ValueError) as error:
            reason = f"the file cannot be read: {error.strerror}" if isinstance(error, OSError) else str(error)
            self.problems.add(Place(file), reason)
            return None
        return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")

    def report_misnamed(self) -> None:
        """Rules in a misspelt file would be ignored in silence."""
        by_stem = {name.split(".")[0]: name for name in EXPECTED}
        present = {name.removesuffix(".yml") + ".yaml" if name.endswith(".yml") else name for name in self.names}
        for name in self.names:
            suffix = PurePosixPath(name).suffix.lower()
            if name.replace(".yml", ".yaml") in EXPECTED or suffix in _NOT_RULES:
                continue
            stem = snake_case(name.split(".")[0]).removeprefix("conform_rule_")
            meant = by_stem.get(nearest(stem, by_stem, cutoff=0.75) or "")
            # A workbook kept beside the CSV that was saved from it is no mistake.
            if meant and (meant not in present or suffix in (".csv", *YAML)):
                self.problems.add(Place(name), f"this is not read. Did you mean '{meant}'? If not, move it out")

    def _list(self, folder: str) -> list[str]:
        try:
            names = sorted(path.name for path in (self.path / folder).iterdir())
        except OSError as error:
            self.problems.add(Place(folder or "."), f"the folder cannot be read: {error.strerror}")
            return []
        return [name for name in names if not name.startswith((".", "~$", "#")) and not name.endswith("~")]
