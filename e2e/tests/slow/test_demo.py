from harness import tools
from harness.reader import Reader, commands


def test_the_demo_compares_four_strategies(tmp_path):
    shown = Reader(tmp_path).type(commands("docs/getting-started.md")["Under a burst"])

    assert "Hello, Ada!" in shown
    report = (tools.ROOT / "target/demo/report.html").read_text()
    for strategy in ("FIFO", "FC", "Shared", "Adaptive"):
        assert f"\n{strategy} " in shown
        assert f"<h3>{strategy}</h3>" in report
