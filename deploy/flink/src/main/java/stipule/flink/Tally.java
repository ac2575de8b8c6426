package stipule.flink;

import java.util.ArrayList;
import java.util.BitSet;
import java.util.Collection;
import java.util.List;

/**
 * What a message adds to the counts. As text it is the key by which Flink counts messages that are alike: empty for
 * most, and else a line for each rule, counter and drift.
 */
record Tally(boolean isTombstone, BitSet rules, BitSet counters, Collection<Drift> drift) {
    /** The field's name holds no control character. */
    record Drift(String change, String observedType, String field) {}

    static Tally parse(String text) {
        Tally tally = new Tally(text.equals("t"), new BitSet(), new BitSet(), new ArrayList<>());
        for (String line : tally.isTombstone || text.isEmpty() ? List.<String>of() : List.of(text.split("\n"))) {
            String[] words = line.split("\t", -1);
            switch (words[0]) {
                case "r" -> tally.rules.set(Integer.parseInt(words[1]));
                case "c" -> tally.counters.set(Integer.parseInt(words[1]));
                default -> tally.drift.add(new Drift(words[0], words[1], words[2]));
            }
        }
        return tally;
    }

    String text() {
        if (rules.isEmpty() && counters.isEmpty() && drift.isEmpty()) {
            return isTombstone ? "t" : "";
        }
        StringBuilder text = new StringBuilder();
        rules.stream().forEach(number -> text.append("r\t").append(number).append('\n'));
        counters.stream().forEach(number -> text.append("c\t").append(number).append('\n'));
        drift.forEach(one -> text.append(String.join("\t", one.change, one.observedType, one.field)).append('\n'));
        return text.toString();
    }
}
