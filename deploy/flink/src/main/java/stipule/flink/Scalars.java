package stipule.flink;

import java.math.BigDecimal;
import java.math.BigInteger;
import java.math.RoundingMode;
import java.util.Base64;
import java.util.HexFormat;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import stipule.flink.Json.Kind;

/**
 * Which single values are of which type. Nothing is coerced or rounded. Whole numbers are Long, as are times, in
 * microseconds; bytes are hexadecimal text.
 */
final class Scalars {
    /** More than JSON allows, for a number inside a string: `+1`, `007` and `.5`. */
    private static final Pattern NUMBER =
            Pattern.compile("([+-]?)(?=\\.?\\d)(\\d*+)(?:\\.(\\d*+))?(?:[eE]([+-]?)(\\d++))?");
    /** No type holds this many digits on either side of the point, so more need not be computed with. */
    private static final int DIGITS = 100;

    private Scalars() {}

    /** Fails with what the value is, in words that follow "is". */
    static Object read(Field field, Json given) {
        return switch (field.type) {
            case "json" -> given.kind == Kind.STRING ? Shown.quoted(given.text) : given.compact();
            case "string" -> text(given, Kind.STRING);
            case "boolean" -> text(given, Kind.BOOLEAN).equals("true");
            case "bytes" -> fromBase64(text(given, Kind.STRING));
            case "int" -> whole(field, given, Integer.SIZE);
            case "bigint" -> whole(field, given, Long.SIZE);
            case "decimal" -> scaled(exact(digits(field, given)), field.precision, field.scale);
            case "double" -> finite(digits(field, given));
            case "timestamp", "date", "time" -> Times.read(field, given);
            default -> throw otherKind(given);
        };
    }

    private static Fault otherKind(Json given) {
        String name = given.typeName();
        return new Fault(("aeiou".indexOf(name.charAt(0)) < 0 ? "a " : "an ") + name);
    }

    static String text(Json given, Kind kind) {
        if (given.kind != kind) {
            throw otherKind(given);
        }
        return given.text;
    }

    private static String digits(Field field, Json given) {
        boolean isQuoted = given.kind == Kind.STRING;
        boolean isNumber = given.kind == Kind.NUMBER || isQuoted && NUMBER.matcher(given.text).matches();
        if (!isNumber) {
            throw otherKind(given);
        }
        if (isQuoted != "string".equals(field.encoding)) {
            throw new Fault(otherKind(given).getMessage() + "; it would fit with "
                    + (isQuoted ? "`encoding: string`" : "no `encoding`"));
        }
        return given.text;
    }

    /** The number; or, if it has very many digits, one with fewer that fits the same types and rounds down alike. */
    static BigDecimal exact(String text) {
        if (text.length() < DIGITS && text.indexOf('e') < 0 && text.indexOf('E') < 0) {
            return new BigDecimal(text);
        }
        Matcher parts = NUMBER.matcher(text);
        parts.matches();
        String all = parts.group(2) + (parts.group(3) == null ? "" : parts.group(3));
        int first = 0;
        int end = all.length();
        while (first < end && all.charAt(first) == '0') {
            first++;
        }
        while (first < end && all.charAt(end - 1) == '0') {
            end--;
        }
        if (first == end) {
            return BigDecimal.ZERO;
        }
        long exponent = 0;
        for (char digit : (parts.group(5) == null ? "" : parts.group(5)).toCharArray()) {
            exponent = Math.min(exponent * 10 + digit - '0', Integer.MAX_VALUE);
        }
        long point = parts.group(2).length() - first + ("-".equals(parts.group(4)) ? -exponent : exponent);
        String kept = all.substring(first, Math.min(end, first + 2 * DIGITS)) + (end - first > 2 * DIGITS ? "1" : "");
        int scale = kept.length() - (int) Math.max(-DIGITS, Math.min(point, DIGITS));
        return new BigDecimal(new BigInteger(parts.group(1) + kept), scale);
    }

    private static BigDecimal scaled(BigDecimal number, int precision, int scale) {
        BigDecimal scaled = number.setScale(scale, RoundingMode.DOWN);
        if (scaled.compareTo(number) != 0) {
            throw new Fault(scale == 0 ? "a number with a fraction" : "a number with too many decimal places");
        }
        if (scaled.precision() > precision) {
            throw new Fault("a number that is too large");
        }
        return scaled;
    }

    private static long whole(Field field, Json given, int bits) {
        BigInteger whole = scaled(exact(digits(field, given)), DIGITS, 0).toBigInteger();
        if (whole.bitLength() >= bits) {
            throw new Fault("a number that is too large");
        }
        return whole.longValue();
    }

    /** Adding zero turns -0.0 into 0.0. */
    private static double finite(String text) {
        double number = Double.parseDouble(text);
        if (Double.isInfinite(number)) {
            throw new Fault("too large for one");
        }
        return number + 0.0;
    }

    /** In either alphabet, with or without padding, and with no stray bits at the end. */
    private static String fromBase64(String text) {
        int padding = text.endsWith("==") ? 2 : text.endsWith("=") ? 1 : 0;
        String bare = text.substring(0, text.length() - padding);
        boolean isUrlSafe = bare.indexOf('-') >= 0 || bare.indexOf('_') >= 0;
        try {
            byte[] bytes = (isUrlSafe ? Base64.getUrlDecoder() : Base64.getDecoder()).decode(bare);
            String again = (isUrlSafe ? Base64.getUrlEncoder() : Base64.getEncoder()).encodeToString(bytes);
            if (again.startsWith(text) && again.replace("=", "").equals(bare)) {
                return HexFormat.of().formatHex(bytes);
            }
        } catch (IllegalArgumentException damage) {
            // It is told below.
        }
        throw new Fault("a string that is not base64");
    }
}
