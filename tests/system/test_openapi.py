"""schemathesis makes requests from the OpenAPI document, and holds the answers to it."""

import re
import subprocess
import sys
from pathlib import Path

from harness import REPOSITORY, Stipule

# It expects all that fits the schema to be accepted, but no schema can say which text is SQL or names a contract.
LEFT_OUT = "positive_data_acceptance"


def test_schemathesis_finds_nothing(stipule: Stipule) -> None:
    server = stipule.serve_alone(source={"stalled_after": "1s"})
    server.wait_for(lambda: server.sql("SELECT id FROM incidents"), "an incident to ask for")
    command = [
        *(
            Path(sys.executable).with_name("schemathesis"),
            "run",
            f"{server.url}/api/v1/openapi.json",
            "--url",
            server.url,
        ),
        *("--checks", "all", "--exclude-checks", LEFT_OUT, "--max-examples", "10", "--seed", "1", "--no-color"),
        # Its answer never ends.
        *("--exclude-operation-id", "followView"),
    ]
    done = subprocess.run(command, cwd=stipule.folder, capture_output=True, text=True, timeout=900, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_manual_has_every_metric(stipule: Stipule) -> None:
    served = set(re.findall(r"^# TYPE (\w+)", stipule.serve_alone().metrics(), re.MULTILINE))
    listed = set(re.findall(r"^\| `(stipule_\w+)`", (REPOSITORY / "docs/api.md").read_text(), re.MULTILINE))
    assert len(served) > 5 and served <= listed
