// Uses two HikariCP pools whose connections differ in what pgjdbc sets with SET.
// Prints, for each, every state that its connections were seen in.

import com.zaxxer.hikari.HikariDataSource;
import java.sql.*;
import java.util.*;
import java.util.stream.*;

public class Hikari {
    static HikariDataSource pool(String schema, String isolation, boolean isReadOnly) {
        Map<String, String> env = System.getenv();
        HikariDataSource pool = new HikariDataSource();
        pool.setJdbcUrl(String.format("jdbc:postgresql://%s:%s/%s?readOnlyMode=always",
                env.get("PGHOST"), env.get("PGPORT"), env.get("PGDATABASE")));
        pool.setUsername(env.get("PGUSER"));
        pool.setPassword(env.get("PGPASSWORD"));
        pool.setMinimumIdle(4);
        pool.setSchema(schema);
        pool.setTransactionIsolation("TRANSACTION_" + isolation);
        pool.setReadOnly(isReadOnly);
        return pool;
    }

    static String state(HikariDataSource pool) {
        String sql = "SELECT concat_ws(',', current_schema, current_setting('transaction_read_only'),"
                + " current_setting('transaction_isolation'))";
        try (Connection connection = pool.getConnection();
                PreparedStatement statement = connection.prepareStatement(sql)) {
            ResultSet rows = statement.executeQuery();
            rows.next();
            // The pool undoes this when the connection returns.
            connection.setTransactionIsolation(Connection.TRANSACTION_READ_UNCOMMITTED);
            return rows.getString(1);
        } catch (SQLException failure) {
            throw new IllegalStateException(failure);
        }
    }

    public static void main(String[] arguments) {
        try (HikariDataSource reader = pool("tool", "SERIALIZABLE", true);
                HikariDataSource writer = pool("public", "REPEATABLE_READ", false)) {
            IntStream.range(0, 200).parallel().mapToObj(i -> i % 2 + ":" + state(i % 2 == 0 ? reader : writer))
                    .distinct().sorted().forEachOrdered(System.out::println);
        }
    }
}
