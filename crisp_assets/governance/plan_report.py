"""A plan as text, as Markdown and as rows."""

from collections.abc import Iterator
from difflib import SequenceMatcher

from crisp_assets.governance.releasing import Plan
from crisp_assets.publish.measures import NONADDITIVE
from crisp_assets.warehouse.line_ends import escape_line_ends
from crisp_assets.warehouse.sql import Sql, inline_table

SHOWN_LINES = 200
type Section = tuple[str, list[str], list[list[object]]]  # title, headers, rows


def changed_lines(plan: Plan) -> Iterator[tuple[str, int, str, str]]:
    """File, line, `-` or `+`, and text. A line that only moved within a CSV is no change."""
    for name in sorted(plan.before.keys() | plan.after.keys()):
        old, new = (_lines(files.get(name, b"")) for files in (plan.before, plan.after))
        if name.endswith(".csv"):
            for sign, lines, others in (("-", old, set(new)), ("+", new, set(old))):
                yield from ((name, number, sign, text) for number, text in enumerate(lines, 1) if text not in others)
            continue
        for tag, old_start, old_end, new_start, new_end in SequenceMatcher(
            None, old, new, autojunk=False
        ).get_opcodes():
            if tag != "equal":
                yield from ((name, index + 1, "-", old[index]) for index in range(old_start, old_end))
                yield from ((name, index + 1, "+", new[index]) for index in range(new_start, new_end))


def _lines(content: bytes) -> list[str]:
    return content.decode("utf-8-sig", "replace").splitlines()


def _list_nonadditive(plan: Plan) -> list[tuple[str, str]]:
    """Return the mart and the name of each measure that has no total under the old or the new rules."""
    totals = (*plan.totals_before.items(), *plan.totals_after.items())
    return list(dict.fromkeys(key for key, total in totals if total == NONADDITIVE))


def _sections(plan: Plan) -> list[Section]:
    totals: list[list[object]] = []
    for key in dict.fromkeys([*plan.totals_before, *plan.totals_after]):
        before, after = plan.totals_before.get(key), plan.totals_after.get(key)
        if before == NONADDITIVE or after == NONADDITIVE:
            continue
        mixed = isinstance(before, float) != isinstance(after, float)
        change = float(after or 0) - float(before or 0) if mixed else (after or 0) - (before or 0)  # type: ignore[operator]
        unknown = None in (plan.totals_before.get(key, 0), plan.totals_after.get(key, 0))
        if before != after or key[1] == "rows":
            totals.append([*key, before, after, None if unknown else change])
    holds: list[list[object]] = [[rule, count, 0] for rule, count in plan.cleared]
    holds += [[rule, 0, count] for rule, count, _ in plan.newly_held]
    facts: list[list[object]] = [[*key, restated, added, gone] for key, (added, restated, gone) in plan.facts.items()]
    return [
        ("Facts", ["source_system", "entity", "restated", "added", "withdrawn"], facts),
        ("Holds", ["rule_id", "cleared", "newly_held"], holds),
        ("Marts", ["mart", "measure", "before", "after", "change"], totals),
    ]


def as_text(plan: Plan, markdown: bool = False) -> str:
    changes = [f"{sign} {name}:{number}  {text}" for name, number, sign, text in changed_lines(plan)]
    if len(changes) > SHOWN_LINES:
        changes[SHOWN_LINES:] = [f"… and {len(changes) - SHOWN_LINES:,} more lines"]
    changes = ["".join(c if c.isprintable() else " " for c in line) for line in changes] or ["No line changes."]
    if markdown:  # each line starts with a sign, so none of the user's text can close the fence
        parts = [f"## Plan for release {plan.release_id}", "### Rules", "\n".join(["```diff", *changes, "```"])]
    else:
        parts = [f"Plan for release {plan.release_id}", "\n  ".join(["Rules", *changes])]
    for title, headers, rows in _sections(plan):
        cells = [headers, *([_cell(value) for value in row] for row in rows)]
        if markdown:
            lines = [f"| {' | '.join(cell.replace('|', r'\|') for cell in row)} |" for row in cells]
            table = [lines[0], "|" + "---|" * len(headers), *lines[1:]]
            parts += [f"### {title}", "\n".join(table) if rows else "No change."]
        else:
            widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
            align = [str.ljust if isinstance(value, str) else str.rjust for value in (rows[0] if rows else headers)]
            lines = ["  ".join(pad(c, w) for pad, c, w in zip(align, row, widths, strict=True)) for row in cells]
            parts.append("\n  ".join([title, *(map(str.rstrip, lines) if rows else ["No change."])]))
    if omitted := [f"{mart}.{measure}" for mart, measure in _list_nonadditive(plan)]:
        names = "".join(c if c.isprintable() else " " for c in ", ".join(omitted))
        parts.append(f"Not totalled, because not additive: {names}.")
    parts += [
        f"{rule} would hold rows that are accepted now, the first at {escape_line_ends(first)}."
        for rule, _, first in plan.newly_held
    ]
    parts += map(escape_line_ends, plan.stopped_files)
    if plan.reread_file_count:
        parts.append(f"Landed files that this version reads into other rows: {plan.reread_file_count:,}")
    if plan.absent_file_count:
        parts.append(
            f"Loaded files that are no longer in landing/: {plan.absent_file_count:,}. Their archived rows stand. To "
            "have one read by this version, land it again as it was."
        )
    if plan.moved_parties:
        parts.append(f"Parties that get a new identity_id: {plan.moved_parties:,}")
    if plan.idle_decisions:
        parts.append(
            f"identity_decision.csv:{', '.join(map(str, plan.idle_decisions))} names a party that its source has never "
            "had, and does nothing. Check the key: a spreadsheet may have dropped its leading zeros."
        )
    return "\n\n".join(parts) + "\n"


def _cell(value: object) -> str:
    return value if isinstance(value, str) else "" if value is None else f"{value:,}"


def as_rows(plan: Plan | None) -> Sql:
    """One row for each changed line, and for each row of each section. Figures are text, so that none is rounded."""
    records: list[dict[str, object]] = []
    if plan:
        records += [
            {"section": "rules", "file": f, "line": n, "change": s, "text": t} for f, n, s, t in changed_lines(plan)
        ]
        for title, headers, rows in _sections(plan):
            records += [{"section": title.lower(), **dict(zip(headers, row, strict=True))} for row in rows]
        records += [{"section": NONADDITIVE, "mart": mart, "measure": name} for mart, name in _list_nonadditive(plan)]
    counts = ("line", "restated", "added", "withdrawn", "cleared", "newly_held")
    texts = (
        "section",
        "file",
        "text",
        "source_system",
        "entity",
        "rule_id",
        "mart",
        "measure",
        "before",
        "after",
        "change",
    )
    columns = dict.fromkeys(texts, "VARCHAR") | dict.fromkeys(counts, "BIGINT")
    listed = (
        [None if (v := r.get(name)) is None else v if name in counts else str(v) for name in columns] for r in records
    )
    return t"FROM {inline_table(columns, listed)}"
