package stipule.flink;

/** Why a message cannot be decoded, a value is not of its type, or a check cannot be evaluated. It quotes no value. */
final class Fault extends RuntimeException {
    Fault(String why) {
        super(why, null, false, false);
    }
}
