"""Two replicas on one real Kafka."""

import json

from harness import Broker, Server, Stipule, free_port, get, wait_until_equal

CONTRACT = "name: orders\nsource: {{topic: {}}}\nschema: [{{name: id, type: bigint}}]"


def test_a_silence_or_an_acknowledgement_on_one_holds_on_both(stipule: Stipule, broker: Broker) -> None:
    topic = broker.create_topic()
    contract = stipule.write("orders.yaml", CONTRACT.format(topic))
    config = stipule.folder / "stipule.yaml"
    arguments = ["serve", str(contract), "--brokers", broker.address, "--config", str(config)]
    first, second = (Server(stipule.folder / name, *arguments) for name in ("first", "second"))
    config.write_text(json.dumps({"replicas": [first.url, second.url, f"http://127.0.0.1:{free_port()}"]}))

    def silences(server: Server) -> list[str]:
        return [silence["reason"] for silence in json.loads(get(f"{server.url}/api/v1/silences"))["silences"]]

    with first, second:
        broker.produce(topic, ['{"id": "one"}'])
        for server in first, second:
            wait_until_equal(lambda at=server: at.sql("SELECT slo FROM incidents"), [{"slo": "id.type"}])
        get(f"{first.url}/api/v1/incidents/1/ack", {"by": "on-call"})
        wait_until_equal(lambda: second.value("SELECT acknowledged_by FROM incidents"), "on-call")

        second.kill()
        get(f"{first.url}/api/v1/silences", {"contract": "orders", "duration": "1h", "reason": "backfill"})
        second.start()
        wait_until_equal(lambda: silences(second), ["backfill"])
        assert stipule.run("silence", "--end", "1", "--url", second.url).returncode == 0
        wait_until_equal(lambda: silences(first), [])
        assert [server.value("SELECT count(*) FROM silences") for server in (first, second)] == [1, 1]
        assert "do not arrive" in first.output()
