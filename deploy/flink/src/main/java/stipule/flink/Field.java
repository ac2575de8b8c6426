package stipule.flink;

import java.time.ZoneId;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.Iterator;
import java.util.List;
import java.util.Map;

/** A declared field, the item of an array, the value of a map, or the message itself. */
final class Field {
    /** Its place in the plan's list; -1 for the message. */
    int number = -1;
    String path = "";
    /** Null for the message. */
    Field parent;
    /** As the contract spells it, and without a decimal's digits. */
    String declared = "object";
    String type = "object";
    int precision;
    int scale;
    String encoding;
    ZoneId zone;
    String nullMeans;
    String unknownFields;
    boolean pii;
    /** It is, holds or lies under a PII field. */
    boolean masked;
    /** It is or lies under a PII field. */
    boolean hidden;
    final List<Field> children = new ArrayList<>();
    /** The place in {@link #children} of each name. */
    final Map<String, Integer> places = new HashMap<>();
    Rule typeRule;
    Rule requiredRule;
    final List<Rule> constraints = new ArrayList<>();

    /** Takes the next field of the plan, with those under it, as a child. */
    void adopt(Iterator<Json> planned, List<Field> all) {
        Json plan = planned.next();
        Field field = new Field();
        field.number = all.size();
        field.parent = this;
        all.add(field);
        places.put(plan.text("name"), children.size());
        children.add(field);
        field.path = plan.text("path");
        field.declared = plan.text("type");
        String[] words = field.declared.split("[(,)]");
        field.type = words[0];
        if (words.length == 3) {
            field.precision = Integer.parseInt(words[1]);
            field.scale = Integer.parseInt(words[2]);
        }
        field.encoding = plan.text("encoding");
        field.zone = plan.get("timezone") == null ? null : ZoneId.of(plan.text("timezone"), ZoneId.SHORT_IDS);
        field.nullMeans = plan.text("null_means");
        field.unknownFields = plan.text("unknown_fields");
        field.pii = plan.get("pii") != null;
        field.hidden = hidden || field.pii;
        field.masked = field.hidden;
        int under = switch (field.type) {
            case "object" -> plan.get("fields").number();
            case "array", "map" -> 1;
            default -> 0;
        };
        for (int child = 0; child < under; child++) {
            field.adopt(planned, all);
        }
        masked |= field.masked;
    }

    Field child(String name) {
        Integer place = places.get(name);
        return place == null ? null : children.get(place);
    }
}
