package stipule.flink;

import java.time.Instant;
import java.util.HashSet;
import java.util.Set;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import org.apache.flink.table.annotation.DataTypeHint;
import org.apache.flink.table.annotation.FunctionHint;
import org.apache.flink.table.functions.FunctionContext;
import org.apache.flink.table.functions.ScalarFunction;
import org.apache.flink.types.Row;
import org.apache.kafka.clients.consumer.Consumer;
import org.apache.kafka.common.KafkaException;

/**
 * {@code stipule_judge}: what a message adds to the counts, and its keys that must not repeat. It is no table function,
 * since Flink would run that once for each sink.
 */
@FunctionHint(output = @DataTypeHint(
        "ROW<arrived_at BIGINT, event_time BIGINT, payload_bytes BIGINT, tally STRING, unique_keys ARRAY<STRING>>"))
public final class Judge extends ScalarFunction {
    /** How many undeclared fields a task tells apart. The rest are counted together. */
    private static final int UNKNOWN_FIELDS = 1_000;

    private transient Plan plan;
    private transient Ends ends;
    private transient Set<String> undeclared;
    private transient CountDownLatch closed;

    @Override
    public void open(FunctionContext context) {
        plan = new Plan(context);
        ends = new Ends();
        undeclared = new HashSet<>();
        closed = new CountDownLatch(1);
        Consumer<byte[], byte[]> consumer = Ends.consumer(context, "read_uncommitted");
        Thread watcher = new Thread(() -> watch(consumer), "stipule-ends");
        watcher.setDaemon(true);
        watcher.start();
    }

    private void watch(Consumer<byte[], byte[]> consumer) {
        try (consumer) {
            do {
                try {
                    ends.ask(consumer, plan.topic);
                } catch (KafkaException trouble) {
                    // Arrivals follow the timestamps meanwhile, and stipule_progress tells of the trouble.
                }
            } while (!closed.await(1, TimeUnit.SECONDS));
        } catch (InterruptedException stopped) {
            Thread.currentThread().interrupt();
        }
    }

    @Override
    public void close() {
        if (closed != null) {
            closed.countDown();
        }
    }

    @Override
    public boolean isDeterministic() {
        return false;
    }

    static Long micros(Instant sentAt) {
        return sentAt == null || sentAt.toEpochMilli() < 0
                ? null
                : Math.min(sentAt.toEpochMilli(), Long.MAX_VALUE / 1_000) * 1_000;
    }

    public Row eval(byte[] payload, Integer partition, Long offset, @DataTypeHint("TIMESTAMP_LTZ(3)") Instant sentAt) {
        Long timestamp = micros(sentAt);
        // No message escapes a window by carrying an old or a future timestamp.
        long arrivedAt = Math.min(timestamp == null ? Long.MAX_VALUE : timestamp, Ends.now());
        arrivedAt = Math.max(arrivedAt, ends.before(partition, offset));
        Message message = new Message(plan, payload, partition, offset, timestamp, arrivedAt);
        String[] keys = new String[plan.uniqueRules.size()];
        for (int place = 0; place < keys.length; place++) {
            keys[place] = message.key(plan.uniqueRules.get(place));
        }
        long bytes = payload == null ? 0 : payload.length;
        return Row.of(arrivedAt, message.eventTime, bytes, withFewNames(message.tally()).text(), keys);
    }

    private Tally withFewNames(Tally tally) {
        if (tally.drift().isEmpty()) {
            return tally;
        }
        Set<String> told = new HashSet<>();
        var drift = tally.drift().stream().map(this::named).filter(one -> told.add(one.change() + one.field()));
        return new Tally(false, tally.rules(), tally.counters(), drift.toList());
    }

    private Tally.Drift named(Tally.Drift drift) {
        boolean fits = !drift.change().equals(":new_field") || undeclared.contains(drift.field())
                || undeclared.size() < UNKNOWN_FIELDS && undeclared.add(drift.field());
        return fits ? drift : new Tally.Drift(drift.change(), drift.observedType(), "(others)");
    }
}
