"""A first load from each file format, at two sizes."""

import argparse
import tempfile

import duckdb
import xlsxwriter

from tests.benchmarks.measure import generated, programme, timed
from tests.harness import Project

FORMATS = ("csv", "csv.gz", "parquet", "jsonl", "xlsx")


def write(path, rows):
    if path.suffix != ".xlsx":
        duckdb.sql(f"COPY ({generated(rows)}) TO '{path}' {'(FORMAT json)' if path.suffix == '.jsonl' else ''}")
        return
    relation = duckdb.sql(generated(rows))
    with xlsxwriter.Workbook(path, {"constant_memory": True, "default_date_format": "yyyy-mm-dd"}) as workbook:
        sheet = workbook.add_worksheet()
        for line, row in enumerate([relation.columns, *relation.fetchall()]):
            sheet.write_row(line, 0, row)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs=2, default=[100_000, 1_000_000])
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=FORMATS)
    arguments = parser.parse_args()
    for ending in arguments.formats:
        times = []
        for rows in arguments.rows:
            with tempfile.TemporaryDirectory() as folder:
                project = programme(Project(folder))
                write(project.root / f"landing/ledger/txn_2025-01-31.{ending}", rows)
                times.append(timed(project, f"{ending}, {rows:,} rows", "run"))
        print(f"{ending}: {arguments.rows[1] / arguments.rows[0]:g}x the rows take {times[1] / times[0]:.1f}x the time")


if __name__ == "__main__":
    main()
