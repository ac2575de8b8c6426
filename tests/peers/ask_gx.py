"""Runs each expectation of `checks/gx.yaml` in Great Expectations on pandas."""

import json
import sys
import warnings
from pathlib import Path
from typing import Any

import great_expectations as gx
import pandas as pd
from great_expectations.expectations.registry import get_expectation_impl
from ruamel.yaml import YAML
from verdicts import HERE, ROWS, Outcome, Verdict, save


def verdict_of(check: dict[str, Any], file: Path, batch: Any) -> Verdict:
    [(kind, arguments)] = check.items()
    expectation = get_expectation_impl(f"expect_{kind}")(**arguments)
    file.write_text(json.dumps(gx.ExpectationSuite(name="orders", expectations=[expectation]).to_json_dict()))
    result = batch.validate(expectation)
    if not result.success and not result.result:
        return Verdict(json.dumps(check), file.name, None)
    broken: Outcome = "warn" if arguments.get("severity") == "warning" else "fail"
    # Of rows with the same key it counts the first too, which does not fail by itself.
    counts_rows = not kind.endswith("to_be_unique") and "distinct" not in kind
    failing_rows = result.result.get("unexpected_count") if counts_rows else None
    return Verdict(json.dumps(check), file.name, "pass" if result.success else broken, failing_rows)


def main(folder: Path) -> None:
    warnings.simplefilter("ignore")
    rows = pd.DataFrame([json.loads(line) for line in ROWS.read_text().splitlines()])
    for column in ["created_at", "shipped_at"]:
        rows[column] = pd.to_datetime(rows[column])
    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = {"globally": False}
    asset = context.data_sources.add_pandas("rows").add_dataframe_asset("orders")
    batch = asset.add_batch_definition_whole_dataframe("all").get_batch({"dataframe": rows})
    checks = YAML(typ="safe").load(HERE / "checks/gx.yaml")
    save(folder, [verdict_of(check, folder / f"{at}.json", batch) for at, check in enumerate(checks)])


if __name__ == "__main__":
    main(Path(sys.argv[1]))
