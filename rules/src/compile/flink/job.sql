-- A Flink job for a contract, written by `stipule compile --target flink`. Change the contract, not the plan below.
-- It needs stipule-flink.jar and the Kafka SQL connector, and writes to $stem$.counts and $stem$.violations.

SET 'pipeline.name' = '$stem$';
SET 'pipeline.object-reuse' = 'true';
SET 'execution.checkpointing.interval' = '10 s';
SET 'table.exec.state.ttl' = '$kept_seconds$ s';
SET 'table.local-time-zone' = 'UTC';
SET 'table.optimizer.reuse-optimize-block-with-digest-enabled' = 'true';

-- How the functions ask Kafka where the topic ends, and how far the job has read. Any client property can be added.
SET 'pipeline.global-job-parameters.stipule.kafka.bootstrap.servers' = $brokers$;
SET 'pipeline.global-job-parameters.stipule.kafka.group.id' = '$stem$';
-- For each rule and task. Counts are never capped.
SET 'pipeline.global-job-parameters.stipule.examples-per-second' = '1000';
SET 'pipeline.global-job-parameters.stipule.plan' = '$plan$';

CREATE TEMPORARY FUNCTION stipule_judge AS 'stipule.flink.Judge';
CREATE TEMPORARY FUNCTION stipule_counters AS 'stipule.flink.Counters';
CREATE TEMPORARY FUNCTION stipule_violations AS 'stipule.flink.Violations';
CREATE TEMPORARY FUNCTION stipule_progress AS 'stipule.flink.Progress';

CREATE TEMPORARY TABLE messages (
  payload BYTES,
  message_key BYTES,
  kafka_partition INT METADATA FROM 'partition' VIRTUAL,
  kafka_offset BIGINT METADATA FROM 'offset' VIRTUAL,
  sent_at TIMESTAMP_LTZ(3) METADATA FROM 'timestamp' VIRTUAL,
  read_at AS PROCTIME()
) WITH (
  'connector' = 'kafka',
  'topic' = $topic$,
  'properties.bootstrap.servers' = $brokers$,
  'properties.group.id' = '$stem$',
  'properties.isolation.level' = 'read_committed',
  'properties.auto.offset.reset' = 'earliest',
  'scan.startup.mode' = 'group-offsets',
  'scan.topic-partition-discovery.interval' = '30 s',
  'key.format' = 'raw',
  'key.fields' = 'message_key',
  'value.format' = 'raw',
  'value.fields-include' = 'EXCEPT_KEY'
);

CREATE TEMPORARY TABLE ticks (tick INT, ticked_at AS PROCTIME())
WITH ('connector' = 'datagen', 'rows-per-second' = '1', 'scan.parallelism' = '1');

-- Times are microseconds since 1970.
CREATE TEMPORARY TABLE counts (
  fingerprint STRING, counter STRING, field STRING, observed_type STRING, messages BIGINT, `bytes` BIGINT,
  first_at BIGINT, last_at BIGINT, newest_event BIGINT, read_to BIGINT, problem STRING
) WITH (
  'connector' = 'kafka',
  'topic' = '$stem$.counts',
  'properties.bootstrap.servers' = $brokers$,
  'properties.transaction.timeout.ms' = '900000',
  'sink.delivery-guarantee' = 'exactly-once',
  'sink.transactional-id-prefix' = '$stem$.counts',
  'format' = 'json',
  'json.encode.ignore-null-fields' = 'true'
);

CREATE TEMPORARY TABLE violations (
  fingerprint STRING, `rule` STRING, kind STRING, field STRING, observed STRING, message STRING, payload STRING,
  message_key STRING, kafka_partition INT, kafka_offset BIGINT, event_time BIGINT, arrived_at BIGINT
) WITH (
  'connector' = 'kafka',
  'topic' = '$stem$.violations',
  'properties.bootstrap.servers' = $brokers$,
  'properties.transaction.timeout.ms' = '900000',
  'sink.delivery-guarantee' = 'exactly-once',
  'sink.transactional-id-prefix' = '$stem$.violations',
  'format' = 'json',
  'json.encode.ignore-null-fields' = 'true'
);

-- `tally` names the counters that a message adds to, and `repeats` has a digit for each `unique` rule.
CREATE TEMPORARY VIEW judged_0 AS
SELECT payload, message_key, kafka_partition, kafka_offset, sent_at, read_at,
  m.verdict.arrived_at, m.verdict.event_time, m.verdict.payload_bytes, m.verdict.tally, m.verdict.unique_keys,
  CAST('' AS STRING) AS repeats
FROM (SELECT *, stipule_judge(payload, kafka_partition, kafka_offset, sent_at) AS verdict FROM messages) AS m;

$repeats$CREATE TEMPORARY VIEW slices AS
SELECT tally, repeats, COUNT(*) AS messages, SUM(payload_bytes) AS payload_bytes, MIN(arrived_at) AS first_at, MAX(arrived_at) AS last_at,
  MAX(LEAST(event_time, arrived_at)) AS newest_event
FROM TABLE (TUMBLE(TABLE $judged$, DESCRIPTOR(read_at), INTERVAL '1' SECOND))
GROUP BY window_start, window_end, kafka_partition, arrived_at / 1000000, tally, repeats;

EXECUTE STATEMENT SET BEGIN

INSERT INTO counts
SELECT '$fingerprint$', counter, field, observed_type, messages, IF(is_traffic, payload_bytes, 0), first_at, last_at,
  IF(is_traffic, newest_event, CAST(NULL AS BIGINT)), CAST(NULL AS BIGINT), CAST(NULL AS STRING)
FROM slices, LATERAL TABLE (stipule_counters(tally, repeats))
UNION ALL
SELECT '$fingerprint$', ':progress', CAST(NULL AS STRING), CAST(NULL AS STRING), CAST(NULL AS BIGINT), CAST(NULL AS BIGINT),
  CAST(NULL AS BIGINT), CAST(NULL AS BIGINT), CAST(NULL AS BIGINT), read_to, problem
-- Numbering the ticks brings them to one task.
FROM (SELECT COUNT(tick) OVER (ORDER BY ticked_at) AS beat FROM ticks), LATERAL TABLE (stipule_progress(beat));

INSERT INTO violations
SELECT '$fingerprint$', `rule`, kind, field, observed, message, shown_payload, shown_key, kafka_partition, kafka_offset,
  event_time, arrived_at
FROM $judged$,
  LATERAL TABLE (stipule_violations(tally, repeats, payload, message_key, kafka_partition, kafka_offset, sent_at, arrived_at));

END;
