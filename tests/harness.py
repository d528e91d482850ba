"""A programme in a temporary folder, driven through the real commands or, for speed, through the stages alone."""

import json
import shutil
import textwrap
from dataclasses import dataclass
from pathlib import Path

from click.testing import CliRunner

from crisp_assets.cli import main
from crisp_assets.conform import stages
from crisp_assets.governance.releasing import ensure_release
from crisp_assets.identity.membership import resolve
from crisp_assets.silver.intake import take_in
from crisp_assets.warehouse.database import open_warehouse
from crisp_assets.warehouse.home import Home

EXAMPLE = Path(__file__).parent / "example"


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def text(self):
        return self.out + self.err


class Project:
    def __init__(self, root, engine=""):
        """`engine` is its line in operations.yaml."""
        self.root, self.engine = Path(root), engine
        self.home = Home(self.root)
        if engine:
            self.write("operations.yaml", engine)

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"))
        return path

    def rules(self, model, feeds, zone="UTC", sources=None, vocabulary="", **files):
        """Feeds by name. Each is in the source system SRC unless `sources` says otherwise. Other files are CSVs."""
        self.write("rules_data/model.yaml", model)
        sources = dict.fromkeys(feeds, "SRC") | (sources or {})
        rows = ["row_kind,spec_type,native_value,core_code", f"CATALOGUE,source_temporal_timezone,,{zone}"]
        rows += [f"CATALOGUE,source_system,,{source}" for source in dict.fromkeys(sources.values())]
        for feed, text in feeds.items():
            self.write(f"rules_data/feeds/{feed}.yaml", text)
            rows += [f"MAP,source_system,{feed},{sources[feed]}", f"MAP,source_temporal_timezone,{feed},{zone}"]
        self.write("rules_data/source_value_map.csv", "\n".join([*rows, *vocabulary.split(), ""]))
        kinds = ("FEED_TO_CANON", "SOURCE_VALUE_MAP", "FINANCIAL_SIGN", "LIFECYCLE", "MEASURE_ELIGIBILITY")
        passes = [f"{number},{kind.lower()},{kind},true\n" for number, kind in enumerate(kinds, 1)]
        self.write("rules_data/apply_order.csv", "apply_sequence,pass_name,spec_kind,enabled\n" + "".join(passes))
        for name, text in files.items():
            self.write(f"rules_data/{name}.csv", text)
        return self

    def example(self):
        shutil.copytree(EXAMPLE / "rules_data", self.root / "rules_data")
        return self

    def deliver(self, number):
        shutil.copytree(EXAMPLE / "deliveries" / str(number), self.root / "landing", dirs_exist_ok=True)

    def land(self, name, text):
        return self.write(f"landing/{name}", text)

    def edit(self, name, old, new):
        path = self.root / "rules_data" / name
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))

    def load(self):
        """What `crisp run` does up to Identity, without Dagster. Returns each source's load."""
        ensure_release(self.home)
        loads = {}
        with open_warehouse(self.home) as warehouse:
            for source in warehouse.programme.sources:
                take_in(warehouse, source)
                stages.conform(warehouse, source)
                for rule_pass in warehouse.programme.passes:
                    stages.run_pass(warehouse, source, rule_pass.pass_name)
                loads[source] = load = stages.load_ready(warehouse, source)
                assert not load.violations
                assert load.counts.unaccounted == 0, load.counts
            resolve(warehouse)
        return loads

    def crisp(self, *arguments, status=0, input=None):
        """Runs a command, and asserts its exit status unless that is None."""
        ran = CliRunner().invoke(
            main, ["--programme", str(self.root), *map(str, arguments)], input=input, catch_exceptions=False
        )
        result = Result(ran.exit_code, ran.stdout, ran.stderr)
        assert status in (None, result.status), result.text
        return result

    def json(self, *arguments, status=0):
        return json.loads(self.crisp(*arguments, "--format", "json", status=status).out)

    def rows(self, name, columns, *options):
        """The named columns of `crisp query`, as tuples."""
        return [tuple(row[column] for column in columns.split()) for row in self.json("query", name, *options)]

    def sql(self, query):
        """Runs SQL on the warehouse itself, as any DuckDB client could."""
        with open_warehouse(self.home) as warehouse:
            return warehouse.engine.connection.execute(query).fetchall()
