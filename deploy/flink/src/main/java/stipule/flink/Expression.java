package stipule.flink;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.re2j.Pattern;
import java.math.BigDecimal;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Locale;
import java.util.Objects;
import java.util.function.BiFunction;
import java.util.function.Function;
import java.util.function.IntPredicate;
import java.util.function.Predicate;

/** A term of the plan: {@code [OPERATION, ARGUMENT...]}. The compiler has given operands that meet one type. */
interface Expression {
    /** Null is SQL's NULL. Throws a {@link Fault} if it cannot be evaluated. */
    Object evaluate(Message message);

    static Expression of(Json term) {
        String operation = term.parts.get(0).text;
        List<Json> rest = term.parts.subList(1, term.parts.size());
        return switch (operation) {
            case "null" -> message -> null;
            case "true", "false" -> constant(operation.equals("true"));
            case "text" -> constant(rest.get(0).text);
            case "integer" -> constant(Long.valueOf(rest.get(0).text));
            case "decimal" -> constant(new BigDecimal(rest.get(0).text));
            case "double" -> constant(Double.valueOf(rest.get(0).text));
            case "field" -> field(rest.get(0).number());
            case "_timestamp" -> message -> message.timestamp;
            case "_event_time" -> message -> message.eventTime;
            case "_arrived_at" -> message -> message.arrivedAt;
            case "_partition" -> message -> (long) message.partition;
            case "_offset" -> message -> message.offset;
            default -> call(operation, rest.stream().map(Expression::of).toList());
        };
    }

    private static Expression constant(Object value) {
        return message -> value;
    }

    private static Expression field(int number) {
        return message -> message.values[number];
    }

    private static Expression call(String operation, List<Expression> all) {
        Expression first = all.get(0);
        Expression last = all.get(all.size() - 1);
        return switch (operation) {
            case "not" -> one(first, value -> !(Boolean) value);
            case "and" -> either(first, last, false);
            case "or" -> either(first, last, true);
            case "is null" -> message -> first.evaluate(message) == null;
            case "same" -> message -> isSame(first.evaluate(message), last.evaluate(message));
            case "=" -> comparison(first, last, order -> order == 0);
            case "<>" -> comparison(first, last, order -> order != 0);
            case "<" -> comparison(first, last, order -> order < 0);
            case "<=" -> comparison(first, last, order -> order <= 0);
            case ">" -> comparison(first, last, order -> order > 0);
            case ">=" -> comparison(first, last, order -> order >= 0);
            case "between" -> message -> between(first.evaluate(message), all.get(1), last, message);
            case "in" -> message -> among(first.evaluate(message), all, message);
            case "case" -> message -> chosen(all, message);
            case "coalesce" -> message -> firstValue(all, message);
            case "nullif" -> message -> {
                Object value = first.evaluate(message);
                return isSame(value, last.evaluate(message)) ? null : value;
            };
            case "greatest", "least" -> message -> all.stream().map(one -> one.evaluate(message))
                    .filter(Objects::nonNull)
                    .reduce((a, b) -> order(a, b) > 0 == operation.equals("greatest") ? a : b).orElse(null);
            case "size" -> one(first, value -> (long) ((List<?>) value).size());
            case "array_distinct" -> one(first, value -> new ArrayList<>(new LinkedHashSet<>((List<?>) value)));
            case "canonical_json" -> one(first, CanonicalJson::of);
            case "to date" -> one(first, value -> Math.floorDiv((Long) value, Times.DAY) * Times.DAY);
            default -> onText(operation, all);
        };
    }

    private static Expression onText(String operation, List<Expression> all) {
        Expression first = all.get(0);
        Expression last = all.get(all.size() - 1);
        return switch (operation) {
            case "length" -> one(first, text -> (long) ((String) text).codePointCount(0, ((String) text).length()));
            case "octet_length" -> one(first, text -> (long) ((String) text).getBytes(UTF_8).length);
            case "lower" -> one(first, text -> ((String) text).toLowerCase(Locale.ROOT));
            case "upper" -> one(first, text -> ((String) text).toUpperCase(Locale.ROOT));
            case "trim" -> one(first, text -> trimmed((String) text));
            case "||" -> two(first, last, (a, b) -> (String) a + b);
            case "starts_with" -> two(first, last, (a, b) -> ((String) a).startsWith((String) b));
            case "ends_with" -> two(first, last, (a, b) -> ((String) a).endsWith((String) b));
            case "contains" -> two(first, last, (a, b) -> ((String) a).contains((String) b));
            case "matches" -> {
                Pattern pattern = Pattern.compile((String) last.evaluate(null));
                yield one(first, text -> pattern.matcher((String) text).find());
            }
            case "has_format" -> {
                Predicate<String> format = Formats.named((String) last.evaluate(null));
                yield one(first, text -> format.test((String) text));
            }
            default -> Arithmetic.of(operation, all);
        };
    }

    static Expression one(Expression operand, Function<Object, Object> operation) {
        return message -> {
            Object value = operand.evaluate(message);
            return value == null ? null : operation.apply(value);
        };
    }

    static Expression two(Expression left, Expression right, BiFunction<Object, Object, Object> operation) {
        return message -> {
            Object a = left.evaluate(message);
            Object b = right.evaluate(message);
            return a == null || b == null ? null : operation.apply(a, b);
        };
    }

    /** AND or OR, whose right side is not evaluated once the left has decided. */
    private static Expression either(Expression left, Expression right, Boolean decisive) {
        return message -> {
            Object a = left.evaluate(message);
            if (decisive.equals(a)) {
                return a;
            }
            Object b = right.evaluate(message);
            return a == null && !decisive.equals(b) ? null : b;
        };
    }

    private static Expression comparison(Expression left, Expression right, IntPredicate holds) {
        return two(left, right, (a, b) -> holds.test(order(a, b)));
    }

    private static boolean isSame(Object a, Object b) {
        return a == null || b == null ? a == b : a instanceof String ? a.equals(b) : order(a, b) == 0;
    }

    private static Object between(Object value, Expression low, Expression high, Message message) {
        Expression known = constant(value);
        return either(comparison(known, low, order -> order >= 0), comparison(known, high, order -> order <= 0), false)
                .evaluate(message);
    }

    /** The items are evaluated up to the first that is equal, also when the value is NULL and none can be. */
    private static Boolean among(Object value, List<Expression> all, Message message) {
        boolean hasNull = value == null;
        for (int place = 1; place < all.size(); place++) {
            Object item = all.get(place).evaluate(message);
            if (value != null && isSame(value, item)) {
                return true;
            }
            hasNull |= item == null;
        }
        return hasNull ? null : Boolean.FALSE;
    }

    private static Object chosen(List<Expression> all, Message message) {
        int place = 0;
        while (place + 1 < all.size() && !Boolean.TRUE.equals(all.get(place).evaluate(message))) {
            place += 2;
        }
        return all.get(Math.min(place + 1, all.size() - 1)).evaluate(message);
    }

    private static Object firstValue(List<Expression> all, Message message) {
        Object value = null;
        for (int place = 0; place < all.size() && value == null; place++) {
            value = all.get(place).evaluate(message);
        }
        return value;
    }

    private static String trimmed(String text) {
        int first = 0;
        int end = text.length();
        while (first < end && text.charAt(first) == ' ') {
            first++;
        }
        while (first < end && text.charAt(end - 1) == ' ') {
            end--;
        }
        return text.substring(first, end);
    }

    /** Texts are in the order of their code points. */
    private static int order(Object a, Object b) {
        if (a instanceof String text) {
            return Arrays.compareUnsigned(text.getBytes(UTF_8), ((String) b).getBytes(UTF_8));
        }
        if (a instanceof Double number) {
            return Double.compare(number + 0.0, (Double) b + 0.0);
        }
        if (a instanceof BigDecimal number) {
            return number.compareTo((BigDecimal) b);
        }
        return a instanceof Long number ? number.compareTo((Long) b) : ((Boolean) a).compareTo((Boolean) b);
    }
}
