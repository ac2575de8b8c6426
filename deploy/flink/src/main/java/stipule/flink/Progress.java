package stipule.flink;

import java.time.Duration;
import java.time.Instant;
import java.util.HashMap;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import org.apache.flink.table.annotation.DataTypeHint;
import org.apache.flink.table.annotation.FunctionHint;
import org.apache.flink.table.functions.FunctionContext;
import org.apache.flink.table.functions.TableFunction;
import org.apache.flink.types.Row;
import org.apache.kafka.clients.consumer.Consumer;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.common.KafkaException;
import org.apache.kafka.common.TopicPartition;

/**
 * {@code stipule_progress}: the time up to which the job has read the topic. It holds the offsets that Flink commits
 * with each checkpoint against where the topic ended, so a quiet topic moves on and a stuck reader does not.
 */
@FunctionHint(output = @DataTypeHint("ROW<read_to BIGINT, problem STRING>"))
public final class Progress extends TableFunction<Row> {
    private transient String topic;
    private transient Consumer<byte[], byte[]> consumer;
    private transient Consumer<byte[], byte[]> asker;
    private transient Ends ends;
    /** For each partition that trails: the committed offset, and the first message from there on. */
    private transient Map<TopicPartition, Unread> unread;
    private transient long nextAt;

    /** Transaction markers and aborted messages may lie before it. Its time is null if there is none so far. */
    private record Unread(long committed, long offset, Long time) {}

    @Override
    public void open(FunctionContext context) {
        topic = new Plan(context).topic;
        consumer = Ends.consumer(context, "read_committed");
        asker = Ends.consumer(context, "read_uncommitted");
        ends = new Ends();
        unread = new HashMap<>();
    }

    @Override
    public void close() {
        if (asker != null) {
            asker.close();
            consumer.close();
        }
    }

    @Override
    public boolean isDeterministic() {
        return false;
    }

    public void eval(Long beat) {
        // Beats that piled up behind a slow answer would hold up checkpoints.
        if (Ends.now() < nextAt) {
            return;
        }
        Row report;
        try {
            report = Row.of(readTo(), null);
        } catch (KafkaException trouble) {
            report = Row.of(null, Shown.cut(String.valueOf(trouble.getMessage()), Shown.VALUE_BYTES));
        }
        nextAt = Ends.now() + Times.SECOND / 4;
        collect(report);
    }

    private Long readTo() {
        Map<TopicPartition, Long> endOffsets = consumer.endOffsets(ends.ask(asker, topic), Ends.PATIENCE);
        Map<TopicPartition, OffsetAndMetadata> committed = consumer.committed(endOffsets.keySet(), Ends.PATIENCE);
        long deadline = Ends.now() + Times.SECOND;
        long least = Long.MAX_VALUE;
        for (TopicPartition partition : endOffsets.keySet()) {
            long offset = committed.get(partition) == null ? 0 : committed.get(partition).offset();
            Unread next = unread.get(partition);
            boolean isKnown = next != null && next.committed == offset;
            if (offset >= endOffsets.get(partition)) {
                next = new Unread(offset, offset, null);
            } else if (!(isKnown && next.time != null) && Ends.now() < deadline) {
                next = look(partition, offset, isKnown ? next.offset : offset, endOffsets.get(partition));
            } else if (!isKnown) {
                next = new Unread(offset, offset, null);
            }
            unread.put(partition, next);
            long time = ends.before(partition.partition(), next.offset);
            if (next.time != null) {
                // A backlog follows its timestamps, but never past the time at which the broker already had it.
                time = Math.max(time, Math.min(next.time, ends.after(partition.partition())));
            }
            least = Math.min(least, time);
        }
        return least == Long.MIN_VALUE ? null : least;
    }

    private Unread look(TopicPartition partition, long committed, long from, long end) {
        consumer.assign(List.of(partition));
        consumer.seek(partition, from);
        for (int tries = 0; tries < 10 && consumer.position(partition, Ends.PATIENCE) < end; tries++) {
            Iterator<ConsumerRecord<byte[], byte[]>> found = consumer.poll(Duration.ofMillis(100)).iterator();
            if (found.hasNext()) {
                ConsumerRecord<byte[], byte[]> first = found.next();
                return new Unread(committed, first.offset(), Judge.micros(Instant.ofEpochMilli(first.timestamp())));
            }
        }
        return new Unread(committed, consumer.position(partition, Ends.PATIENCE), null);
    }
}
