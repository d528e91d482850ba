"""What the tests of the readers share."""

from dataclasses import dataclass

from crisp_assets.programme.feeds import Feed, Layout, Table
from crisp_assets.programme.types import DataType
from crisp_assets.silver.readers import open_rows

COLUMNS = {"policy_no": "text", "name": "text", "premium": "decimal(18,2)"}


def table(columns=COLUMNS, key=("policy_no",), layout=None, **more):
    return Table.model_construct(
        feed="pas",
        name="policy",
        extract="snapshot",
        key=list(key),
        columns={name: DataType.parse(kind) for name, kind in columns.items()},
        layout=Layout(**layout or {}),
        **more,
    )


@dataclass
class Result:
    columns: list[str]
    records: list[dict]
    notes: list[str]
    footer: int
    discrepancy: str | None

    @property
    def good(self):
        return [tuple(row[column] for column in self.columns) for row in self.records if not row["_problem"]]

    @property
    def held(self):
        return {row["_line"]: row["_problem"] for row in self.records if row["_problem"]}

    @property
    def lines(self):
        return [row["_line"] for row in self.records]

    @property
    def plain(self):
        return [row["_plain"] for row in self.records]


def collect(opened):
    with opened as rows:
        records = []
        for batch in rows.batches:
            batch.validate(full=True)
            assert batch.schema.names == ["_line", "_problem", "_plain", "_digest", *rows.columns]
            assert list(map(str, batch.drop_columns("_digest").schema.types)) == [
                "int64",
                *["string"] * (len(rows.columns) + 2),
            ]
            records += batch.to_pylist()
    return Result(rows.columns, records, rows.notes, rows.footer, rows.discrepancy)


def read(path, content=None, decimal=None, **options):
    if content is not None:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return collect(open_rows(path, table(**options), Feed.model_construct(name="pas", tables={}, decimal=decimal)))
