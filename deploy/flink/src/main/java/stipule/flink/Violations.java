package stipule.flink;

import java.time.Instant;
import java.util.Arrays;
import java.util.BitSet;
import java.util.List;
import java.util.Objects;
import java.util.stream.Collectors;
import org.apache.flink.table.annotation.DataTypeHint;
import org.apache.flink.table.annotation.FunctionHint;
import org.apache.flink.table.functions.FunctionContext;
import org.apache.flink.table.functions.TableFunction;
import org.apache.flink.types.Row;

/** {@code stipule_violations}: a row for each rule that a message breaks, masked, and up to a rate. */
@FunctionHint(output = @DataTypeHint("ROW<`rule` STRING, kind STRING, field STRING, observed STRING, message STRING, "
        + "shown_payload STRING, shown_key STRING>"))
public final class Violations extends TableFunction<Row> {
    private static final int SHOWN_VALUES = 8;

    private transient Plan plan;
    private transient int perSecond;
    private transient long second;
    /** By rule, in this second. */
    private transient int[] written;

    @Override
    public void open(FunctionContext context) {
        plan = new Plan(context);
        perSecond = Integer.parseInt(context.getJobParameter("stipule.examples-per-second", "1000"));
        written = new int[plan.rules.size()];
    }

    @Override
    public boolean isDeterministic() {
        return false;
    }

    public void eval(
            String tally, String repeats, byte[] payload, byte[] key, Integer partition, Long offset,
            @DataTypeHint("TIMESTAMP_LTZ(3)") Instant sentAt, Long arrivedAt) {
        if (tally.isEmpty() && repeats.indexOf('1') < 0) {
            return;
        }
        if (second != Ends.now() / Times.SECOND) {
            second = Ends.now() / Times.SECOND;
            Arrays.fill(written, 0);
        }
        BitSet broken = plan.broken(Tally.parse(tally), repeats);
        List<Rule> rules =
                broken.stream().filter(rule -> written[rule]++ < perSecond).mapToObj(plan.rules::get).toList();
        if (rules.isEmpty()) {
            return;
        }
        // Judging the few that are shown again costs less than carrying what would be shown of all.
        Message message = new Message(plan, payload, partition, offset, Judge.micros(sentAt), arrivedAt);
        String shown = Shown.payload(plan.message, message.json, payload);
        for (Rule rule : rules) {
            Field field = rule.keys().size() == 1 ? rule.keys().get(0) : rule.field();
            Message.Breach breach = message.breaches.get(rule.number());
            String observed = observed(rule, breach, message);
            collect(Row.of(rule.id(), rule.kind(), field == null ? null : field.path, observed,
                    explained(rule, breach, observed), shown, Shown.key(plan.message, key)));
        }
    }

    private static String explained(Rule rule, Message.Breach breach, String observed) {
        return switch (rule.kind()) {
            case "unique" ->
                    rule.promise().replaceFirst("does not repeat within (.*)", "was seen within the $1 before");
            case "unknown_fields" -> "the message has fields that are not declared: " + observed;
            case "row" -> Objects.requireNonNullElse(breach.why(), "expected: " + rule.promise());
            default -> Objects.requireNonNullElse(breach.why(), rule.promise());
        };
    }

    private String observed(Rule rule, Message.Breach breach, Message message) {
        return switch (rule.kind()) {
            case "decode", "required" -> null;
            case "unknown_fields" -> Shown.cut(String.join(", ", message.forbidden), Shown.VALUE_BYTES);
            case "type" -> Shown.mistyped(plan.message, rule.field(), breach.written());
            case "unique" -> rule.keys().stream().limit(SHOWN_VALUES)
                    .map(key -> (rule.keys().size() == 1 ? "" : key.path + " = ") + value(key, message))
                    .collect(Collectors.joining(", "));
            case "row" -> rule.shown().stream().limit(SHOWN_VALUES)
                    .map(pair -> pair.parts.get(0).text + " = " + term(pair.parts.get(1), message))
                    .reduce((before, next) -> before + ", " + next).orElse(null);
            default -> Shown.value(rule.field(), breach.written(), breach.value());
        };
    }

    private static String value(Field field, Message message) {
        String shown = Shown.value(field, message.written[field.number], message.values[field.number]);
        return Objects.requireNonNullElse(shown, "NULL");
    }

    /** A field, or a column of metadata. */
    private String term(Json term, Message message) {
        String name = term.parts.get(0).text;
        if (name.equals("field")) {
            return value(plan.fields.get(term.parts.get(1).number()), message);
        }
        Long value = (Long) Expression.of(term).evaluate(message);
        if (value == null) {
            return "NULL";
        }
        return name.equals("_partition") || name.equals("_offset") ? value.toString() : Shown.instant(value);
    }
}
