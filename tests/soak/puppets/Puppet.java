// The puppet of pgjdbc. __init__.py describes the requests.

import java.io.*;
import java.sql.*;
import java.util.*;
import java.util.concurrent.*;
import org.postgresql.PGConnection;
import org.postgresql.PGNotification;
import org.postgresql.PGStatement;

public class Puppet {
    static Connection connection;
    static PGConnection extras;

    static void connect(String name, String sslmode) throws SQLException {
        if (connection != null)
            connection.close();
        Map<String, String> env = System.getenv();
        String url = "jdbc:postgresql://" + env.get("PGHOST") + ":" + env.get("PGPORT") + "/"
                + env.get("PGDATABASE") + "?preferQueryMode=extendedForPrepared&ApplicationName="
                + name + "&sslmode=" + sslmode;
        connection = DriverManager.getConnection(url, env.get("PGUSER"), env.get("PGPASSWORD"));
        extras = connection.unwrap(PGConnection.class);
    }

    static List<String> flat(ResultSet rows) throws SQLException {
        List<String> values = new ArrayList<>();
        while (rows != null && rows.next())
            for (int i = 1; i <= rows.getMetaData().getColumnCount(); i++)
                values.add(rows.getString(i));
        return values;
    }

    // From the use that is the threshold, the driver names the statement. 0 is never.
    static List<String> run(List<String> fields, int threshold) throws SQLException {
        try (PreparedStatement statement = connection.prepareStatement(fields.get(0))) {
            statement.unwrap(PGStatement.class).setPrepareThreshold(threshold);
            for (int i = 1; i < fields.size(); i++)
                statement.setString(i, fields.get(i));
            statement.execute();
            return flat(statement.getResultSet());
        }
    }

    static List<String> cancel(int ms, List<String> fields) throws Exception {
        FutureTask<Void> sending = new FutureTask<>(() -> {
            Thread.sleep(ms);
            extras.cancelQuery();
            return null;
        });
        Thread thread = new Thread(sending);
        thread.start();
        try {
            return run(fields, 0);
        } finally {
            thread.join();
        }
    }

    static List<String> serve(String request, List<String> fields) throws Exception {
        List<String> rest = fields.stream().skip(1).toList();
        switch (request) {
        case "connect":
            connect(fields.get(0), fields.get(1));
            return List.of();
        case "simple":
            try (Statement statement = connection.createStatement()) {
                statement.execute(fields.get(0));
                return flat(statement.getResultSet());
            }
        case "extended":
            return run(fields, 0);
        case "prepared":
            return run(fields, 1);
        case "cancel":
            return cancel(Integer.parseInt(fields.get(0)), rest);
        case "copy_in":
            Reader rows = new StringReader(String.join("\n", rest) + "\n");
            extras.getCopyAPI().copyIn("COPY " + fields.get(0) + " FROM STDIN", rows);
            return List.of();
        case "copy_out":
            Writer output = new StringWriter();
            extras.getCopyAPI().copyOut("COPY (" + fields.get(0) + ") TO STDOUT", output);
            return output.toString().lines().toList();
        case "heard":
            return Arrays.stream(extras.getNotifications()).map(PGNotification::getParameter).toList();
        default:
            throw new Error("unknown request " + request);
        }
    }

    public static void main(String[] arguments) throws Exception {
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null;) {
            List<String> fields = List.of(line.split("\t", -1));
            List<String> answer = new ArrayList<>(List.of("ok"));
            try {
                answer.addAll(serve(fields.get(0), fields.subList(1, fields.size())));
            } catch (SQLException | IOException error) {
                String state = error instanceof SQLException sql ? sql.getSQLState() : null;
                answer = List.of("error", state == null ? "" : state, error.toString().replaceAll("\\s", " "));
            }
            System.out.println(String.join("\t", answer));
        }
    }
}
