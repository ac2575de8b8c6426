"""The files under deploy/, judged by the tools that read them."""

import re
import shutil
import subprocess
import sys

import pytest
import yaml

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


def test_the_grafana_rules_have_what_its_provisioning_requires():
    groups = yaml.safe_load((DEPLOY / "grafana/provisioning/alerting/stipule.yaml").read_text())["groups"]
    rules = [rule for group in groups for rule in group.pop("rules")]
    assert all(group["name"] and group["folder"] and re.fullmatch(r"\d*0s", group["interval"]) for group in groups)
    assert len({rule["uid"] for rule in rules}) == len({rule["title"] for rule in rules}) == len(rules)
    for rule in rules:
        assert re.fullmatch(r"[\w-]{1,40}", rule["uid"]) and re.fullmatch(r"\d+[smh]", rule["for"])
        assert rule["condition"] in [query["refId"] for query in rule["data"]]
        # Outside annotations and queries, Grafana takes `$name` for a variable of its environment.
        assert "$" not in str({**rule, "annotations": None, "data": None})


@pytest.mark.skipif(not (shutil.which("helm") or shutil.which("micromamba")), reason="needs helm or micromamba")
def test_the_chart_compose_and_the_unit_pass_their_checkers():
    assert "deploy/ is in order" in output(DEPLOY / "check")
