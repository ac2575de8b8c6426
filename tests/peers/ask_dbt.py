"""Runs each test of `checks/dbt.yaml` in dbt on DuckDB, each on a model of its own."""

import json
import os
import shutil
import sys
from pathlib import Path
from typing import Any

from dbt.cli.main import dbtRunner
from verdicts import HERE, SELECT_ROWS, Outcome, Verdict, save
from yaml import safe_dump, safe_load

OUTCOMES: dict[str, Outcome] = {"pass": "pass", "warn": "warn", "fail": "fail"}
# The other tests count values or groups.
COUNTING_ROWS = ["not_null", "relationships", "accepted_range", "expression_is_true", "not_empty_string"]


def model(name: str, check: dict[str, Any]) -> dict[str, Any]:
    tests = {"data_tests": [check["test"]]}
    return (
        {"name": name, "columns": [{"name": check["column"], **tests}]}
        if "column" in check
        else {"name": name, **tests}
    )


def write_project(project: Path, checks: dict[int, Any]) -> None:
    models = project / "models"
    models.mkdir(parents=True)
    (project / "dbt_project.yml").write_text(safe_dump({"name": "peers", "profile": "peers"}))
    output = {"type": "duckdb", "path": str(project / "peers.duckdb")}
    (project / "profiles.yml").write_text(safe_dump({"peers": {"target": "own", "outputs": {"own": output}}}))
    (models / "orders.sql").write_text(SELECT_ROWS)
    for at in checks:
        (models / f"orders_{at}.sql").write_text(
            "{{ config(materialized='ephemeral') }} SELECT * FROM {{ ref('orders') }}"
        )
    (models / "schema.yml").write_text(safe_dump({"models": [model(f"orders_{at}", it) for at, it in checks.items()]}))
    if utils := os.environ.get("DBT_UTILS"):
        shutil.copytree(utils, project / "dbt_packages/dbt_utils")


def main(folder: Path) -> None:
    listed = safe_load((HERE / "checks/dbt.yaml").read_text())
    checks = {at: it for at, it in enumerate(listed) if "DBT_UTILS" in os.environ or "dbt_utils" not in str(it)}
    project = folder / "project"
    write_project(project, checks)
    run = dbtRunner().invoke(["build", "--log-level=none", f"--project-dir={project}", f"--profiles-dir={project}"])
    if run.exception:
        raise run.exception
    results = {it.node.attached_node: it for it in run.result if it.node.resource_type == "test"}
    verdicts = []
    for at, check in enumerate(listed):
        text = json.dumps(check)
        (folder / f"{at}.yml").write_text(safe_dump({"version": 2, "models": [model("orders", check)]}))
        verdict = Verdict(text, f"{at}.yml", None)
        if result := results.get(f"model.peers.orders_{at}"):
            verdict.outcome = OUTCOMES.get(str(result.status))
            # dbt gives no count for a test that passes.
            if verdict.outcome != "pass" and any(f'{kind}"' in text for kind in COUNTING_ROWS) and "limit" not in text:
                verdict.failing_rows = result.failures
        elif '"enabled": false' in text:
            verdict.outcome = "pass"
        verdicts.append(verdict)
    save(folder, verdicts)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
