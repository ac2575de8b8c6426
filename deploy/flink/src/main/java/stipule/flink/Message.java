package stipule.flink;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.BitSet;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import stipule.flink.Json.Kind;

/** One message, decoded and judged by every rule that needs no other message. */
final class Message {
    /** stipule's default limits. */
    private static final int MESSAGE_BYTES = 16 << 20;
    private static final int NESTING_DEPTH = 128;
    private static final int NAME_BYTES = 128;
    private static final int KEY_BYTES = 200;

    /** Why a rule is broken, if that is more than its promise; and the value that breaks it, if one does. */
    record Breach(String why, Json written, Object value) {}

    final int partition;
    final long offset;
    /** Microseconds, or null. */
    final Long timestamp;
    final long arrivedAt;
    Long eventTime;
    /** Null unless it is JSON. */
    Json json;
    /** By the number of the field. Within an array or a map, they are those of the item that was read last. */
    final Object[] values;
    final Json[] written;
    /** By the number of an array: the position of the item that is being read. */
    private final int[] positions;
    final Map<Integer, Breach> breaches = new LinkedHashMap<>();
    final Set<String> forbidden = new LinkedHashSet<>();
    private final Map<String, Tally.Drift> drift = new LinkedHashMap<>();
    private final BitSet counters = new BitSet(0);
    private final boolean isTombstone;
    private final Plan plan;

    Message(Plan plan, byte[] payload, int partition, long offset, Long timestamp, long arrivedAt) {
        this.plan = plan;
        this.partition = partition;
        this.offset = offset;
        this.timestamp = timestamp;
        this.arrivedAt = arrivedAt;
        values = new Object[plan.fields.size()];
        written = new Json[values.length];
        positions = new int[values.length];
        isTombstone = payload == null;
        if (!isTombstone && decode(payload)) {
            object(plan.message, json);
        }
        eventTime = plan.eventTime == null ? timestamp : (Long) values[plan.eventTime.number];
        if (!isTombstone && !breaches.containsKey(plan.decode.number())) {
            plan.rowRules.forEach(rule -> check(rule, null, null));
            for (int number = 0; number < plan.counters.size(); number++) {
                counters.set(number, meets(plan.counters.get(number).when()));
            }
        }
    }

    private boolean decode(byte[] payload) {
        try {
            if (payload.length > MESSAGE_BYTES) {
                throw new Fault("the message has " + payload.length + " bytes, past the limit of " + MESSAGE_BYTES);
            }
            json = JsonReader.read(payload, frameBytes(payload), NESTING_DEPTH);
            if (json.kind != Kind.OBJECT) {
                throw new Fault("the message is a JSON " + json.typeName() + ", not an object");
            }
            return true;
        } catch (Fault fault) {
            breaches.put(plan.decode.number(), new Breach(fault.getMessage(), null, null));
            return false;
        }
    }

    /** The length of the id that Confluent's or Glue's serializer puts before JSON. */
    private static int frameBytes(byte[] payload) {
        if (payload.length > 5 && payload[0] == 0) {
            return 5;
        }
        return payload.length > 18 && payload[0] == 3 && payload[1] == 0 ? 18 : 0;
    }

    /** Of equal keys the last counts. */
    private List<Object> object(Field object, Json given) {
        Json[] members = new Json[object.children.size()];
        for (Json member : given.parts) {
            Integer place = object.places.get(member.key);
            if (place != null) {
                members[place] = member;
            } else if (!object.unknownFields.equals("allow")) {
                undeclared(object, member);
            }
        }
        Object[] read = new Object[members.length];
        Arrays.setAll(read, place -> read(object.children.get(place), members[place]));
        return Arrays.asList(read);
    }

    private void undeclared(Field object, Json member) {
        String path = Shown.cut(object.number < 0 ? "" : object.path + ".", Integer.MAX_VALUE)
                + (object.hidden ? Shown.MASK : Shown.cut(member.key, NAME_BYTES));
        drift.put("+" + path, new Tally.Drift(":new_field", member.typeName(), path));
        if (object.unknownFields.equals("forbid")) {
            forbidden.add(path);
            breaches.put(plan.unknownFields.number(), new Breach(null, null, null));
        }
    }

    /** The value of a field, which is null if it is missing or mistyped. */
    private Object read(Field field, Json given) {
        Object value = null;
        written[field.number] = given;
        if (given == null || given.kind == Kind.NULL && field.nullMeans == null) {
            if (field.requiredRule != null) {
                breaches.computeIfAbsent(field.requiredRule.number(),
                        rule -> new Breach(place(field) + " is required, but is missing or null", null, null));
            }
        } else {
            try {
                value = typed(field, given);
            } catch (Fault misfit) {
                mistyped(field, given, misfit.getMessage());
            }
        }
        values[field.number] = value;
        for (Rule constraint : field.constraints) {
            check(constraint, given, value);
        }
        return value;
    }

    private Object typed(Field field, Json given) {
        if (given.kind == Kind.NULL) {
            if (field.nullMeans.equals("wrong_type")) {
                throw new Fault("null");
            }
            return field.type.equals("json") ? "null" : null;
        }
        if (field.type.equals("object") && given.kind == Kind.OBJECT) {
            return object(field, given);
        }
        if (field.type.equals("array") && given.kind == Kind.ARRAY) {
            List<Object> items = new ArrayList<>();
            for (Json item : given.parts) {
                positions[field.number] = items.size();
                items.add(read(field.children.get(0), item));
            }
            return items;
        }
        if (field.type.equals("map") && given.kind == Kind.OBJECT) {
            Map<String, Json> entries = new LinkedHashMap<>();
            given.parts.forEach(entry -> entries.put(entry.key, entry));
            List<Object> pairs = new ArrayList<>();
            entries.forEach((key, entry) -> pairs.add(Arrays.asList(key, read(field.children.get(0), entry))));
            return pairs;
        }
        return Scalars.read(field, given);
    }

    /** Where the value that is being read lies, such as {@code lines[1].qty}. The keys of a map with PII are masked. */
    private String place(Field field) {
        Field around = field.parent;
        if (around == plan.message) {
            return field.path;
        }
        return place(around) + switch (around.type) {
            case "array" -> "[" + positions[around.number] + "]";
            case "map" -> "[" + (around.masked ? Shown.MASK : Shown.cut(written[field.number].key, KEY_BYTES)) + "]";
            default -> field.path.substring(around.path.length());
        };
    }

    /** The promise of a constraint, said of the item that is being read. */
    private String promiseHere(Rule rule) {
        Field field = rule.field();
        return field == null ? null : place(field) + rule.promise().substring(field.path.length());
    }

    private void mistyped(Field field, Json given, String what) {
        String encoding = field.encoding == null ? "" : " with `encoding: " + field.encoding + "`";
        String why = place(field) + " must be of the type " + field.declared + encoding + ", but is " + what;
        breaches.putIfAbsent(field.typeRule.number(), new Breach(why, given, null));
        String path = Shown.cut(field.path, Integer.MAX_VALUE);
        drift.putIfAbsent("~" + path, new Tally.Drift(":changed_type", given.typeName(), path));
    }

    /** A check passes on TRUE and on NULL, and is broken if it cannot be evaluated. */
    private void check(Rule rule, Json given, Object value) {
        try {
            if (Boolean.FALSE.equals(rule.check().evaluate(this))) {
                breaches.computeIfAbsent(rule.number(), number -> new Breach(promiseHere(rule), given, value));
            }
        } catch (Fault fault) {
            breaches.putIfAbsent(rule.number(), new Breach(fault.getMessage(), given, value));
        }
    }

    /** A `where` that cannot be evaluated breaks its rule, so the message counts as checked. */
    private boolean meets(Expression condition) {
        try {
            return condition != null && Boolean.TRUE.equals(condition.evaluate(this));
        } catch (Fault fault) {
            return true;
        }
    }

    Tally tally() {
        BitSet rules = new BitSet(0);
        breaches.keySet().forEach(rules::set);
        return new Tally(isTombstone, rules, counters, drift.values());
    }

    /** A key starts with `=`. A message that has none gets its partition, which spreads those over the tasks. */
    String key(Rule unique) {
        StringBuilder key = new StringBuilder("=");
        for (Field field : unique.keys()) {
            Object value = values[field.number];
            if (value == null) {
                return Integer.toString(partition);
            }
            append(field.type.equals("json") ? CanonicalJson.of(value) : value, key);
        }
        return key.toString();
    }

    private static void append(Object value, StringBuilder key) {
        if (value instanceof List<?> parts) {
            key.append('[');
            parts.forEach(part -> append(part, key));
            key.append(']');
        } else if (value instanceof String text) {
            key.append(text.length()).append(':').append(text);
        } else {
            key.append(value).append(',');
        }
    }
}
