"""The contracts that are written for each target."""

from pathlib import Path

from .stipule import Stipule
from .workload import REPOSITORY

ORDERS = REPOSITORY / "rules/tests/contracts/write/orders.yaml"
AWKWARD = ORDERS.with_name("awkward.yaml")
WORKLOAD = REPOSITORY / "benches/workload/orders.yaml"
CONTRACTS = {"orders": ORDERS, "awkward": AWKWARD, "workload": WORKLOAD}


def export(stipule: Stipule, contract: Path, target: str) -> str:
    done = stipule.run("compile", contract, "--target", target)
    assert done.returncode == 0, done.stderr
    return done.stdout
