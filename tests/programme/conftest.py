import shutil
from pathlib import Path

import pytest

from crisp_assets.programme.load import load_programme
from crisp_assets.programme.problems import InvalidRules

EXAMPLE = Path(__file__).parents[1] / "example" / "rules_data"


class Rules:
    """A copy of the example's rules_data, to edit and load."""

    def __init__(self, folder):
        self.folder = shutil.copytree(EXAMPLE, folder)

    def read(self, file):
        return (self.folder / file).read_text()

    def write(self, file, content):
        path = self.folder / file
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return self

    def edit(self, file, old, new):
        assert old in self.read(file)
        return self.write(file, self.read(file).replace(old, new, 1))

    def add(self, file, *lines):
        return self.write(file, "\n".join([self.read(file).rstrip("\n"), *lines, ""]))

    def widen(self, file, *headers):
        """Adds columns, which the rows already there leave blank."""
        header, _, rows = self.read(file).partition("\n")
        return self.write(file, f"{','.join([header, *headers])}\n{rows}")

    def remove(self, *files):
        for file in files:
            (self.folder / file).unlink()
        return self

    def load(self):
        return load_programme(self.folder)

    def problems(self):
        with pytest.raises(InvalidRules) as raised:
            self.load()
        return [str(problem) for problem in raised.value.problems]

    def problem(self):
        """The one problem: a mistake is not reported again where its victim is used."""
        problems = self.problems()
        assert len(problems) == 1, problems
        return problems[0]


@pytest.fixture
def rules(tmp_path):
    return Rules(tmp_path / "rules_data")
