"""Cuts clrd.csv into the extract that each year end would have sent."""

import csv
import sys
from collections import defaultdict
from pathlib import Path

years = defaultdict(list)
with Path(sys.argv[1]).open(newline="") as source:
    for row in csv.DictReader(source):
        years[row["DevelopmentYear"]].append(row)

landing = Path("landing/naic")
landing.mkdir(parents=True, exist_ok=True)
for year, rows in years.items():
    with (landing / f"losses_{year}-12-31.csv").open("w", newline="") as extract:
        writer = csv.DictWriter(extract, rows[0])
        writer.writeheader()
        writer.writerows(rows)
