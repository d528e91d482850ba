import base64
import html
import re
import stat
from xml.etree import ElementTree

import pytest

from crisp_assets.report.content import Figure, Table
from crisp_assets.report.drawing import draw
from tests.books import books, loaded_books, send
from tests.harness import Project

MARKUP, MATHS = "<script>alert(1)</script>", "_$\\frac{$ & \x07é漢"
CHARTED = """
    -- Net by <b>book</b>. More words.
    -- keys: book, kind
    -- measures: net, gross
    -- per: kind
    -- chart: bars of net by book
    -- chart: bars of net / gross by kind, book
    -- chart: triangle of gross by book, kind
    -- chart: waterfall of net over kind
    SELECT book, kind, sum(signed) AS net, sum(amount) AS gross FROM span.txn GROUP BY ALL
"""


def report(project, *options):
    project.crisp("report", "--output", project.root / "report.html", *options)
    return (project.root / "report.html").read_text()


def cards(page):
    """By title and number: the rows of each card's table, and the texts in its picture."""
    found = []
    for card in re.findall(r"<section>(.*?)</section>", page, re.S):
        rows = [tuple(map(html.unescape, re.findall(r"<td.*?>(.*?)</td>", row))) for row in card.split("<tr>")[2:]]
        pictures = [ElementTree.fromstring(base64.b64decode(svg)) for svg in re.findall(r'base64,(.*?)"', card)]
        texts = [text.text for picture in pictures for text in picture.iterfind(".//{*}text")]
        found.append((html.unescape(re.search(r"<h3>(.*?)</h3>", card)[1]), rows, texts))
    return found


@pytest.fixture(scope="module")
def charted(tmp_path_factory):
    project = books(Project(tmp_path_factory.mktemp("report")))
    project.write("rules_data/marts/net.sql", CHARTED)
    send(project, "b", "01-31", f"1,{MARKUP},P,1000,", f"2,{MATHS},P,30,", "3,y,C,5,")
    project.load()
    project.crisp("mark", "close")
    send(project, "b", "02-28", f"1,{MARKUP},P,1200,", "4,y,C,7,")
    project.load()
    project.crisp("mark", "<i>later")
    send(project, "b", "03-31", "5,y,<img src=x>,9,")
    project.load()
    return project


def test_charts_show_the_marts_at_the_as_of_and_keep_per_keys_apart(charted):
    claims, premium, ratios, triangle, waterfall, fates, *_ = cards(report(charted, "--warehouse-at", "<i>later"))
    assert claims[:2] == ("Net, CLAIM", [("y", "-12.00")])
    assert premium[:2] == ("Net, PREMIUM", [(MARKUP, "1,200.00"), (MATHS, "30.00")])
    assert {MARKUP, MATHS.replace("\x07", " "), "1,200"} <= set(premium[2])
    assert ratios[1][0] == ("CLAIM", "y", "-100.00%")
    assert MATHS.replace("\x07", " ") in ratios[2]  # a legend would drop a label that starts with an underscore
    assert {"1,200", "30", "12"} <= set(triangle[2])
    steps = [("opening", "1,025.00"), ("new business", "-7.00"), ("source correction", "200.00")]
    assert waterfall[1] == [*steps, ("closing", "1,218.00")]
    assert fates[1] == [("B", "loaded", "5")]


def test_an_earlier_system_time_gives_the_figures_of_that_time(charted):
    assert cards(report(charted, "--system-at", "2025-02-01"))[1][1][0] == (MARKUP, "1,000.00")


def test_an_unknown_amount_is_shown_as_unknown_and_the_money_is_named(charted):
    page = report(charted, "--since", "close")
    found = cards(page)
    assert (found[2][0], found[2][1], "?" in found[2][2]) == ("Net, none", [("y", "")], True)
    assert found[5][1][-1] == ("closing", "")
    assert "B: 9.00 in 1 txn row is unmapped (kind &lt;img src=x&gt;)" in page


@pytest.mark.parametrize("kind", ["bars", "waterfall"])
def test_an_unknown_value_is_hatched_and_has_no_bar(kind):
    def draw_rows(*rows):
        svg = ElementTree.fromstring(draw(Figure("", "", Table(["key", "ratio"], list(rows)), kind, ratio=True))[0])
        return len(svg.findall(".//*[@id='unknown']")), [text.text for text in svg.iterfind(".//{*}text")]

    assert draw_rows(("a", None)) == (1, ["a", "Ratio", "?"])  # with no axis value such as 0%
    hatched_count, labels = draw_rows(("a", None), ("b", 0.004), ("c", 0))
    assert (hatched_count, sorted(labels[-3:])) == (1, ["0%", "0.40%", "?"])


def test_only_its_owner_can_read_the_report(charted, tmp_path):
    new_path, existing_path = tmp_path / "new.html", tmp_path / "existing.html"
    existing_path.touch()
    existing_path.chmod(0o666)
    for path in (new_path, existing_path):
        charted.crisp("report", "--output", path)
        assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_a_programme_with_no_charts_gets_tables_but_none_of_personal_data(project):
    books(project).edit("model.yaml", "entities:", "entities:\n  who: {key: id, columns: {id: {personal: true}}}")
    project.write("rules_data/marts/people.sql", "FROM span.who")
    project.load()
    page = report(project)
    assert "people reads personal data" in page
    assert "no mark comes before" in page
    project.crisp("mark", "empty")
    send(project, "a", "01-31", "1,x,P,100,")
    project.load()
    net, moves, *_ = cards(report(project))
    assert net[:2] == ("Net", [("x", "100.00", "1")])
    assert moves[0] == "Net since empty"
    assert [row[1:3] for row in moves[1]] == [("opening", "0.00"), ("new business", "100.00"), ("closing", "100.00")]


@pytest.mark.parametrize(
    ("options", "error"),
    [
        (("--since", "clsoe"), "neither a mark"),
        (("--warehouse-at", "2999-01-01"), "in the future"),
        (("--warehouse-at", "close", "--since", "<i>later"), "is after the warehouse time"),
    ],
)
def test_a_wrong_time_is_named_and_nothing_is_written(charted, tmp_path, options, error):
    assert error in charted.crisp("report", "--output", tmp_path / "r.html", *options, status=2).err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("line", "error"),
    [
        ("chart: pie of net by book", "cannot be read. Write `bars of x by a`"),
        ("chart: triangle of net by book", "cannot be read"),
        ("chart: bars of nte by book", "not one of its measures. Did you mean 'net'?"),
        ("chart: bars of net by bok", "not one of its keys. Did you mean 'book'?"),
        ("per: net", "'net' in its per is not one of its keys"),
    ],
)
def test_a_chart_that_cannot_be_drawn_is_refused_with_the_rules(project, line, error):
    books(project).write(
        "rules_data/marts/net.sql", f"-- {line}\nSELECT book, sum(signed) AS net FROM span.txn GROUP BY 1"
    )
    assert error in project.crisp("rules", "check", status=2).err


def test_a_report_from_before_the_first_load_is_empty(project):
    assert cards(report(loaded_books(project), "--warehouse-at", "2020-01-01"))[0][:2] == ("Net", [])


@pytest.mark.slow
@pytest.mark.parametrize("width", [1280, 380])
def test_in_a_browser_every_chart_is_drawn_text_stays_text_and_nothing_is_fetched(charted, width):
    from playwright.sync_api import sync_playwright

    report(charted)
    address, events = (charted.root / "report.html").as_uri(), []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path="/usr/bin/chromium").new_page()
        page.set_viewport_size({"width": width, "height": 800})
        for event in ("dialog", "pageerror", "console"):
            page.on(event, lambda happened: events.append(happened))
        page.on("request", lambda request: request.url.startswith(("data:", address)) or events.append(request))
        page.goto(address)
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 7
        assert page.locator("script, b, i").count() == 0
        page.locator("summary").nth(1).click()
        assert page.get_by_role("cell", name=MARKUP).first.is_visible()
        assert page.get_by_text("Why it moved since <i>later.").is_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert events == []


def test_the_page_is_not_written_under_the_name_of_another_format(charted):
    workbook = charted.root / "report.xlsx"
    assert "name it report.html" in charted.crisp("report", "--output", workbook, status=2).text
    assert not workbook.exists()
