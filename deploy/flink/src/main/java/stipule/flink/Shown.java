package stipule.flink;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.math.BigDecimal;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.List;
import java.util.StringJoiner;
import stipule.flink.Json.Kind;

/** Messages and values as people may see them: masked, and cut short. */
final class Shown {
    static final String MASK = "***";
    static final int VALUE_BYTES = 256;
    private static final int PAYLOAD_BYTES = 4_096;

    private Shown() {}

    /** At most so many bytes, with a mark if there were more, and with no control character. */
    static String cut(String text, int limit) {
        StringBuilder kept = new StringBuilder();
        long bytes = 0;
        for (int at = 0; at < text.length(); ) {
            int letter = text.codePointAt(at);
            at += Character.charCount(letter);
            bytes += letter < 0x80 ? 1 : letter < 0x800 ? 2 : letter < 0x10000 ? 3 : 4;
            if (bytes > limit) {
                return kept + "…";
            }
            kept.append(Character.isISOControl(letter) ? escape(letter) : Character.toString(letter));
        }
        return kept.toString();
    }

    private static String escape(int letter) {
        return "\\u" + HexFormat.of().toHexDigits((char) letter);
    }

    /** As a JSON string. */
    static String quoted(String text) {
        StringBuilder json = new StringBuilder("\"");
        for (char letter : text.toCharArray()) {
            switch (letter) {
                case '"', '\\' -> json.append('\\').append(letter);
                case '\b', '\f', '\n', '\r', '\t' ->
                        json.append('\\').append("bfnrt".charAt("\b\f\n\r\t".indexOf(letter)));
                default -> json.append(letter < ' ' ? escape(letter) : String.valueOf(letter));
            }
        }
        return json.append('"').toString();
    }

    /** Where a contract has PII, whatever cannot be told to be harmless is masked too. */
    static String payload(Field message, Json json, byte[] payload) {
        if (message.masked) {
            return json != null && json.kind == Kind.OBJECT ? cut(masked(message, json), PAYLOAD_BYTES) : MASK;
        }
        int length = Math.min(payload.length, PAYLOAD_BYTES + 4);
        return cut(json == null ? new String(payload, 0, length, UTF_8) : json.compact(), PAYLOAD_BYTES);
    }

    /** The field is null for an undeclared one. */
    private static String masked(Field field, Json json) {
        String type = field == null || field.pii ? "" : field.type;
        boolean isObject = json.kind == Kind.OBJECT;
        boolean isArray = json.kind == Kind.ARRAY;
        if (isObject && (type.equals("object") || type.equals("map")) || isArray && type.equals("array")) {
            StringJoiner parts = new StringJoiner(",", isObject ? "{" : "[", isObject ? "}" : "]");
            for (int place = 0; place < json.parts.size() && parts.length() <= PAYLOAD_BYTES; place++) {
                Json part = json.parts.get(place);
                Field inner = type.equals("object") ? field.child(part.key) : field.children.get(0);
                parts.add((isObject ? part.writtenKey() : "") + masked(inner, part));
            }
            return parts.toString();
        }
        boolean isHarmless = field != null && !field.masked && (type.equals("json") || !isObject && !isArray);
        return json.kind == Kind.NULL || isHarmless ? json.compact() : quoted(MASK);
    }

    /** An object where none belongs may hold the fields of PII, moved. */
    static String mistyped(Field message, Field field, Json written) {
        boolean holdsOthers = written.kind == Kind.OBJECT || written.kind == Kind.ARRAY;
        return field.masked || message.masked && holdsOthers ? MASK : cut(written.compact(), VALUE_BYTES);
    }

    /** Bytes that are not UTF-8 are written in hexadecimal. */
    static String key(Field message, byte[] key) {
        if (key == null || message.masked) {
            return key == null ? null : MASK;
        }
        String text = new String(key, UTF_8);
        boolean isText = Arrays.equals(text.getBytes(UTF_8), key);
        return cut(isText ? text : "\\x" + HexFormat.of().formatHex(key), PAYLOAD_BYTES);
    }

    static String value(Field field, Json written, Object value) {
        if (value == null || field.hidden) {
            return value == null ? null : MASK;
        }
        String text = switch (field.type) {
            case "timestamp" -> instant((Long) value);
            case "date" -> instant((Long) value).split("T")[0];
            case "time" -> instant((Long) value).split("[TZ]")[1];
            case "bytes", "double" -> written.text;
            case "decimal" -> ((BigDecimal) value).toPlainString();
            default -> value instanceof List ? masked(field, written) : value.toString();
        };
        return cut(text, VALUE_BYTES);
    }

    static String instant(long micros) {
        return Instant.EPOCH.plus(micros, ChronoUnit.MICROS).toString();
    }
}
