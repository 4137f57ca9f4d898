"""ORCA load reports, beside each reply and as a stream."""

import base64

from harness.calls import queued, running
from harness.resources import function, policy


def test_reports_follow_the_load_and_a_function_cannot_forge_them(serve, message):
    report = message("xds.data.orca.v3.OrcaLoadReport")
    node = serve(policy(strategy="FIFO", queue={"maxCalls": 1}), function("a", timeout="10m"))
    forged = "/echo?header=endpoint-load-metrics-bin:AAAA&header=endpoint-load-metrics:TEXT"

    def beside(reply):
        (value,) = reply.headers.get_all("endpoint-load-metrics-bin")
        assert "endpoint-load-metrics" not in reply.headers
        return report.FromString(base64.b64decode(value))

    node.wait("a rate", lambda: beside(node.call("a", forged)).rps_fractional > 0)
    node.call("a", "/sleep?ms=1000")
    calls = [running(node, "a"), queued(node, "a")]
    node.wait("refusals to count", lambda: beside(node.call("a")).eps > 0)

    request = message("xds.service.orca.v3.OrcaLoadReportRequest")(report_interval={"nanos": 1})
    with node.channel() as channel:
        method = channel.unary_stream("/xds.service.orca.v3.OpenRcaService/StreamCoreMetrics")
        reports = map(report.FromString, method(request.SerializeToString(), timeout=300))
        overloaded = next(it for it in reports if it.application_utilization > 1)
    assert 0 < overloaded.cpu_utilization <= 1
    assert overloaded.named_metrics["queued_core_seconds"] > 0
    for call in calls:
        call.cancel()
