"""Generated tables, with totals, subtotals and trailers planted among rows whose sum is known."""

import csv
import io
from dataclasses import dataclass, field
from datetime import date, timedelta
from decimal import Decimal

LABELS = ["Total", "TOTAL:", "Summe", "Yhteensä", "Razem", "Итого", "合計", "Összesen", "Toplam", "TRL", "Jumlah besar"]
NAMES = ["Alder", "Birch Ltd", "Cedar & Co", "Total Insurance Ltd", "Damson", "Elm", "Fir Total", "Gorse", "Holly"]
KEY_STYLES = ["P{}", "{}", "POL-2025-{:05}", "{:06}", "C/{}/A"]
PLANTS = ["none", "total", "staggered", "subtotals", "nested", "above", "trailer", "by currency"]


@dataclass
class Report:
    columns: dict[str, str]  # those that the table uses, with their types
    key: tuple[str, ...]
    header: list[str]
    plant: str
    is_wrong: bool = False  # a planted figure disagrees with the rows
    rows: list[dict] = field(default_factory=list)
    data_lines: list[int] = field(default_factory=list)

    def to_csv(self):
        output = io.StringIO()
        writer = csv.DictWriter(output, self.header, extrasaction="ignore", lineterminator="\n")
        writer.writeheader()
        writer.writerows(self.rows)
        return output.getvalue()

    def add_data(self, rows):
        for row in rows:
            self.rows.append(row)
            self.data_lines.append(len(self.rows) + 1)


def generate_report(random, max_groups=5):
    """Every row has a key or a date, and the planted rows lack it. Some ordinary rows add up those above them."""
    described = random.choice([["ref", "name"], ["ref"], ["ref", "name", "day"], ["name", "day"], ["day", "ref"]])
    amounts = ["paid", "fees"][: random.randint(1, 2)]
    extras = random.choice([[], ["note"], ["currency"]])
    header = [*described, *amounts, *extras] if random.random() < 0.7 else [*extras, *described, *amounts]
    types = {"day": "date", "paid": "decimal(18,2)", "fees": "decimal(18,2)"}
    used = [name for name in header if name == "paid" or random.random() < 0.8]
    key = ("ref",) if "ref" in used and random.random() < 0.6 else ()
    report = Report({name: types.get(name, "text") for name in used}, key, header, random.choice(PLANTS))
    groups = _generate_groups(random, max_groups)
    label = random.choice(LABELS)
    label_column = random.choice([name for name in described if name != "day"] + [None] * (len(described) > 1))
    report.is_wrong = report.plant in ("total", "trailer", "subtotals") and random.random() < 0.25

    def plant_total(rows, text=label, columns=amounts, factor=1):
        figures = {name: round(sum(row[name] for row in rows) * Decimal(factor), 2) for name in columns}
        report.rows.append({label_column: text} | figures)
        if random.random() < 0.2:
            report.rows.append({})

    every_row = [row for group in groups for row in group]
    wrong_factor = random.choice(["1.001", "1.3", "0.9"]) if report.is_wrong else 1
    for number, group in enumerate(groups):
        if report.plant == "above":
            plant_total(group)
        report.add_data(group)
        if report.plant in ("subtotals", "nested"):
            plant_total(group, factor=wrong_factor if number == 1 else 1)
        if report.plant == "nested" and number % 2:
            plant_total(groups[number - 1] + group)
    if report.plant == "total" or (report.plant in ("subtotals", "nested", "above") and random.random() < 0.5):
        plant_total(every_row, factor=wrong_factor if report.plant == "total" else 1)
    elif report.plant == "staggered":
        for name in amounts:
            plant_total(every_row, f"{label} {name}", [name])
        report.rows.append({label_column: f"{label} all", "paid": sum(row[n] for row in every_row for n in amounts)})
    elif report.plant == "by currency":
        for currency, rows in (("GBP", every_row[::2]), ("EUR", every_row[1::2])):
            plant_total(rows, f"{label} {currency}")
    elif report.plant == "trailer":
        label_column = described[0]
        plant_total(every_row, "TRL", factor=wrong_factor)
        trailer = next(row for row in reversed(report.rows) if row)
        trailer.update(dict.fromkeys(described[1:2], len(every_row)))
    return report


def generate_ledger(random):
    """A table with no total, whose rows often have gaps and draw on so few amounts that many sums match by chance."""
    header = random.choice([["ref", "name", "day"], ["book", "ref", "name", "day", "note"], ["name", "day", "note"]])
    key = random.choice([(), ("ref",)]) if "ref" in header else ()
    columns = dict.fromkeys(header, "text") | {"day": "date", "paid": "decimal(18,2)"}
    report, gap_share = Report(columns, key, [*header, "paid"], "none"), random.choice([0.15, 0.3])
    for number in range(random.randint(40, 150)):
        row = {
            "book": random.choice("xy"),
            "name": random.choice(NAMES[:3] + NAMES[4:6]),
            "day": date(2025, 1, random.randint(1, 28)),
            "note": "checked",
        }
        row = {name: value for name, value in row.items() if random.random() > gap_share}
        report.add_data([row | {"ref": f"P{number // random.randint(1, 2)}", "paid": random.choice([10, 20, 30, 100])}])
    return report


def _generate_groups(random, max_groups):
    key_style, number, day = random.choice(KEY_STYLES), random.randint(1, 5000), date(2025, 1, 1)
    has_refunds, groups, total = random.random() < 0.3, [], Decimal(0)
    for _ in range(random.randint(2, max_groups)):
        groups.append(group := [])
        for _ in range(random.randint(2, 8)):
            number, day = number + random.randint(1, 3), day + timedelta(random.randint(1, 3))
            name, paid = random.choice(NAMES), Decimal(random.randint(1_000, 500_000)) / 100
            if has_refunds and len(group) > 1 and random.random() < 0.2:
                paid /= -100
            elif len(group) > 1 and random.random() < 0.15 and total < 10**6 and "Total" not in name:
                paid = random.choice([total, sum(row["paid"] for row in group)])
            paid = round(paid, 2)
            total += paid
            group.append(
                {
                    "ref": key_style.format(number),
                    "name": name,
                    "day": day,
                    "paid": paid,
                    "fees": Decimal(random.randint(100, 9_000)) / 100,
                    "note": random.choice([None, "checked", "by cheque"]),
                    "currency": "GBP",
                }
            )
    return groups
