"""The alerting files under deploy/, judged by the tools that read them."""

import subprocess
import sys

from harness import REPOSITORY

DEPLOY = REPOSITORY / "deploy"


def output(*command):
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_prometheus_rules_pass_their_tests():
    assert "SUCCESS" in output("promtool", "test", "rules", DEPLOY / "prometheus/rules.test.yaml")


def test_the_opsgenie_example_routes_pages_and_the_heartbeat():
    route = ["amtool", "config", "routes", "test", "--config.file", DEPLOY / "prometheus/alertmanager-opsgenie.yaml"]
    assert output(*route, "alertname=StipuleObjectiveBreached", "severity=critical").strip() == "opsgenie"
    assert output(*route, "alertname=StipuleHeartbeat", "severity=none").strip() == "heartbeat"


def test_the_grafana_rules_are_the_prometheus_rules():
    provisioned = (DEPLOY / "grafana/provisioning/alerting/stipule.yaml").read_text()
    assert provisioned == output(sys.executable, DEPLOY / "grafana/alerting.py")
