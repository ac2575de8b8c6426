#!/usr/bin/env python3
"""Prints the Prometheus rules as a provisioning file for Grafana alerting. Needs PyYAML.

deploy/grafana/alerting.py > deploy/grafana/provisioning/alerting/stipule.yaml
"""

from pathlib import Path
from typing import Any

import yaml

HEADER = """\
# Made from deploy/prometheus/rules.yaml by deploy/grafana/alerting.py.
# It expects a Prometheus data source whose uid is `prometheus`.
"""


def convert(rule: dict[str, Any]) -> dict[str, Any]:
    query = {
        "refId": "query",
        "datasourceUid": "prometheus",
        "relativeTimeRange": {"from": 600, "to": 0},
        "model": {"refId": "query", "instant": True, "expr": rule["expr"]},
    }
    # Prometheus fires for each series that a rule gives, and Grafana only for those that are not zero.
    condition = {
        "refId": "firing",
        "datasourceUid": "__expr__",
        "model": {"refId": "firing", "type": "math", "expression": "is_number($query)"},
    }
    return {
        "uid": rule["alert"],
        "title": rule["alert"],
        "condition": "firing",
        "data": [query, condition],
        "noDataState": "OK",
        "execErrState": "Error",
        "for": rule.get("for", "0s"),
        "labels": rule.get("labels", {}),
        "annotations": rule["annotations"],
    }


def main() -> None:
    rules = yaml.safe_load((Path(__file__).parent.parent / "prometheus/rules.yaml").read_text())
    groups = [
        {"name": group["name"], "folder": "stipule", "interval": "30s", "rules": list(map(convert, group["rules"]))}
        for group in rules["groups"]
    ]
    yaml.add_representer(
        str, lambda dumper, text: dumper.represent_scalar("tag:yaml.org,2002:str", text, "|" if "\n" in text else None)
    )
    print(HEADER + yaml.dump({"apiVersion": 1, "groups": groups}, sort_keys=False, width=120), end="")


if __name__ == "__main__":
    main()
