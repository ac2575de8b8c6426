"""One whole round of the demo, which takes most of a minute."""

from pathlib import Path

from harness import Server


def test_each_fault_pages_and_recovers(tmp_path: Path) -> None:
    with Server(tmp_path, "demo") as demo:
        for words in [
            "[critical] orders: price.type is breached",
            "[drift] payments: schema drift in wallet",
            "[critical] shipments: sla.freshness is breached",
            "[resolved] orders: price.type is met again",
            "[resolved] shipments: sla.freshness is met again",
        ]:
            demo.wait_for(lambda words=words: words in demo.output(), words)
        rules = demo.sql("SELECT contract, rule FROM monitor.rules WHERE violations > 0")
        assert rules == [{"contract": "orders", "rule": "price.type"}]
        assert demo.stop() == 0
