"""The rules under promtool, and the committed config under a real Prometheus."""

import contextlib
import shutil
import subprocess
from pathlib import Path

import httpx
import pytest
import yaml

from tests.support.observability_parts import AWKWARD_SEARCHES, Caller, eventually, free_port
from warroom.harness.alerts import firing
from warroom.harness.records.topology import DOWN
from warroom.harness.targets.shop.layout import ServiceName
from warroom.harness.targets.shop.topology import ALERT_RULES
from warroom.observability.prometheus_rules import SIGNAL_PREFIX, rules_file

FOLDER = Path(__file__).parents[2] / "observability"
TOKEN = "only-for-this-test"
pytestmark = pytest.mark.needs("prometheus", "promtool")


def test_the_committed_rules_are_the_generated_ones():
    assert (FOLDER / "rules.yml").read_text() == rules_file(ALERT_RULES), (
        "run: python -m warroom.observability.prometheus_rules > observability/rules.yml"
    )


def situations():
    """Each signal at its limit, above it, missing, and missing because its service is down; then no signal at all."""
    calm = {service.value: {} for service in ServiceName}
    for rule in ALERT_RULES:
        for service in rule.services:
            calm[service][rule.signal] = rule.above
    yield calm
    for rule in ALERT_RULES:
        for service in rule.services:
            without = {name: value for name, value in calm[service].items() if name != rule.signal}
            for figures in (calm[service] | {rule.signal: rule.above + 0.01}, without, without | {DOWN: 1}):
                yield calm | {service.value: figures}
    yield {}


def test_prometheus_fires_exactly_what_the_observation_shows(tmp_path):
    cases = []
    for signals in situations():
        labels = (
            f'alertname="{a.name}",service="{a.service}",severity="{a.severity}"' for a in firing(ALERT_RULES, signals)
        )
        cases.append(
            {
                "interval": "1m",
                "input_series": [
                    {"series": f'{SIGNAL_PREFIX}{name}{{service="{service}",job="warroom"}}', "values": f"{value:g}"}
                    for service, figures in signals.items()
                    for name, value in figures.items()
                ],
                "promql_expr_test": [
                    {
                        "expr": 'count by (alertname, service, severity) (ALERTS{alertstate="firing"})',
                        "eval_time": "0m",
                        "exp_samples": [{"labels": f"{{{each}}}", "value": 1} for each in labels],
                    }
                ],
            }
        )
    counts = [len(case["promql_expr_test"][0]["exp_samples"]) for case in cases]
    assert (counts[0], min(counts[1:]), counts[-1]) == (0, 1, sum(len(rule.services) for rule in ALERT_RULES))
    (tmp_path / "cases.yml").write_text(yaml.safe_dump({"rule_files": [str(FOLDER / "rules.yml")], "tests": cases}))
    done = subprocess.run(["promtool", "test", "rules", tmp_path / "cases.yml"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@contextlib.contextmanager
def prometheus(folder, port, api_url):
    config = (FOLDER / "prometheus.yml").read_text().replace("api:7860", api_url.removeprefix("http://"))
    (folder / "prometheus.yml").write_text(config.replace("/tmp/warroom-token", str(folder / "token")))
    (folder / "token").write_text(TOKEN)
    shutil.copy(FOLDER / "rules.yml", folder)
    arguments = ["--config.file=prometheus.yml", f"--web.listen-address=127.0.0.1:{port}", "--log.level=error"]
    with subprocess.Popen(["prometheus", *arguments, "--storage.tsdb.path=series"], cwd=folder) as process:
        try:
            yield
        finally:
            process.kill()


def test_prometheus_follows_the_standing_stack_through_an_incident(server, tmp_path):
    address = f"http://127.0.0.1:{(port := free_port())}"
    url = server("--standing", "local", env={"PROMETHEUS_URL": address, "WARROOM_TOKEN": TOKEN})
    standing, other = Caller(url, token=TOKEN), Caller(url, "other", TOKEN)

    def values(query, label):
        answer = httpx.get(f"{address}/api/v1/query", params={"query": query}, timeout=30)
        found = answer.json()["data"]["result"] if answer.is_success else []
        return {each["metric"].get(label): float(each["value"][1]) for each in found}

    failed = standing.ask("/api/metrics")
    assert (failed.status_code, "Prometheus at 127.0.0.1" in failed.text) == (502, True)
    assert not standing.get("/api/observability/status")["metrics"]["ok"]

    with prometheus(tmp_path, port, url):
        other.post("/reset", task_id="fault:cache_down")
        eventually(lambda: values("warroom_stack_connections", "service").get("db"))
        eventually(lambda: not values("ALERTS", "alertname"))
        for signal, service in {"lock_waits": "db", "lag_bytes": "replica", "queue_depth": "cache"}.items():
            assert values(SIGNAL_PREFIX + signal, "service")[service] == 0
        assert standing.get("/api/observability/status")["ok"]

        def cache_down(caller):
            answer = caller.get("/api/metrics", service="redis", query="INSTANCES_down", minutes=1)
            assert answer["source"] == "prometheus"
            return [(each["metric"], each["points"][-1][1]) for each in answer["series"]]

        assert eventually(lambda: cache_down(other)) == [("instances_down", 1)]
        assert cache_down(standing) == [("instances_down", 0)]
        for text in AWKWARD_SEARCHES:
            assert other.get("/api/metrics", service="auth", query=text)["series"] == []

        standing.post("/standing/inject", fault="db_connection_leak", seed=0)
        standing.post("/step", action_type="scale_service", service="auth", replicas=2)
        assert "edge" in eventually(lambda: values('ALERTS{alertname="HighErrorRate",service="edge"}', "service"))
        eventually(lambda: values("sum by (instance) (http_requests_total)", "instance").get("auth-2"))
        assert values('up{job="instances"}', "instance").keys() == {
            "gateway-1",
            "auth-1",
            "auth-2",
            "payments-1",
            "worker-1",
        }
        standing.post("/standing/heal")
        eventually(lambda: not values("ALERTS", "alertname"))
        assert standing.ask("/api/prometheus/instances/auth-2").status_code == 404
