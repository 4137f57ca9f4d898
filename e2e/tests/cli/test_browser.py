"""The HTML report in a real browser, which has no network."""

import os

import pytest
from playwright.sync_api import sync_playwright

from harness import tools
from harness.network import private_network

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
MARKUP = "<img src=//example.test/x>"
# Labels that reach outside their plot, or lie on one another.
UNREADABLE = """plot => {
    const frame = plot.getBoundingClientRect();
    const labels = [...plot.querySelectorAll('text')].map(it => [it, it.getBoundingClientRect()]);
    const isCut = box => box.left < frame.left - 1 || box.right > frame.right + 1;
    const overlap = (a, b) => Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1
        && Math.abs(a.top - b.top) < a.height / 2;
    return labels
        .filter(([it, box]) => isCut(box) || labels.some(([to, b]) => to != it && overlap(box, b)))
        .map(([it]) => it.textContent);
}"""


@pytest.fixture(scope="module")
def browser():
    chromium = tools.program("chromium")
    with private_network(), sync_playwright() as playwright:
        # Chromium's own sandbox does not start as root.
        yield playwright.chromium.launch(
            executable_path=chromium, args=QUIET, chromium_sandbox=os.geteuid() != 0, timeout=0
        )


@pytest.fixture
def load(browser, corelane):
    """Opens report.html. It must ask for nothing else, and cause no complaint."""
    report = (corelane.folder / "report.html").as_uri()
    page, requests, complaints = browser.new_page(), [], []
    page.set_default_timeout(300_000)
    page.on("request", lambda request: requests.append(request.url))
    # What the page's own policy blocks is not requested, but is logged.
    page.on("console", lambda message: complaints.append(message.text))

    def open_report():
        page.goto(report)
        return page

    yield open_report
    page.close()
    assert (requests, complaints) == ([report], [])


def test_a_simulation_shows_its_figures_and_plots(corelane, load):
    runs = corelane.runs("simulate", "--cores", 2, "--intensity", 120, "--html", "report.html")
    page = load()

    assert page.title() == "Corelane report"
    rows = page.locator("table").first.locator("tbody tr").all_inner_texts()
    assert [row.split("\t")[:2] for row in rows] == [[run["label"], "264"] for run in runs]
    plots = page.locator("svg").all()
    assert len(plots) == 4 + len(runs)
    for plot in plots:
        box = plot.bounding_box()
        assert box["width"] > 400 and box["height"] > 40
        assert plot.evaluate(UNREADABLE) == []
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    details = page.locator("details").first
    cell = details.get_by_role("cell", name="thumbnailer", include_hidden=True)
    assert not cell.is_visible()
    details.locator("summary").click()
    assert cell.is_visible()


def test_a_name_in_a_saved_run_is_shown_as_text(corelane, load):
    trace = corelane.write("trace.csv", "arrival,function,duration", f"0,{MARKUP},1", "0,b,2")
    corelane.run("simulate", "--trace", trace, "--cores", 1, "--save", "runs.json")
    corelane.run("report", "runs.json", "--html", "report.html")
    page = load()

    page.locator("summary").first.click()
    assert MARKUP in page.locator("details").first.inner_text()
    assert page.locator("img").count() == 0
