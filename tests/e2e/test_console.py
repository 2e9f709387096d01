"""The console's protocol, grammar and access rules."""

import select
import subprocess

import pytest

from support import wire
from support.client import ServerError
from support.pooler import ADMIN
from support.postgres import program
from support.process import wait_until

ADMIN_COMMANDS = [
    "RELOAD",
    "PAUSE",
    "PAUSE app",
    "RESUME",
    "RESUME app",
    "SHUTDOWN",
    "SHUTDOWN WAIT_FOR_CLIENTS",
    "SET default_pool_size = 1",
    "DISABLE app",
    "ENABLE app",
    "RECONNECT",
    "WAIT_CLOSE",
    "KILL app",
    "KILL_CLIENT 1",
    "SUSPEND",
    "SHOW FDS",
]


def open_console(pooler, user=ADMIN, **options):
    return pooler.connect(user, database="pgbouncer", **options)


def refusal(console, command):
    """The message of an ERROR, after which the connection still works."""
    replies = console.ask(wire.query(command))
    assert wire.outline(replies) == "E:08P01 Z:I", command
    assert console.value("SHOW VERSION")
    return replies[0].fields()["M"]


@pytest.mark.parametrize("database", ["pgbouncer", "pgsluice"])
@pytest.mark.parametrize("version", [wire.PROTOCOL_3_0, wire.PROTOCOL_3_2])
def test_the_greeting_is_pgbouncers(pooler, database, version):
    console = pooler.connect(ADMIN, database=database, version=version, application_name="probe")
    assert console.parameters == {
        "server_version": "1.25.2/bouncer",
        "client_encoding": "UTF8",
        "server_encoding": "UTF8",
        "DateStyle": "ISO",
        "TimeZone": "GMT",
        "standard_conforming_strings": "on",
        "is_superuser": "on",
        "application_name": "probe",
    }
    assert len(console.key) == 8
    assert console.value("SHOW VERSION").startswith("PgBouncer 1.25.2 (pgsluice ")


def test_psql_can_use_it(pooler):
    command = [program("psql"), "-XAt", "-c", "show version;", "-c", "RELOAD"]
    output = subprocess.check_output(command, env=pooler.endpoint(ADMIN).env, text=True)
    assert output.splitlines() == [pooler.console("SHOW VERSION")[0]["version"], "RELOAD"]


def test_a_command_means_the_same_however_it_is_typed(pooler):
    console = open_console(pooler)
    expected = console.ask(wire.query("SHOW VERSION"))
    assert expected[-2] == ("C", b"SHOW\0")
    for spelling in [
        "show version",
        "\r\n\tShow   Version ;\r\n",
        "SELECT version",
        'SHOW "version"',
        "/* monitor */ SHOW VERSION; -- every minute",
    ]:
        assert console.ask(wire.query(spelling)) == expected, spelling
    for nothing in ["", ";", "-- ping"]:
        assert console.outline(wire.query(nothing)) == "I Z:I"


def test_anything_else_is_an_invalid_command(pooler):
    console = open_console(pooler)
    for query in [
        "BEGIN",
        "SELECT 1",
        "SHOW",
        "SHOW nonsense",
        "SHOW POOLS now",
        "RELOAD app",
        "PAUSE app second third",
        "PAUSE app second",
        "PAUSE; SHUTDOWN",
        "SHUTDOWN later",
        "SET timezone",
        "PAUSE 'app",
    ]:
        assert refusal(console, query) == f"invalid command '{query}', use SHOW HELP;"
    for query in ['PAUSE ""', f"PAUSE {'x' * 64}", f"SHOW {'x' * 300}"]:
        assert refusal(console, query) == "bad arguments"
    assert pooler.connect().value("SELECT 1") == "1"


def test_an_invalid_command_is_quoted_as_utf8_and_not_logged(pooler):
    query = "ALTER ROLE app PASSWORD 'hunter2' " + "€ " * 500
    error, _ = open_console(pooler).ask(wire.query(query))
    assert "use SHOW HELP;" in error.body.decode()
    assert "hunter2" not in pooler.log


def test_drivers_can_read_and_set_their_usual_parameters(start_pooler):
    console = open_console(start_pooler(stats_users="app"), "app")
    for name, value in {
        "client_encoding": "UTF-8",
        "default_transaction_isolation": "read committed",
        "standard_conforming_strings": "on",
        "datestyle": "ISO",
        "timezone": "GMT",
    }.items():
        for assignment in ["= other", "TO 'some other'"]:
            notice, tag, _ = console.ask(wire.query(f"SET {name.upper()} {assignment}"))
            assert (notice.kind, notice.fields()["M"], tag.body) == ("N", "SET ignored", b"SET\0")
        assert console.table(f"SHOW {name}") == [{name: value}]


def test_set_does_not_pretend_to_change_a_setting(pooler):
    assert refusal(open_console(pooler), "SET default_pool_size = many") == "SET failed"


def test_help_lists_commands_that_work(pooler):
    console = open_console(pooler)
    notice, tag, _ = console.ask(wire.query("SHOW HELP"))
    assert (notice.fields()["M"], tag.body) == ("Console usage", b"SHOW\0")
    lines = notice.fields()["D"].split("\n\t")
    assert {"SHOW POOLS", "SHOW PINS", "RELOAD", "KILL [<db>]", "RESUME [<db>]"} <= set(lines)
    for line in lines:
        if line.startswith("SHOW"):
            assert not wire.errors(console.ask(wire.query(line))), line


def test_a_bad_message_ends_only_its_own_connection(pooler):
    bystander = open_console(pooler)
    for data, cause in [
        (wire.function_call(177), "unsupported packet type for admin console: 70"),
        (wire.message("\0"), "unsupported packet type for admin console: 0"),
        (wire.message("Q", b"SHOW POOLS"), "incomplete query"),
        (wire.header("Q", -1), "bad packet header"),
        (wire.header("Q", 16385), "at most 16384 bytes"),
    ]:
        console = open_console(pooler)
        console.send(data)
        (error,) = wire.errors(console.until_closed())
        assert error["S"] == "FATAL" and cause in error["M"]
    assert bystander.value("SHOW timezone") == "GMT"


def test_commands_may_arrive_together_or_in_pieces(pooler):
    console = open_console(pooler)
    longest = wire.query("SHOW timezone".ljust(16383))
    for byte in wire.query("SHOW datestyle"):
        console.send(bytes([byte]))
    replies = console.outline(longest, wire.query("nonsense"), ready=3)
    assert replies == "T D:ISO C Z:I T D:GMT C Z:I E:08P01 Z:I"
    console.send(wire.TERMINATE)
    assert console.until_closed() == []


def test_a_client_that_does_not_read_is_not_served_and_loses_nothing(pooler):
    console = open_console(pooler, host=str(pooler.directory))
    count = 2000  # megabytes of replies, where the socket holds a fraction of one
    console.send(wire.query("SHOW CONFIG") * count, wire.query("RELOAD"))
    wait_until(lambda: select.select([console.socket], [], [], 0)[0], "the first replies")
    other = open_console(pooler)
    for _ in range(200):
        assert other.value("SHOW timezone") == "GMT"
    assert "RELOAD command issued" not in pooler.log
    assert console.until("Z", count + 1)[-2] == ("C", b"RELOAD\0")


def test_only_listed_users_get_in(start_pooler):
    pooler = start_pooler(stats_users="other")
    with pytest.raises(ServerError, match="FATAL 08P01: not allowed"):
        open_console(pooler, "app")
    with pytest.raises(ServerError, match="authentication failed"):
        open_console(pooler, password="wrong")
    assert open_console(pooler, "other").table("SHOW POOLS")


@pytest.mark.parametrize("settings", [{"stats_users": "app"}, {"auth_type": "any"}])
def test_a_user_who_is_no_admin_can_only_look(start_pooler, direct, settings):
    entry = f"host=127.0.0.1 port={direct.port} user=app password={direct.password}"
    pooler = start_pooler({"app": entry}, **settings)
    console = open_console(pooler, "app")
    assert console.table("SHOW CONFIG")
    for command in ADMIN_COMMANDS:
        assert refusal(console, command) == "admin access needed"
    assert pooler.connect().value("SELECT 1") == "1"


def test_the_process_owner_is_an_admin_on_the_unix_socket_alone(pooler):
    console = open_console(pooler, "pgbouncer", host=str(pooler.directory))
    assert console.outline(wire.query("RELOAD")) == "C Z:I"
    with pytest.raises(ServerError):
        open_console(pooler, "pgbouncer")


def test_a_reload_changes_the_rights_of_those_already_in(start_pooler):
    pooler = start_pooler(stats_users="app")
    console = open_console(pooler, "app")
    assert refusal(console, "RELOAD") == "admin access needed"

    pooler.settings["admin_users"] = f"{ADMIN}, app"
    pooler.reload()
    assert console.outline(wire.query("RELOAD")) == "C Z:I"

    pooler.settings |= {"admin_users": ADMIN, "stats_users": None}
    pooler.reload()
    with pytest.raises(ServerError, match="FATAL 08P01: not allowed"):
        console.query("SHOW POOLS")


def test_monitors_cannot_use_up_the_console(start_pooler):
    pooler = start_pooler(stats_users="app", auth_type="trust", max_client_conn=500)
    monitors = [open_console(pooler, "app") for _ in range(100)]
    with pytest.raises(ServerError, match="no more console connections allowed"):
        open_console(pooler, "app")
    admin, *others = [open_console(pooler) for _ in range(10)]
    with pytest.raises(ServerError, match=r"no more console connections allowed \(110 are open"):
        open_console(pooler)
    for other in others:
        other.close()
    monitors[0].close()
    monitors[1].reset()
    wait_until(lambda: len(admin.table("SHOW CLIENTS")) == 99, "two monitors to be gone")
    assert open_console(pooler, "app").value("SHOW timezone") == "GMT"


def test_an_admin_gets_in_when_the_pooler_is_full(start_pooler):
    pooler = start_pooler(max_client_conn=2)
    pooler.connect()
    pooler.connect()
    with pytest.raises(ServerError, match="max_client_conn"):
        pooler.connect()
    assert pooler.pool_count("cl_active") == 2
