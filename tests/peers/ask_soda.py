"""Runs each check of `checks/soda.yaml` in Soda Core on DuckDB."""

import io
import json
import sys
from pathlib import Path
from typing import Any

import duckdb
from ruamel.yaml import YAML
from soda.scan import Scan
from verdicts import HERE, NOW, SELECT_ROWS, Verdict, save


def file_of(check: Any) -> str:
    if isinstance(check, dict) and "file" in check:
        return str(check["file"])
    text = io.StringIO()
    YAML().dump({"checks for orders": [check]}, text)
    return text.getvalue()


def verdict_of(check: Any, file: Path, database: Any) -> Verdict:
    text = file_of(check)
    file.write_text(text)
    scan = Scan()
    scan.disable_telemetry()
    scan.add_duckdb_connection(database)
    scan.set_data_source_name("duckdb")
    scan.add_variables({"NOW": NOW})
    scan.add_sodacl_yaml_str(text)
    scan.execute()
    results = scan.get_scan_results()["checks"]
    if not results or scan.has_error_logs():
        return Verdict(json.dumps(check), file.name, None)
    [result] = results
    counts_rows = any(metric in text for metric in ["missing_count", "invalid_count", "failed rows"])
    failing_rows = result["diagnostics"]["value"] if counts_rows else None
    return Verdict(json.dumps(check), file.name, result["outcome"], failing_rows)


def main(folder: Path) -> None:
    database = duckdb.connect()
    database.execute(f"CREATE TABLE orders AS {SELECT_ROWS}")
    checks = YAML(typ="safe").load(HERE / "checks/soda.yaml")
    save(folder, [verdict_of(check, folder / f"{at}.yml", database) for at, check in enumerate(checks)])


if __name__ == "__main__":
    main(Path(sys.argv[1]))
