package stipule.flink;

import java.util.function.Predicate;
import java.util.regex.Pattern;

/** The named formats of strings, as JSON Schema defines them. No pattern here recurses on a long text. */
final class Formats {
    private static final String HEX = "[0-9a-fA-F]";
    private static final String OCTET = "(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])";
    private static final String IPV4 = OCTET + "(?:\\." + OCTET + "){3}";
    private static final String IPV6 = ipv6();
    private static final String ATOM = "[A-Za-z0-9!#$%&'*+/=?^_`{|}~-]++";
    private static final String LABEL = "[A-Za-z0-9][A-Za-z0-9-]{0,62}+(?<!-)";
    private static final String EMAIL = "(?:" + ATOM + "(?:\\." + ATOM + ")*+|\"(?:[ !#-\\[\\]-~]|\\\\[ -~])*+\")@(?:"
            + LABEL + "(?:\\." + LABEL + ")*+|\\[(?:" + IPV4 + "|(?i:IPv6):" + IPV6 + ")])";
    private static final String FULL_TIME = "\\d\\d:\\d\\d:\\d\\d(?:\\.\\d++)?(?:[Zz]|[+-]\\d\\d:\\d\\d)";
    private static final String DURATION = "P(?:\\d+W|(?=.)(?:\\d+D|\\d+M(?:\\d+D)?|\\d+Y(?:\\d+M(?:\\d+D)?)?)?"
            + "(?:T(?:\\d+S|\\d+M(?:\\d+S)?|\\d+H(?:\\d+M(?:\\d+S)?)?))?)";

    private Formats() {}

    static Predicate<String> named(String name) {
        return switch (name) {
            case "email" -> ((Predicate<String>) text -> text.length() <= 254 && text.lastIndexOf('@') <= 64)
                    .and(whole(EMAIL));
            case "uuid" -> whole(HEX + "{8}(?:-" + HEX + "{4}){3}-" + HEX + "{12}");
            case "ulid" -> whole("(?i)[0-7][0-9a-hjkmnp-tv-z]{25}");
            case "uri" -> uri(false);
            case "uri-reference" -> uri(true);
            case "ipv4" -> whole(IPV4);
            case "ipv6" -> whole(IPV6);
            case "ip" -> whole(IPV4 + "|" + IPV6);
            case "date" -> text -> Times.date(text) != null;
            case "time" -> whole(FULL_TIME).and(text -> Times.timeOfDay(text) != null);
            case "date-time" -> whole("[0-9-]{10}[Tt]" + FULL_TIME)
                    .and(text -> Times.date(text.substring(0, 10)) != null)
                    .and(text -> Times.timeOfDay(text.substring(11)) != null);
            case "duration" -> whole(DURATION);
            default -> throw new IllegalArgumentException("this stipule-flink.jar has no format " + name);
        };
    }

    private static Predicate<String> whole(String pattern) {
        return Pattern.compile(pattern).asMatchPredicate();
    }

    /** RFC 3986: eight groups, of which `::` stands for one or more, and the last two may be an IPv4 address. */
    private static String ipv6() {
        String group = HEX + "{1,4}";
        String lastTwo = "(?:" + group + ":" + group + "|" + IPV4 + ")";
        StringBuilder forms = new StringBuilder("(?:" + group + ":){6}" + lastTwo);
        for (int after = 0; after <= 7; after++) {
            String head = after == 7 ? "" : "(?:(?:" + group + ":){0," + (6 - after) + "}" + group + ")?";
            String tail = after < 2 ? group.repeat(after) : "(?:" + group + ":){" + (after - 2) + "}" + lastTwo;
            forms.append('|').append(head).append("::").append(tail);
        }
        return "(?:" + forms + ")";
    }

    private static Predicate<String> uri(boolean mayBeRelative) {
        String plain = "A-Za-z0-9._~!$&'()*+,;=\\-";
        String letters = plain + "%";
        String host = "(?:\\[(?:" + IPV6 + "|[vV]" + HEX + "++\\.[" + plain + ":]++)]|[" + letters + "]*+)";
        String authority = "//(?:[" + letters + ":]*+@)?" + host + "(?::[0-9]*+)?(?=[/?#]|\\z)";
        String scheme = "[A-Za-z][A-Za-z0-9+.-]*+:";
        String start = mayBeRelative ? "(?:" + scheme + "|(?![^/?#:]*+:))" : scheme;
        String rest = "[" + letters + ":@/?]*+";
        Predicate<String> hasBadEscape = Pattern.compile("%(?!" + HEX + "{2})").asPredicate();
        return whole(start + "(?:" + authority + "|(?!//))" + rest + "(?:#" + rest + ")?").and(hasBadEscape.negate());
    }
}
