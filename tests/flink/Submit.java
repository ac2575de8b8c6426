import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.table.api.internal.TableEnvironmentInternal;
import org.apache.flink.table.operations.Operation;
import org.apache.flink.table.operations.command.SetOperation;

/**
 * Runs a script on a Flink inside this JVM, statement by statement as the SQL client does, until it is killed.
 *
 * <p>Arguments: the script, and Flink's options as KEY=VALUE, which take the place of the script's.
 */
public final class Submit {
    public static void main(String[] arguments) throws Exception {
        Configuration options = new Configuration();
        for (int index = 1; index < arguments.length; index++) {
            String[] option = arguments[index].split("=", 2);
            options.setString(option[0], option[1]);
        }
        TableEnvironmentInternal flink = (TableEnvironmentInternal) TableEnvironment.create(options);
        String[] parts = Files.readString(Path.of(arguments[0])).split("(?m)^(?=EXECUTE STATEMENT SET)");
        for (String statement : parts[0].strip().split(";")) {
            Operation operation = flink.getParser().parse(statement).get(0);
            if (!(operation instanceof SetOperation set)) {
                flink.executeInternal(operation);
            } else if (!options.containsKey(set.getKey().get())) {
                flink.getConfig().set(set.getKey().get(), set.getValue().get());
            }
        }
        var job = flink.executeSql(parts[1]);
        System.out.println("the job is submitted");
        job.await();
    }
}
