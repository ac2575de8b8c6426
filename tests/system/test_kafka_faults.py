"""Each way in which Kafka keeps messages from a reader is reported as what it is."""

from confluent_kafka import TopicPartition
from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
)
from confluent_kafka.cimpl import NewTopic

from harness import USER, Broker, Server, Stipule, stays, wait_until_equal

GOOD = '{"id": 1}'


def serve(stipule: Stipule, topic: str, kafka: dict[str, object]) -> Server:
    contract = f"name: events\nsource: {{topic: '{topic}'}}\nschema: [{{name: id, type: bigint}}]\n"
    config = {"kafka": kafka, "source": {"stalled_after": "8s"}}
    return stipule.serve(stipule.write("events.yaml", contract), config=config)


def counts(server: Server) -> tuple[int, int | None]:
    return server.messages("events"), server.value("SELECT sum(skipped_messages) FROM monitor.partitions")


def test_messages_lost_to_retention_are_counted(stipule: Stipule, broker: Broker) -> None:
    topic = broker.create_topic()
    broker.produce(topic, [GOOD] * 10)
    server = serve(stipule, topic, broker.plain())
    wait_until_equal(lambda: counts(server), (10, 0))
    assert server.stop() == 0
    broker.produce(topic, [GOOD] * 10)
    for deletion in broker.admin.delete_records([TopicPartition(topic, 0, 17)]).values():
        deletion.result(60)
    server.start()
    wait_until_equal(lambda: counts(server), (13, 7))
    assert f"retention removed 7 messages from partition 0 of {topic}" in server.output()


def test_a_recreated_topic_is_read_from_its_beginning(stipule: Stipule, broker: Broker) -> None:
    topic = broker.create_topic(partitions=2)
    broker.produce(topic, [GOOD] * 10, partition=0)
    server = serve(stipule, topic, broker.plain())
    wait_until_equal(lambda: counts(server), (10, 0))
    broker.delete_topic(topic)
    broker.create_topic(topic)
    broker.produce(topic, [GOOD] * 3)
    wait_until_equal(lambda: counts(server), (13, 0))
    assert f"topic {topic} was deleted and created again" in server.output()

    # Now it is already past the old offset, so that only its id tells.
    assert server.stop() == 0
    broker.delete_topic(topic)
    broker.create_topic(topic)
    broker.produce(topic, [GOOD] * 20)
    server.start()
    wait_until_equal(lambda: counts(server), (33, 0))


def test_a_topic_that_is_recreated_and_refilled_at_once_counts_once(stipule: Stipule, broker: Broker) -> None:
    topic = broker.create_topic()
    # The first topic gets a later leader epoch than those that take its place.
    broker.stop()
    broker.start()
    broker.produce(topic, [GOOD])
    # The ids of a pattern's topics are asked for less often, so the fetch comes upon the new topic first.
    server = serve(stipule, f"^{topic}$", broker.plain())
    total = 1
    for count in range(10, 90, 10):
        wait_until_equal(lambda: counts(server), (total, 0))
        broker.admin.delete_topics([topic])[topic].result(60)
        broker.admin.create_topics([NewTopic(topic, 1, 1)])[topic].result(60)
        broker.produce(topic, [GOOD] * count, {"retry.backoff.ms": 10, "enable.idempotence": False})
        total += count
    wait_until_equal(lambda: counts(server), (total, 0))
    stays(lambda: counts(server), (total, 0), seconds=4)


def test_a_hung_transaction_is_no_silence(stipule: Stipule, broker: Broker) -> None:
    topic = broker.create_topic(partitions=2)
    server = serve(stipule, topic, broker.plain())
    producer = broker.producer({"transactional.id": topic, "transaction.timeout.ms": 300_000})
    producer.init_transactions(60)
    producer.begin_transaction()
    producer.produce(topic, GOOD, partition=0)
    producer.flush(60)
    broker.produce(topic, [GOOD] * 2, partition=0)
    reason = f"a transaction is still open at offset 0 in partition 0 of {topic}"
    server.wait_for_status("events", "source.readable", "breached", reason=reason)
    stays(lambda: reason in server.slo("events", "source.readable")["reason"], True, seconds=7)
    broker.produce(topic, [GOOD] * 4, partition=1)
    wait_until_equal(lambda: server.messages("events"), 4)
    assert server.value("SELECT sum(lag_messages) FROM monitor.partitions") == 3

    producer.commit_transaction(60)
    server.wait_for_status("events", "source.readable", "ok")
    wait_until_equal(lambda: server.messages("events"), 7)


def test_a_denied_topic_is_reported_until_it_is_allowed(stipule: Stipule, broker: Broker) -> None:
    topic = broker.create_topic()
    broker.produce(topic, [GOOD] * 3)

    def allow(user: str, operation: AclOperation) -> None:
        resource = ResourceType.TOPIC, topic, ResourcePatternType.LITERAL
        acl = AclBinding(*resource, f"User:{user}", "*", operation, AclPermissionType.ALLOW)
        broker.admin.create_acls([acl])[acl].result(60)

    def assert_check_is_denied() -> None:
        checked = stipule.run("check", "events.yaml", "--config", stipule.config({"kafka": broker.sasl()}))
        assert checked.returncode == 2 and f"reading topic {topic} is denied" in checked.stderr

    allow("another", AclOperation.READ)
    server = serve(stipule, topic, broker.sasl())
    server.wait_for_status("events", "source.readable", "breached", reason="denied")
    assert_check_is_denied()
    allow(USER, AclOperation.DESCRIBE)
    assert_check_is_denied()
    server.wait_for_status("events", "source.readable", "breached", reason="denied")

    allow(USER, AclOperation.READ)
    server.wait_for_status("events", "source.readable", "ok")
    wait_until_equal(lambda: server.messages("events"), 3)


def test_a_pattern_follows_topics_as_they_come_and_go(stipule: Stipule, broker: Broker) -> None:
    stem = broker.new_name("region")
    for name in f"{stem}.eu", f"{stem}.us", f"not.{stem}.eu":
        broker.produce(broker.create_topic(name), [GOOD])
    server = serve(stipule, f"^{stem}[.]", broker.plain())
    wait_until_equal(lambda: server.messages("events"), 2)
    broker.delete_topic(f"{stem}.us")
    broker.produce(broker.create_topic(f"{stem}.asia"), [GOOD] * 2)
    by_topic = "SELECT _topic, count(*) AS n FROM events GROUP BY _topic ORDER BY _topic"
    expected = [{"_topic": f"{stem}.{region}", "n": n} for region, n in [("asia", 2), ("eu", 1), ("us", 1)]]
    wait_until_equal(lambda: server.sql(by_topic), expected)
    stays(lambda: server.slo("events", "source.readable")["status"], "ok", seconds=10)
