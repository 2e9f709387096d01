import java.sql.*;

/** Uses the console on the driver's defaults, which turn to binary results after five runs. */
public class Console {
    public static void main(String[] arguments) throws SQLException {
        var env = System.getenv();
        String url = "jdbc:postgresql://%s:%s/%s"
                .formatted(env.get("PGHOST"), env.get("PGPORT"), env.get("PGDATABASE"));
        try (Connection console =
                DriverManager.getConnection(url, env.get("PGUSER"), env.get("PGPASSWORD"))) {
            console.createStatement().execute("SET default_pool_size = 7");
            PreparedStatement databases = console.prepareStatement("SHOW DATABASES");
            PreparedStatement stats = console.prepareStatement("SHOW STATS");
            for (int run = 0; run < 8; run++) {
                ResultSet database = databases.executeQuery();
                ResultSet counters = stats.executeQuery();
                database.next();
                counters.next();
                System.out.println(database.getString("name") + " " + database.getInt("pool_size")
                        + " " + counters.getBigDecimal("total_query_count"));
            }
        }
    }
}
