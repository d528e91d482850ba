"""The demo: two deliveries and a release, told through the commands that a user would type."""

from collections.abc import Callable

from crisp_assets.demo import folder
from crisp_assets.demo.book import MONTH_ENDS, generate
from crisp_assets.demo.extracts import CORRECTED, HELD, month_end, workbook_of
from crisp_assets.warehouse.home import Home

_MAP = "rules_data/source_value_map.csv"
_RIGHT_ROW, _WRONG_ROW = b"POLICY_SYSTEM,RP,RETURN_PREMIUM,\n", b"POLICY_SYSTEM,RP,ADDITIONAL_PREMIUM,\n"
_NEW_ROW = b"MAP,,MONEY_MOVEMENT_TYPE,POLICY_SYSTEM,MTA,ADDITIONAL_PREMIUM,\n"
_BROKERS = "SELECT known_as, sources, policies, claims_notified FROM party_360 WHERE sources LIKE '%,%' ORDER BY 1"
_FIRST_QUARTER = ("--where", "month < '2025-04-01'")

NEXT = {
    "report": "charts and data quality, as one page",
    "ui": "the graph, its checks and these runs",
    "held": "the held row, and why",
    "query loss_ratio": "claims from one system over premium from two",
    "query loss_triangle --warehouse-at q1-close": "the triangle as it was reported",
    "query written_premium --system-at 2025-03-31": "what the sources believed on 31 March",
    "query policy --valid-at 2025-01-15": "the policies in force on a day",
    f"history money_movement {CORRECTED}-1": "both versions of the corrected premium",
    f"explain money_movement {CORRECTED}-1": "the file, line and rules behind each value",
    "query aged_debt --output debt.xlsx": "a mart as a workbook",
}


def tell(home: Home, policies: int, say: Callable[[str], None], crisp: Callable[..., None]) -> None:
    """`crisp` shows a command and runs it on this programme."""
    folder.start_afresh(home)
    right_map = (home.root / _MAP).read_bytes()
    folder.write(home, {_MAP: right_map.replace(_RIGHT_ROW, _WRONG_ROW)})
    book, late = generate(policies), workbook_of(MONTH_ENDS[1])

    say(f"1. January to March arrive, but not February's workbook. {HELD}'s premium has no real date, and is held.")
    for end in MONTH_ENDS[:3]:
        folder.write(home, {name: content for name, content in month_end(book, end).items() if name != late})
    crisp("run", "--quiet")
    crisp("mark", "q1-close")

    say(
        f"2. April to June arrive, with the late workbook, a correction to {CORRECTED}'s premium, and an unmapped code."
    )
    for end in MONTH_ENDS[3:]:
        folder.write(home, month_end(book, end))
    folder.write(home, {late: month_end(book, MONTH_ENDS[1])[late]})
    crisp("run", "--quiet")

    say("3. The money that landed is tied to the history, and what is left out is named.")
    crisp("reconcile", "--source", "POLICY_SYSTEM")

    say("4. Each broker is in two systems, under two names. Its registration number makes it one identity.")
    crisp("query", "--sql", _BROKERS)

    say("5. A release maps the new code, and puts right a map row that counted return premium as additional premium.")
    folder.write(home, {_MAP: right_map.replace(_RIGHT_ROW, _RIGHT_ROW + _NEW_ROW)})
    crisp("rules", "release", "--yes", "--reason", "RP is return premium, and MTA is additional")

    say("6. The first quarter's written premium as reported at its close, as restated now, and why it moved.")
    crisp("query", "written_premium", "--warehouse-at", "q1-close")
    crisp("query", "written_premium", *_FIRST_QUARTER)
    crisp("diff", "written_premium", "--from", "q1-close", *_FIRST_QUARTER, "--total")
