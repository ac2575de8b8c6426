"""Every query of the Grafana dashboard, against the demo. Grafana does not run, so its macros are expanded here."""

import json
import re
import subprocess
from datetime import UTC, datetime, timedelta

import pytest
import yaml

from harness import REPOSITORY, Prometheus, Server, free_port, wait_for

GRAFANA = REPOSITORY / "deploy/grafana"
DASHBOARD = json.loads((GRAFANA / "dashboards/stipule.json").read_text())
POSTGRES = f"127.0.0.1:{free_port()}"
# The demo acts out its faults once a minute.
PATIENCE_SECONDS = 150


def queries(key):
    targets = [(panel["title"], target) for panel in DASHBOARD["panels"] for target in panel["targets"]]
    return [pytest.param(target[key], id=title) for title, target in targets if key in target]


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dashboard")
    with Server(folder, "demo", "--postgres", POSTGRES) as demo, Prometheus(folder, [demo.address]) as prometheus:
        yield prometheus


def test_every_panel_has_a_query_of_a_provisioned_source():
    assert len(queries("expr") + queries("rawSql")) == len(DASHBOARD["panels"])
    sources = yaml.safe_load((GRAFANA / "provisioning/datasources/stipule.yaml").read_text())["datasources"]
    used = {(panel["datasource"]["uid"], panel["datasource"]["type"]) for panel in DASHBOARD["panels"]}
    assert used == {(f"${{{source['uid']}}}", source["type"]) for source in sources}


def test_the_variable_lists_the_contracts(prometheus):
    (variable,) = [variable for variable in DASHBOARD["templating"]["list"] if variable["name"] == "contract"]
    metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", variable["query"]).groups()
    series = wait_for(lambda: prometheus.query(metric), "a scrape")
    assert sorted(labels[label] for labels, _ in series) == ["orders", "page_views", "payments", "shipments"]


@pytest.mark.parametrize("expression", queries("expr"))
def test_a_prometheus_panel_has_data(prometheus, expression):
    expression = expression.replace("$contract", "(orders|shipments)").replace("$__rate_interval", "1m")
    series = wait_for(lambda: prometheus.query(expression), expression, PATIENCE_SECONDS)
    assert all(value >= 0 for _, value in series)


@pytest.mark.usefixtures("prometheus")
@pytest.mark.parametrize("query", queries("rawSql"))
def test_a_sql_panel_has_rows(query):
    start, end = (f"'{datetime.now(UTC) + timedelta(hours=hours):%Y-%m-%dT%H:%M:%S.123Z}'" for hours in (-1, 1))
    query = re.sub(r"\$__timeFilter\((\w+)\)", rf"\1 BETWEEN {start} AND {end}", query)
    query = query.replace("$__timeFrom()", start).replace("$__timeTo()", end)
    query = query.replace("${contract:sqlstring}", "'orders','shipments'")

    def rows():
        command = ["psql", "-XAt", f"postgresql://grafana@{POSTGRES}/stipule?sslmode=disable", "--command", query]
        answer = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
        assert answer.returncode == 0, answer.stderr
        return "|orders|" in answer.stdout

    wait_for(rows, query, PATIENCE_SECONDS)
