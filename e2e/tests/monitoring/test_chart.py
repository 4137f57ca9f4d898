"""The chart's values for monitoring, and its alert rules under promtool."""

import json

import pytest

from harness.chart import objects, template
from harness.prometheus import promtool

ON = "--set=monitoring.rules.enabled=true"
AGENT = 'job="corelane-agent", namespace="default", node="a"'
OPERATOR = 'job="corelane-operator", namespace="default"'
DAY = 86400


def calls(outcome):
    return f'corelane_calls_total{{{AGENT}, function="a/b", outcome="{outcome}"}}'


# For each alert: a series, its values each minute while all is well, and when it is not.
CASES = {
    "AgentDown": (f"up{{{AGENT}}}", "1+0", "0+0"),
    "AgentDisconnected": (f"corelane_operator_connected{{{AGENT}}}", "1+0", "0+0"),
    "NoLeader": (f"corelane_operator_leader{{{OPERATOR}}}", "1+0", "0+0"),
    "OperatorErrors": (f"corelane_operator_errors_total{{{OPERATOR}}}", "9+0", "0+2"),
    "CertificateExpiring": (
        f"corelane_certificate_expiry_timestamp_seconds{{{AGENT}}}",
        f"{3 * DAY}+0",
        f"{2 * DAY}+0",
    ),
    "RefusingCalls": (calls("overloaded"), "0+5", "0+20"),
    "Backlog": (f"corelane_queued_work_core_seconds{{{AGENT}}}", "200+0", "300+0"),
    "PoolTooSmall": (f"corelane_unmet_memory_bytes{{{AGENT}}}", "0+0", "1+0"),
    "FunctionFailing": (calls("timeout"), "0+30", "0+100"),
    "FunctionsNotReady": (
        f'corelane_operator_functions{{{OPERATOR}, ready="false"}}',
        "0+0",
        "1+0",
    ),
}
STEADY = {calls("ok"): "0+1000", f"corelane_cores{{{AGENT}}}": "4+0"}


def rules(*flags):
    (rule,) = (each for each in objects(ON, *flags) if each["kind"] == "PrometheusRule")
    return rule["spec"]


def names(spec):
    return {rule["alert"].removeprefix("Corelane") for rule in spec["groups"][0]["rules"]}


def scenario(trouble):
    values = {
        series: bad if name == trouble else good for name, (series, good, bad) in CASES.items()
    }
    firing = [{"labels": f'{{alertname="Corelane{trouble}"}}', "value": 1}] if trouble else []
    query = 'count by (alertname) (ALERTS{alertstate="firing"})'
    return {
        "interval": "1m",
        "input_series": [{"series": k, "values": f"{v}x40"} for k, v in (values | STEADY).items()],
        "promql_expr_test": [{"expr": query, "eval_time": "40m", "exp_samples": firing}],
    }


def test_each_alert_fires_for_its_own_trouble_alone(tmp_path):
    spec = rules()
    assert names(spec) == set(CASES)
    (tmp_path / "rules.json").write_text(json.dumps(spec))
    promtool("check", "rules", "--lint-fatal", tmp_path / "rules.json")
    tests = {"rule_files": ["rules.json"], "tests": [scenario(it) for it in [None, *CASES]]}
    (tmp_path / "tests.json").write_text(json.dumps(tests))
    promtool("test", "rules", tmp_path / "tests.json")


def test_an_alert_may_be_left_out():
    left = names(rules("--set=monitoring.rules.disabled={CorelaneBacklog}"))
    assert left == set(CASES) - {"Backlog"}


def test_the_warning_of_a_certificate_follows_its_lifetime():
    assert "< 5405 / 3" in json.dumps(rules("--set=tls.lifetime=1h30m5s"))


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ("monitoring.rules.disabled={Backlog}", "no such alert"),
        ("monitoring.podMonitor.enabled=true,tls.secretName=own", "podMonitor.tlsConfig"),
        ("tracing.endpoint=http://otel:4318/v1/traces", "endpoint"),
        ("tracing.sampleRatio=10", "sampleRatio"),
    ],
)
def test_values_that_cannot_work_are_refused(values, cause):
    done = template(ON, f"--set={values}")
    assert done.returncode and cause in done.stderr


def test_nothing_for_monitoring_is_on_by_default():
    text = template().stdout
    assert not [it for it in ("monitoring.coreos.com", "grafana", "OTEL_", "scrape") if it in text]


def test_the_values_for_traces_become_variables_and_the_users_own_win():
    own = "tracing.env[0].name=OTEL_TRACES_SAMPLER,tracing.env[0].value=always_on"
    rendered = objects(f"--set=tracing.endpoint=https://otel:4317,tracing.caConfigMap=ca,{own}")
    (agents,) = (each for each in rendered if each["kind"] == "DaemonSet")
    (agent,) = agents["spec"]["template"]["spec"]["containers"]
    (mount,) = (it["mountPath"] for it in agent["volumeMounts"] if it["name"] == "collector")
    assert [(it["name"], it["value"]) for it in agent["env"] if "OTEL_" in it["name"]] == [
        ("OTEL_EXPORTER_OTLP_CERTIFICATE", f"{mount}/ca.crt"),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "https://otel:4317"),
        ("OTEL_TRACES_SAMPLER_ARG", "0.1"),
        ("OTEL_TRACES_SAMPLER", "always_on"),
    ]
