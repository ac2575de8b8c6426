package stipule.flink;

import java.util.List;

/**
 * A rule of the plan. {@code field} is that of a constraint, {@code keys} are those of {@code unique}, and
 * {@code shown} are the pairs of a name and a term that a violation of a row rule shows.
 */
record Rule(
        int number, String id, String kind, String promise, Field field, Expression check, List<Field> keys,
        List<Json> shown) {}
