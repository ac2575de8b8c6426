package stipule.flink;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static java.nio.charset.StandardCharsets.UTF_8;

import java.nio.ByteBuffer;
import java.nio.charset.CharacterCodingException;
import stipule.flink.Json.Kind;

/** Reads RFC 8259 strictly: text that is not UTF-8 and half a surrogate pair are damage, as they are to stipule. */
final class JsonReader {
    private final byte[] bytes;
    private final int first;
    private final int levels;
    private int at;

    private JsonReader(byte[] bytes, int first, int levels) {
        this.bytes = bytes;
        this.first = first;
        this.levels = levels;
        at = start(bytes, first);
    }

    /** The one value of the bytes from {@code first} on. No fault quotes them. */
    static Json read(byte[] bytes, int first, int levels) {
        JsonReader reader = new JsonReader(bytes, first, levels);
        if (reader.at == bytes.length) {
            throw new Fault("the message is empty");
        }
        Json value = reader.value(0);
        if (reader.next() != -1) {
            throw reader.found("more text after the value");
        }
        return value;
    }

    /** Where a value starts: after a byte order mark and space. */
    static int start(byte[] bytes, int first) {
        boolean marked = bytes.length - first >= 3 && bytes[first] == (byte) 0xef && bytes[first + 1] == (byte) 0xbb
                && bytes[first + 2] == (byte) 0xbf;
        return space(bytes, marked ? first + 3 : first);
    }

    private static int space(byte[] bytes, int at) {
        while (at < bytes.length && (bytes[at] == ' ' || bytes[at] == '\n' || bytes[at] == '\r' || bytes[at] == '\t')) {
            at++;
        }
        return at;
    }

    private int peek() {
        return at < bytes.length ? bytes[at] & 0xff : -1;
    }

    private int next() {
        at = space(bytes, at);
        return peek();
    }

    private boolean eat(char letter) {
        boolean there = peek() == letter;
        at += there ? 1 : 0;
        return there;
    }

    private Fault found(String what) {
        return new Fault("the message is not JSON: it has " + what + " at byte " + (at - first + 1));
    }

    private Fault expected(String what) {
        return new Fault("the message is not JSON: " + (at < bytes.length
                ? "expected " + what + " at byte " + (at - first + 1)
                : "it ends after byte " + (at - first) + ", before " + what));
    }

    private Json value(int depth) {
        int letter = next();
        int start = at;
        Json value = switch (letter) {
            case '{', '[' -> parts(letter == '{', depth);
            case '"' -> new Json(Kind.STRING, string());
            case 't' -> word(Kind.BOOLEAN, "true");
            case 'f' -> word(Kind.BOOLEAN, "false");
            case 'n' -> word(Kind.NULL, "null");
            case '-', '0', '1', '2', '3', '4', '5', '6', '7', '8', '9' -> number();
            default -> throw expected("a value");
        };
        value.source = bytes;
        value.start = start;
        value.end = at;
        return value;
    }

    private Json word(Kind kind, String word) {
        if (!new String(bytes, at, Math.min(word.length(), bytes.length - at), ISO_8859_1).equals(word)) {
            throw expected("a value");
        }
        at += word.length();
        return new Json(kind, word);
    }

    private Json parts(boolean isObject, int depth) {
        if (depth >= levels) {
            throw new Fault("the message nests deeper than the limit of " + levels + " at byte " + (at - first + 1));
        }
        Json whole = new Json(isObject ? Kind.OBJECT : Kind.ARRAY, null);
        char closer = isObject ? '}' : ']';
        at++;
        if (next() != closer) {
            do {
                whole.parts.add(isObject ? member(depth + 1) : value(depth + 1));
                next();
            } while (eat(','));
        }
        if (!eat(closer)) {
            throw expected("`,` or `" + closer + "`");
        }
        return whole;
    }

    private Json member(int depth) {
        if (next() != '"') {
            throw expected("a key in double quotes");
        }
        int keyStart = at;
        String key = string();
        next();
        if (!eat(':')) {
            throw expected("`:`");
        }
        Json member = value(depth);
        member.key = key;
        member.keyStart = keyStart;
        return member;
    }

    private Json number() {
        int start = at;
        eat('-');
        if (!eat('0')) {
            digits();
        }
        if (eat('.')) {
            digits();
        }
        if (eat('e') || eat('E')) {
            if (!eat('+')) {
                eat('-');
            }
            digits();
        }
        return new Json(Kind.NUMBER, new String(bytes, start, at - start, ISO_8859_1));
    }

    private void digits() {
        int start = at;
        while (peek() >= '0' && peek() <= '9') {
            at++;
        }
        if (at == start) {
            throw expected("a digit");
        }
    }

    private String string() {
        at++;
        String plain = unescaped();
        if (eat('"')) {
            return plain;
        }
        StringBuilder text = new StringBuilder(plain);
        while (!eat('"')) {
            if (peek() != '\\') {
                throw peek() < 0 ? expected("the end of the string") : found("a control character in a string");
            }
            escape(text);
            text.append(unescaped());
        }
        return text.toString();
    }

    private String unescaped() {
        int start = at;
        int end = start;
        int bits = 0;
        while (end < bytes.length && bytes[end] != '"' && bytes[end] != '\\' && (bytes[end] & 0xff) >= ' ') {
            bits |= bytes[end++];
        }
        at = end;
        if (bits >= 0) {
            return new String(bytes, start, end - start, ISO_8859_1);
        }
        ByteBuffer text = ByteBuffer.wrap(bytes, start, end - start);
        try {
            return UTF_8.newDecoder().decode(text).toString();
        } catch (CharacterCodingException damage) {
            at = text.position();
            throw found("text that is not UTF-8");
        }
    }

    private void escape(StringBuilder text) {
        int simple = at + 1 < bytes.length ? "\"\\/bfnrt".indexOf(bytes[at + 1]) : -1;
        if (simple >= 0) {
            text.append("\"\\/\b\f\n\r\t".charAt(simple));
            at += 2;
            return;
        }
        int unit = unit(at);
        if (unit < 0) {
            throw found("an escape that is not valid");
        }
        if (Character.isSurrogate((char) unit)) {
            if (!Character.isSurrogatePair((char) unit, (char) unit(at + 6))) {
                throw found("half of a surrogate pair");
            }
            text.append((char) unit);
            at += 6;
        }
        text.append((char) unit(at));
        at += 6;
    }

    /** The code of the escape of four digits at a place, or -1. */
    private int unit(int from) {
        if (from + 6 > bytes.length || bytes[from] != '\\' || bytes[from + 1] != 'u') {
            return -1;
        }
        int unit = 0;
        for (int place = from + 2; place < from + 6; place++) {
            int digit = bytes[place] < 0 ? -1 : Character.digit(bytes[place], 16);
            if (digit < 0) {
                return -1;
            }
            unit = unit * 16 + digit;
        }
        return unit;
    }
}
