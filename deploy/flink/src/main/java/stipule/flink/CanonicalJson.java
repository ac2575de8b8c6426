package stipule.flink;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.math.BigInteger;
import java.util.Arrays;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.StringJoiner;
import java.util.TreeMap;

/** One spelling for all JSON texts of the same value: that of stipule's own {@code canonical_json()}. */
final class CanonicalJson {
    private static final int LEVELS = 127;
    /** A number that would need more zeros than this is written with an exponent. */
    private static final BigInteger MAX_ZEROS = BigInteger.valueOf(40);
    private static final Comparator<String> BY_CODE_POINTS =
            (a, b) -> Arrays.compareUnsigned(a.getBytes(UTF_8), b.getBytes(UTF_8));

    private CanonicalJson() {}

    /** Of a text, or of each text in an array. Text that is not JSON, or nests 128 levels deep, stays as it is. */
    static Object of(Object value) {
        if (value instanceof List<?> items) {
            return items.stream().map(CanonicalJson::of).toList();
        }
        // The reader would pass over a byte order mark, which only a message may have.
        if (!(value instanceof String text) || text.startsWith("\ufeff")) {
            return value;
        }
        try {
            return spelled(JsonReader.read(text.getBytes(UTF_8), 0, LEVELS));
        } catch (Fault notJson) {
            return text;
        }
    }

    private static String spelled(Json json) {
        return switch (json.kind) {
            case NULL, BOOLEAN -> json.text;
            case STRING -> Shown.quoted(json.text);
            case NUMBER -> number(json.text);
            case ARRAY -> {
                StringJoiner items = new StringJoiner(",", "[", "]");
                json.parts.forEach(item -> items.add(spelled(item)));
                yield items.toString();
            }
            case OBJECT -> {
                Map<String, Json> last = new TreeMap<>(BY_CODE_POINTS);
                json.parts.forEach(member -> last.put(member.key, member));
                StringJoiner members = new StringJoiner(",", "{", "}");
                last.forEach((key, member) -> members.add(Shown.quoted(key) + ":" + spelled(member)));
                yield members.toString();
            }
        };
    }

    /** Works on the digits, so none is lost. */
    private static String number(String text) {
        int mark = Math.max(text.indexOf('e'), text.indexOf('E'));
        String sign = text.startsWith("-") ? "-" : "";
        String mantissa = text.substring(sign.length(), mark < 0 ? text.length() : mark);
        String exponent = mark < 0 ? "0" : text.substring(mark + 1);
        String all = mantissa.replace(".", "");
        int first = 0;
        int end = all.length();
        while (first < end && all.charAt(first) == '0') {
            first++;
        }
        while (first < end && all.charAt(end - 1) == '0') {
            end--;
        }
        if (first == end) {
            return "0";
        }
        int whole = mantissa.contains(".") ? mantissa.indexOf('.') : mantissa.length();
        try {
            BigInteger power = BigInteger.valueOf(Long.parseLong(exponent)).add(BigInteger.valueOf(whole - end));
            return sign + scaled(all.substring(first, end), power);
        } catch (NumberFormatException tooLong) {
            return sign + mantissa + (Character.isDigit(exponent.charAt(0)) ? "e+" : "e") + exponent;
        }
    }

    /** The digits times ten to a power. */
    private static String scaled(String digits, BigInteger power) {
        BigInteger point = power.add(BigInteger.valueOf(digits.length()));
        if (power.compareTo(MAX_ZEROS) > 0 || point.compareTo(MAX_ZEROS.negate()) < 0) {
            return digits + "e" + power;
        }
        if (power.signum() >= 0) {
            return digits + "0".repeat(power.intValue());
        }
        int before = point.intValue();
        return before > 0
                ? digits.substring(0, before) + "." + digits.substring(before)
                : "0." + "0".repeat(-before) + digits;
    }
}
