import com.sun.management.OperatingSystemMXBean;
import java.lang.management.ManagementFactory;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.StringJoiner;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.table.functions.ScalarFunction;
import org.apache.flink.types.Row;
import org.apache.flink.util.CloseableIterator;

/**
 * Runs a query of one row twice in one JVM, and prints the second run's row and cost as JSON.
 *
 * <p>Arguments: the statement that makes the table, the query, and Flink's options as KEY=VALUE.
 */
public final class FlinkPeer {
    private static long firstCpuNanos;
    private static long firstWallNanos;

    /** Notes when the first message passes, so that planning and starting the job are not counted. */
    public static final class Started extends ScalarFunction {
        public boolean eval() {
            if (firstWallNanos == 0) {
                firstWallNanos = System.nanoTime();
                firstCpuNanos = cpuNanos();
            }
            return true;
        }

        @Override
        public boolean isDeterministic() {
            return false;
        }
    }

    private static long cpuNanos() {
        return ManagementFactory.getPlatformMXBean(OperatingSystemMXBean.class).getProcessCpuTime();
    }

    private static long peakBytes() throws Exception {
        String line = Files.readString(Path.of("/proc/self/status")).split("VmHWM:")[1];
        return Long.parseLong(line.split("kB")[0].strip()) * 1024;
    }

    private static String run(TableEnvironment flink, String query) throws Exception {
        firstWallNanos = 0;
        Row last = null;
        long cpu = 0;
        long wall = 0;
        try (CloseableIterator<Row> rows = flink.executeSql(query).collect()) {
            while (rows.hasNext()) {
                last = rows.next();
                cpu = cpuNanos() - firstCpuNanos;
                wall = System.nanoTime() - firstWallNanos;
            }
        }
        StringJoiner counts = new StringJoiner(", ", "{", "}");
        for (String name : last.getFieldNames(true)) {
            counts.add("\"" + name + "\": " + last.getField(name));
        }
        return "{\"cpu_seconds\": " + cpu / 1e9 + ", \"wall_seconds\": " + wall / 1e9
                + ", \"peak_bytes\": " + peakBytes() + ", \"counts\": " + counts + "}";
    }

    public static void main(String[] arguments) throws Exception {
        Configuration options = new Configuration();
        for (int index = 2; index < arguments.length; index++) {
            String[] option = arguments[index].split("=", 2);
            options.setString(option[0], option[1]);
        }
        TableEnvironment flink = TableEnvironment.create(options);
        flink.createTemporarySystemFunction("started", Started.class);
        flink.executeSql(arguments[0]);
        run(flink, arguments[1]);
        System.gc();
        System.out.println(run(flink, arguments[1]));
        System.exit(0);
    }
}
