package stipule.flink;

import java.math.BigDecimal;
import java.math.RoundingMode;
import java.time.DateTimeException;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.time.ZoneOffset;
import java.util.List;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import stipule.flink.Json.Kind;

/** Which values are timestamps, dates and times of day. Each is read as microseconds. */
final class Times {
    static final long SECOND = 1_000_000;
    static final long DAY = 86_400 * SECOND;
    /** The years 0 to 9999. */
    private static final BigDecimal FIRST = BigDecimal.valueOf(-719_528 * DAY);
    private static final BigDecimal END = BigDecimal.valueOf(2_932_897 * DAY);

    private static final Pattern DATE = Pattern.compile("(\\d{4})-(\\d\\d)-(\\d\\d)");
    private static final Pattern TIME =
            Pattern.compile("(\\d\\d):(\\d\\d)(?::(\\d\\d)(?:[.,](\\d++))?)?(?:([Zz])|([+-])(\\d\\d)(?::?(\\d\\d))?)?");
    private static final Pattern BASIC = Pattern.compile("^(\\d{4})(\\d\\d)(\\d\\dT\\d\\d)(\\d\\d)(?=\\d\\d)");

    /** A time as it was written. Its offset may be null. */
    private record Written(long local, Long offset) {}

    private Times() {}

    static long read(Field field, Json given) {
        boolean isCounted = field.encoding != null && field.encoding.startsWith("epoch_");
        if (!isCounted && given.kind == Kind.NUMBER) {
            throw new Fault("a number; it may fit with an `encoding` such as epoch_millis");
        }
        Long micros = isCounted ? counted(field, Scalars.text(given, Kind.NUMBER)) : switch (field.type) {
            case "date" -> date(Scalars.text(given, Kind.STRING));
            case "time" -> timeOfDay(Scalars.text(given, Kind.STRING));
            default -> timestamp(Scalars.text(given, Kind.STRING), field);
        };
        if (micros == null && "date_or_timestamp".equals(field.encoding)) {
            micros = date(Scalars.text(given, Kind.STRING));
        }
        if (micros == null) {
            throw new Fault((isCounted ? "a number that is no " : "a string that is no ISO 8601 ") + field.type);
        }
        return micros;
    }

    private static Long counted(Field field, String digits) {
        BigDecimal count = Scalars.exact(digits);
        BigDecimal exact = switch (field.encoding) {
            case "epoch_days" -> count.stripTrailingZeros().scale() > 0 ? END : count.multiply(BigDecimal.valueOf(DAY));
            case "epoch_seconds" -> count.movePointRight(6);
            case "epoch_millis" -> count.movePointRight(3);
            case "epoch_nanos" -> count.movePointLeft(3);
            default -> count;
        };
        if (exact.compareTo(FIRST) < 0 || exact.compareTo(END) >= 0) {
            return null;
        }
        long micros = exact.setScale(0, RoundingMode.FLOOR).longValue();
        boolean fits = switch (field.type) {
            case "date" -> micros % DAY == 0;
            case "time" -> micros >= 0 && micros < DAY;
            default -> true;
        };
        return fits ? micros : null;
    }

    private static int number(Matcher parts, int group) {
        return parts.start(group) < 0 ? 0 : Integer.parseInt(parts.group(group));
    }

    static Long date(String text) {
        Matcher parts = DATE.matcher(text);
        try {
            return parts.matches()
                    ? LocalDate.of(number(parts, 1), number(parts, 2), number(parts, 3)).toEpochDay() * DAY
                    : null;
        } catch (DateTimeException noSuchDay) {
            return null;
        }
    }

    private static Written time(String text) {
        Matcher parts = TIME.matcher(text);
        if (!parts.matches() || number(parts, 1) > 23 || number(parts, 2) > 59 || number(parts, 7) > 23
                || number(parts, 8) > 59) {
            return null;
        }
        long minutes = (number(parts, 1) * 60L + number(parts, 2)) * 60 * SECOND;
        long offset = (number(parts, 7) * 60L + number(parts, 8)) * 60 * SECOND;
        offset *= "-".equals(parts.group(6)) ? -1 : 1;
        long seconds = number(parts, 3) * SECOND;
        if (seconds < 60 * SECOND) {
            seconds += parts.start(4) < 0 ? 0 : Long.parseLong((parts.group(4) + "00000").substring(0, 6));
        } else if (seconds == 60 * SECOND && (minutes - offset + seconds) % DAY == 0) {
            // A leap second ends a day in UTC, and is held at the last instant before it.
            seconds--;
        } else {
            return null;
        }
        return new Written(minutes + seconds, parts.start(5) < 0 && parts.start(6) < 0 ? null : offset);
    }

    /** One with an offset is moved to UTC. */
    static Long timeOfDay(String text) {
        Written time = time(text);
        return time == null ? null : Math.floorMod(time.local - (time.offset == null ? 0 : time.offset), DAY);
    }

    /** Of a time that the zone's clocks show twice, the earlier counts. */
    private static Long timestamp(String written, Field field) {
        String text = written.startsWith("T", 8) ? BASIC.matcher(written).replaceFirst("$1-$2-$3:$4:") : written;
        Long day = text.length() > 10 && "Tt ".indexOf(text.charAt(10)) >= 0 ? date(text.substring(0, 10)) : null;
        Written time = day == null ? null : time(text.substring(11));
        if (time == null) {
            return null;
        }
        long local = day + time.local;
        if (time.offset != null || field.zone == null) {
            return local - (time.offset == null ? 0 : time.offset);
        }
        LocalDateTime shown = LocalDateTime.ofEpochSecond(Math.floorDiv(local, SECOND), 0, ZoneOffset.UTC);
        List<ZoneOffset> offsets = field.zone.getRules().getValidOffsets(shown);
        if (offsets.isEmpty()) {
            throw new Fault("a time that the clocks of its `timezone` skip");
        }
        return local - offsets.get(0).getTotalSeconds() * SECOND;
    }
}
