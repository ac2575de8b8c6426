import java.sql.DriverManager;
import java.sql.ResultSet;
import java.sql.SQLException;

/** Prints what DatabaseMetaData tells, a row on each line after the name of its call. */
public class Browse {
    public static void main(String[] arguments) throws Exception {
        try (var connection = DriverManager.getConnection(arguments[0])) {
            var database = connection.getMetaData();
            print("catalog", database.getCatalogs(), "TABLE_CAT");
            print("schema", database.getSchemas(), "TABLE_SCHEM");
            var kinds = new String[] {"TABLE", "VIEW"};
            print("table", database.getTables(null, null, "%", kinds), "TABLE_SCHEM", "TABLE_NAME", "TABLE_TYPE");
            print("column", database.getColumns(null, "monitor", "%", "%"), "TABLE_NAME", "COLUMN_NAME", "TYPE_NAME");
            print("price", database.getColumns(null, "public", "orders", "price"), "COLUMN_SIZE", "DECIMAL_DIGITS");
            print("type", database.getTypeInfo(), "TYPE_NAME", "DATA_TYPE");
            print("none", database.getPrimaryKeys(null, "public", "orders"), "COLUMN_NAME");
            print("none", database.getImportedKeys(null, "public", "orders"), "FK_NAME");
            print("none", database.getIndexInfo(null, "public", "orders", false, true), "INDEX_NAME");
            print("none", database.getBestRowIdentifier(null, "public", "orders", 0, true), "COLUMN_NAME");
            print("none", database.getFunctions(null, "public", "%"), "FUNCTION_NAME");
            print("none", database.getProcedures(null, "public", "%"), "PROCEDURE_NAME");
            print("none", database.getUDTs(null, "public", "%", null), "TYPE_NAME");
            System.out.println("name_length " + database.getMaxTableNameLength());
            System.out.println("keywords " + database.getSQLKeywords().contains("ilike"));
        }
    }

    private static void print(String call, ResultSet rows, String... columns) throws SQLException {
        while (rows.next()) {
            var line = new StringBuilder(call);
            for (var column : columns) {
                line.append(' ').append(rows.getString(column));
            }
            System.out.println(line);
        }
    }
}
