"""The reports and `corelane report`, on simulated runs. No test here needs root."""

from html.parser import HTMLParser
from xml.etree import ElementTree

HEADER = "arrival,function,duration"


def simulate(corelane, strategy, *rows):
    trace = corelane.write("trace.csv", HEADER, *rows)
    return ["simulate", "--trace", trace, "--strategy", strategy, "--cores", 1, "--ideal"]


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.texts = [], set(), []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes |= dict(attributes).keys()

    def handle_data(self, data):
        self.texts.append(data)


def test_names_stay_text_in_every_report(corelane):
    name = "=1+1<img src=x>&amp;"
    args = simulate(corelane, "FIFO,FC", f"0,{name},1", "0,\x1b[2J,1")
    table = corelane.output(*args, "--html", "page.html", "--calls", "calls.csv", "--svg", "plots")
    assert name in table
    assert "\x1b" not in table
    assert corelane.rows("calls.csv")[0]["function"] == f"'{name}"

    page = Page((corelane.folder / "page.html").read_text())
    assert name in page.texts
    assert page.tags.count("svg") == 6
    assert not {"script", "img", "link"} & set(page.tags)
    assert not {"src", "href"} & page.attributes
    plots = {path.name: ElementTree.parse(path) for path in (corelane.folder / "plots").iterdir()}
    assert len(plots) == 4
    assert name in plots["stretch-by-function.svg"].getroot().itertext()


def test_saved_runs_are_reported_side_by_side_or_pooled(corelane):
    first = corelane.runs(*simulate(corelane, "FIFO,FC", "0,a,1", "0,b,3"), "--save", "1.json")
    second = corelane.runs(*simulate(corelane, "FC", "0,b,1"), "--save", "2.json")
    second[0]["label"] = "FC (2)"
    assert corelane.runs("report", "1.json", "2.json") == first + second

    fifo, fc = corelane.runs("report", "1.json", "2.json", "--pool")
    assert fifo == first[0]
    assert (fc["overall"]["calls"], fc["overall"]["response_seconds"]["mean"]) == (3, 2)


def test_a_summary_is_not_mistaken_for_a_saved_run(corelane):
    corelane.run(*simulate(corelane, "FC", "0,a,1"), "--json", "summary.json")
    assert "summary.json: this is not a file that --save" in corelane.error(
        "report", "summary.json"
    )


def test_a_bad_trace_is_named_and_leaves_no_report(corelane):
    error = corelane.error(*simulate(corelane, "FC", "0,a,1", "1,a,n/a"), "--html", "page.html")
    assert 'trace.csv, line 3: duration "n/a" is not a plain number' in error
    assert not (corelane.folder / "page.html").exists()


def test_reports_cannot_overwrite_each_other(corelane):
    args = simulate(corelane, "FC", "0,a,1")
    assert "two reports go to x" in corelane.error(*args, "--json", "x", "--html", "x")


def test_a_reader_may_leave_early(corelane):
    args = simulate(corelane, "FC", *(f"{second},a,1" for second in range(10_000)))
    with corelane.start(*args, "--calls", "-") as process:
        assert process.stdout.readline() == "arrival,function,start,finish\n"
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == ("", 0)


def test_a_saved_burst_is_the_same_workload(corelane):
    node = ["simulate", "--strategy", "Shared", "--cores", 2, "--ideal", "--warm", 0]
    [burst] = corelane.runs(*node, "--intensity", 60, "--save-trace", "trace.csv")
    [trace] = corelane.runs(*node, "--trace", "trace.csv")
    assert burst["overall"]["calls"] == 132
    assert trace["functions"] == burst["functions"]
