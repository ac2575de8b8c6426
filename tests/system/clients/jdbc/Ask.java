import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.sql.DriverManager;
import java.util.ArrayList;
import java.util.Collection;
import java.util.TreeSet;
import java.util.stream.Collectors;

/** Runs each line of standard input with the parameter 20, and prints its columns and the classes of its values. */
public class Ask {
    public static void main(String[] arguments) throws Exception {
        // From its second run on, a statement is prepared on the server and its results are binary.
        try (var connection = DriverManager.getConnection(arguments[0] + "&prepareThreshold=1")) {
            connection.setAutoCommit(false);
            connection.setReadOnly(true);
            if (!connection.isValid(60) || !connection.getSchema().equals("public")) {
                throw new IllegalStateException("the connection is not as expected");
            }
            for (var query : new BufferedReader(new InputStreamReader(System.in)).lines().toList()) {
                var columns = new ArrayList<String>();
                var classes = new TreeSet<String>();
                try (var statement = connection.prepareStatement(query)) {
                    statement.setInt(1, 20);
                    statement.setFetchSize(7);
                    for (int run = 0; run < 2; run++) {
                        var rows = statement.executeQuery();
                        var described = rows.getMetaData();
                        columns.clear();
                        for (int at = 1; at <= described.getColumnCount(); at++) {
                            columns.add(described.getColumnName(at) + " " + described.getColumnTypeName(at));
                        }
                        while (rows.next()) {
                            for (int at = 1; at <= described.getColumnCount(); at++) {
                                var value = rows.getObject(at);
                                if (value != null) {
                                    classes.add(described.getColumnName(at) + " " + value.getClass().getSimpleName());
                                }
                            }
                        }
                    }
                }
                System.out.println("{\"columns\": " + json(columns) + ", \"classes\": " + json(classes) + "}");
            }
            connection.commit();
        }
    }

    private static String json(Collection<String> names) {
        return names.stream().map(name -> '"' + name + '"').collect(Collectors.joining(", ", "[", "]"));
    }
}
