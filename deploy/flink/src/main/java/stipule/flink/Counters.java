package stipule.flink;

import java.util.List;
import org.apache.flink.table.annotation.DataTypeHint;
import org.apache.flink.table.annotation.FunctionHint;
import org.apache.flink.table.functions.FunctionContext;
import org.apache.flink.table.functions.TableFunction;
import org.apache.flink.types.Row;

/** {@code stipule_counters}: a row for each counter that messages of one tally add to. */
@FunctionHint(output = @DataTypeHint("ROW<counter STRING, field STRING, observed_type STRING, is_traffic BOOLEAN>"))
public final class Counters extends TableFunction<Row> {
    private transient Plan plan;

    @Override
    public void open(FunctionContext context) {
        plan = new Plan(context);
    }

    public void eval(String text, String repeats) {
        Tally tally = Tally.parse(text);
        String traffic = tally.rules().get(plan.decode.number()) ? ":decode" : ":decoded";
        collect(Row.of(tally.isTombstone() ? ":tombstone" : traffic, null, null, true));
        List<String> broken = plan.broken(tally, repeats).stream().mapToObj(rule -> plan.rules.get(rule).id()).toList();
        broken.forEach(this::count);
        if (!broken.isEmpty()) {
            count(":invalid");
        }
        for (int number = 0; number < plan.counters.size(); number++) {
            Plan.Counter counter = plan.counters.get(number);
            if (tally.counters().get(number) || broken.stream().anyMatch(counter.rules()::contains)) {
                count(counter.name());
            }
        }
        tally.drift().forEach(drift -> collect(Row.of(drift.change(), drift.field(), drift.observedType(), false)));
    }

    private void count(String counter) {
        collect(Row.of(counter, null, null, false));
    }
}
