package stipule.flink;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.ArrayList;
import java.util.List;

/** A JSON value, with numbers as they were written and members in their order, repeated keys included. */
final class Json {
    enum Kind { NULL, BOOLEAN, NUMBER, STRING, ARRAY, OBJECT }

    final Kind kind;
    /** Of a string, without quotes and escapes; of a number or a boolean, as written. */
    final String text;
    /** Its key, if it is a member of an object. */
    String key;
    List<Json> parts = List.of();
    /** Where it, and its key, lie in the bytes that it was read from. */
    byte[] source;
    int keyStart;
    int start;
    int end;

    Json(Kind kind, String text) {
        this.kind = kind;
        this.text = text;
        if (kind == Kind.ARRAY || kind == Kind.OBJECT) {
            parts = new ArrayList<>();
        }
    }

    Json get(String name) {
        return parts.stream().filter(part -> name.equals(part.key) && part.kind != Kind.NULL).findFirst().orElse(null);
    }

    String text(String name) {
        Json member = get(name);
        return member == null ? null : member.text;
    }

    int number() {
        return Integer.parseInt(text);
    }

    String typeName() {
        return switch (kind) {
            case NULL -> "null";
            case BOOLEAN -> "boolean";
            case STRING -> "string";
            case ARRAY -> "array";
            case OBJECT -> "object";
            case NUMBER -> text.chars().allMatch(letter -> letter == '-' || letter >= '0' && letter <= '9')
                    ? "integer"
                    : "number";
        };
    }

    /** As it was written, without the space between its parts. */
    String compact() {
        return compact(start, end);
    }

    /** Its key and the colon, as they were written. */
    String writtenKey() {
        return compact(keyStart, start);
    }

    private String compact(int from, int to) {
        byte[] kept = new byte[to - from];
        int length = 0;
        boolean quoted = false;
        for (int at = from; at < to; at++) {
            byte letter = source[at];
            quoted ^= letter == '"';
            if (quoted || letter < 0 || letter > ' ') {
                kept[length++] = letter;
            }
            if (letter == '\\') {
                kept[length++] = source[++at];
            }
        }
        return new String(kept, 0, length, UTF_8);
    }
}
