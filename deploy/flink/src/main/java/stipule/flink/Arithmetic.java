package stipule.flink;

import static stipule.flink.Expression.one;
import static stipule.flink.Expression.two;

import java.math.BigDecimal;
import java.math.RoundingMode;
import java.util.List;

/** Arithmetic that fails on overflow and on division by zero, as stipule's does. */
final class Arithmetic {
    private Arithmetic() {}

    /** An operation on decimals has their scale, or its result's, as its last argument. */
    static Expression of(String operation, List<Expression> all) {
        Expression first = all.get(0);
        char sign = operation.charAt(operation.length() - 1);
        return switch (operation.replaceFirst(" [-+*/%]$", "")) {
            case "int" -> two(first, all.get(1), (a, b) -> narrow(whole(sign, (Long) a, (Long) b)));
            case "bigint" -> two(first, all.get(1), (a, b) -> whole(sign, (Long) a, (Long) b));
            case "double" -> two(first, all.get(1), (a, b) -> floating(sign, (Double) a, (Double) b));
            case "decimal" -> {
                int scale = places(all, 2);
                yield two(first, all.get(1), (a, b) -> decimal(sign, (BigDecimal) a, (BigDecimal) b, scale));
            }
            case "to decimal" -> one(first, value -> BigDecimal.valueOf((Long) value));
            case "to double" -> {
                int scale = places(all, 1);
                yield one(first, value -> value instanceof BigDecimal number
                        ? number.movePointRight(scale).doubleValue() / Math.pow(10, scale)
                        : ((Long) value).doubleValue());
            }
            case "int abs" -> one(first, value -> narrow(Math.abs((Long) value)));
            case "abs" -> one(first, Arithmetic::absolute);
            case "round" -> {
                int places = places(all, 1);
                yield one(first, value -> rounded(value, places));
            }
            default -> throw new IllegalArgumentException("this stipule-flink.jar has no operation " + operation);
        };
    }

    private static int places(List<Expression> all, int place) {
        return place < all.size() ? ((Long) all.get(place).evaluate(null)).intValue() : 0;
    }

    private static void refuseZero(char sign, boolean isZero) {
        if (isZero && (sign == '/' || sign == '%')) {
            throw new Fault("division by zero");
        }
    }

    private static long narrow(long value) {
        if (value != (int) value) {
            throw new Fault("overflow");
        }
        return value;
    }

    private static long whole(char sign, long a, long b) {
        refuseZero(sign, b == 0);
        try {
            return switch (sign) {
                case '+' -> Math.addExact(a, b);
                case '-' -> Math.subtractExact(a, b);
                case '*' -> Math.multiplyExact(a, b);
                case '/' -> b == -1 ? Math.negateExact(a) : a / b;
                default -> a % b;
            };
        } catch (ArithmeticException overflow) {
            throw new Fault("overflow");
        }
    }

    private static double floating(char sign, double a, double b) {
        refuseZero(sign, b == 0);
        return switch (sign) {
            case '+' -> a + b;
            case '-' -> a - b;
            case '*' -> a * b;
            case '/' -> a / b;
            default -> a % b;
        };
    }

    /** stipule holds a decimal's digits in 128 bits, also those of a dividend that it has scaled. */
    private static BigDecimal decimal(char sign, BigDecimal a, BigDecimal b, int scale) {
        refuseZero(sign, b.signum() == 0);
        return held(switch (sign) {
            case '+' -> held(a, scale).add(held(b, scale));
            case '-' -> held(a, scale).subtract(held(b, scale));
            case '*' -> a.multiply(b);
            case '/' -> held(a, scale + Math.max(b.scale(), 0)).divide(b, scale, RoundingMode.DOWN);
            default -> held(a, scale).remainder(held(b, scale));
        }, scale);
    }

    private static BigDecimal held(BigDecimal number, int scale) {
        BigDecimal scaled = number.setScale(scale, RoundingMode.DOWN);
        if (scaled.precision() > 38 && scaled.unscaledValue().bitLength() > 127) {
            throw new Fault("overflow");
        }
        return scaled;
    }

    private static Object absolute(Object value) {
        if (value instanceof Long number) {
            return number < 0 ? whole('-', 0, number) : number;
        }
        return value instanceof BigDecimal number ? number.abs() : (Object) Math.abs((Double) value);
    }

    /** A half goes away from zero. */
    private static Object rounded(Object value, int places) {
        if (value instanceof BigDecimal number) {
            return number.setScale(Math.min(places, number.scale()), RoundingMode.HALF_UP);
        }
        double size = Math.abs((Double) value);
        return Math.copySign(Math.floor(size) + (size - Math.floor(size) >= 0.5 ? 1 : 0), (Double) value);
    }
}
