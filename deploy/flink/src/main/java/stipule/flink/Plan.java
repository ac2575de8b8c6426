package stipule.flink;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.ArrayList;
import java.util.BitSet;
import java.util.Iterator;
import java.util.List;
import org.apache.flink.table.functions.FunctionContext;

/** A contract as `stipule compile` wrote it into the job's parameter {@code stipule.plan}. */
final class Plan {
    private static final int LAYOUT = 1;

    /** Counts the messages that meet a condition, or else those that break any of some rules. */
    record Counter(String name, Expression when, List<String> rules) {}

    final String topic;
    final Field message = new Field();
    final List<Field> fields = new ArrayList<>();
    /** Null if the event time is Kafka's timestamp. */
    final Field eventTime;
    final List<Rule> rules = new ArrayList<>();
    final List<Rule> rowRules = new ArrayList<>();
    final List<Rule> uniqueRules = new ArrayList<>();
    final List<Counter> counters = new ArrayList<>();
    Rule decode;
    Rule unknownFields;

    Plan(FunctionContext context) {
        Json plan = JsonReader.read(context.getJobParameter("stipule.plan", "{}").getBytes(UTF_8), 0, 1_000);
        if (plan.get("layout") == null || plan.get("layout").number() != LAYOUT) {
            throw new IllegalArgumentException("the job has no plan that this stipule-flink.jar can read; "
                    + "build the jar from the release of stipule that compiled the job");
        }
        topic = plan.text("topic");
        message.unknownFields = plan.text("unknown_fields");
        for (Iterator<Json> planned = plan.get("fields").parts.iterator(); planned.hasNext(); ) {
            message.adopt(planned, fields);
        }
        eventTime = field(plan.get("event_time"));
        plan.get("rules").parts.forEach(this::add);
        for (Json counter : plan.get("counters").parts) {
            List<String> ids = list(counter.get("rules")).stream().map(id -> id.text).toList();
            counters.add(new Counter(counter.text("name"), expression(counter.get("when")), ids));
        }
    }

    private static List<Json> list(Json planned) {
        return planned == null ? List.of() : planned.parts;
    }

    private static Expression expression(Json planned) {
        return planned == null ? null : Expression.of(planned);
    }

    private Field field(Json number) {
        return number == null ? null : fields.get(number.number());
    }

    private void add(Json planned) {
        Rule rule = new Rule(
                rules.size(), planned.text("id"), planned.text("kind"), planned.text("promise"),
                field(planned.get("field")), expression(planned.get("check")),
                list(planned.get("keys")).stream().map(this::field).toList(), list(planned.get("shown")));
        rules.add(rule);
        switch (rule.kind()) {
            case "decode" -> decode = rule;
            case "unknown_fields" -> unknownFields = rule;
            case "type" -> rule.field().typeRule = rule;
            case "required" -> rule.field().requiredRule = rule;
            case "unique" -> uniqueRules.add(rule);
            case "row" -> rowRules.add(rule);
            default -> rule.field().constraints.add(rule);
        }
    }

    /** The numbers of the rules that a message breaks, from its tally and its digit for each `unique` rule. */
    BitSet broken(Tally tally, String repeats) {
        BitSet broken = (BitSet) tally.rules().clone();
        for (int place = 0; place < uniqueRules.size(); place++) {
            broken.set(uniqueRules.get(place).number(), repeats.charAt(place) == '1');
        }
        return broken;
    }
}
