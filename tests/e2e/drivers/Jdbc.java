// Uses pgjdbc on its default settings, from more threads than there are servers.
// Prints a line for each check that passed.

import java.io.StringReader;
import java.io.StringWriter;
import java.sql.*;
import java.util.*;
import java.util.concurrent.*;
import org.postgresql.PGConnection;
import org.postgresql.largeobject.LargeObject;
import org.postgresql.largeobject.LargeObjectManager;

public class Jdbc {
    // The driver prepares a statement on the server from its fifth use.
    static final int REPEATS = 12;
    static final int CLIENTS = 6;

    interface Check {
        void run(Connection connection) throws Exception;
    }

    static Connection connect(String options) throws SQLException {
        Map<String, String> env = System.getenv();
        String url = "jdbc:postgresql://" + env.get("PGHOST") + ":" + env.get("PGPORT") + "/"
                + env.get("PGDATABASE") + options;
        return DriverManager.getConnection(url, env.get("PGUSER"), env.get("PGPASSWORD"));
    }

    static void expect(Object want, Object got) {
        if (!want.equals(got))
            throw new AssertionError("want " + want + ", got " + got);
    }

    static String value(Connection connection, String sql, int... arguments) throws SQLException {
        try (PreparedStatement statement = connection.prepareStatement(sql)) {
            for (int i = 0; i < arguments.length; i++)
                statement.setInt(i + 1, arguments[i]);
            ResultSet rows = statement.executeQuery();
            rows.next();
            return rows.getString(rows.getMetaData().getColumnCount());
        }
    }

    static void work(Connection connection, int client) throws SQLException {
        for (int i = 0; i < REPEATS; i++) {
            connection.setAutoCommit(true);
            expect("" + (client + i), value(connection, "SELECT " + client + " + ?", i));
            connection.setAutoCommit(false);
            try (PreparedStatement insert = connection.prepareStatement("INSERT INTO t VALUES (?)")) {
                for (int row = 0; row < 10; row++) {
                    insert.setInt(1, client);
                    insert.addBatch();
                }
                insert.executeBatch();
            }
            if (i % 2 == 0)
                connection.commit();
            else
                connection.rollback();
        }
        expect("" + REPEATS * 5, value(connection, "SELECT count(*) FROM t WHERE k = ?", client));
    }

    static void batches(Connection connection) throws Exception {
        connection.createStatement().execute("CREATE TABLE t (k int)");
        List<Callable<Void>> clients = new ArrayList<>();
        for (int i = 0; i < CLIENTS; i++) {
            int client = i;
            clients.add(() -> {
                try (Connection own = connect("")) {
                    work(own, client);
                }
                return null;
            });
        }
        ExecutorService threads = Executors.newFixedThreadPool(CLIENTS);
        try {
            for (Future<Void> result : threads.invokeAll(clients))
                result.get();
        } finally {
            threads.shutdown();
        }
    }

    static void cursor(Connection connection) throws SQLException {
        connection.setAutoCommit(false);
        Statement statement = connection.createStatement();
        statement.setFetchSize(7);
        int sum = 0;
        for (ResultSet rows = statement.executeQuery("SELECT generate_series(1, 100)"); rows.next();)
            sum += rows.getInt(1);
        expect(5050, sum);
    }

    static void copy(Connection connection) throws Exception {
        connection.createStatement().execute("CREATE TABLE copied (k int)");
        var api = connection.unwrap(PGConnection.class).getCopyAPI();
        expect(2L, api.copyIn("COPY copied FROM STDIN", new StringReader("1\n2\n")));
        StringWriter out = new StringWriter();
        api.copyOut("COPY copied TO STDOUT", out);
        expect("1\n2\n", out.toString());
    }

    static void largeObject(Connection connection) throws SQLException {
        connection.setAutoCommit(false);
        LargeObjectManager api = connection.unwrap(PGConnection.class).getLargeObjectAPI();
        try (LargeObject object = api.open(api.createLO())) {
            object.write("large".getBytes());
            object.seek(0);
            expect("large", new String(object.read(5)));
        }
    }

    static void schemaChange(Connection connection) throws SQLException {
        connection.createStatement().execute("CREATE TABLE shape AS SELECT 1 AS a");
        for (int i = 0; i < REPEATS; i++)
            expect("1", value(connection, "SELECT * FROM shape"));
        try (Connection other = connect("")) {
            other.createStatement().execute("ALTER TABLE shape ADD b int DEFAULT 2");
        }
        expect("2", value(connection, "SELECT * FROM shape"));
    }

    static void mostParameters(Connection connection) throws SQLException {
        int[] arguments = new int[65535];
        String sql = "SELECT cardinality(ARRAY[?" + ",?".repeat(arguments.length - 1) + "])";
        for (int i = 0; i < 6; i++)
            expect("65535", value(connection, sql, arguments));
    }

    static void currentSchema(Connection connection) throws SQLException {
        try (Connection other = connect("?currentSchema=pg_catalog")) {
            for (int i = 0; i < REPEATS; i++) {
                expect("pg_catalog", value(other, "SELECT current_schema"));
                expect("public", value(connection, "SELECT current_schema"));
            }
        }
    }

    static void check(String name, Check check) {
        try (Connection connection = connect("")) {
            check.run(connection);
            System.out.println(name);
        } catch (Exception | AssertionError failure) {
            failure.printStackTrace();
        }
    }

    public static void main(String[] arguments) {
        check("batches", Jdbc::batches);
        check("cursor", Jdbc::cursor);
        check("copy", Jdbc::copy);
        check("large-object", Jdbc::largeObject);
        check("schema-change", Jdbc::schemaChange);
        check("most-parameters", Jdbc::mostParameters);
        check("current-schema", Jdbc::currentSchema);
    }
}
