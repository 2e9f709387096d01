"""`pgsluice check` and `pgsluice ctl`."""

import json
import os
import subprocess

import pytest

from support.certificates import Authority
from support.postgres import Postgres
from support.process import (PATIENCE, UNPRIVILEGED, environment, reserved_port,
                             scratch_directory, wait_until)

INVALID, NO_CONNECTION, REFUSED = 1, 2, 3


@pytest.fixture
def cli(binary):
    def run(*arguments, status=0, **env):
        result = subprocess.run([binary, *map(str, arguments)], capture_output=True, text=True,
                                timeout=PATIENCE, env=environment() | env)
        assert result.returncode == status, result.stdout + result.stderr
        assert "Sanitizer" not in result.stderr
        assert "-secret" not in result.stdout + result.stderr
        return result

    return run


def test_check_needs_no_server_and_disturbs_no_running_pooler(start_pooler, cli):
    pooler = start_pooler({"app": "host=127.0.0.1 port=1"}, pidfile="pid", logfile="file.log")
    before = {file: file.stat().st_ino for file in pooler.directory.iterdir()}
    result = cli("check", pooler.ini)
    assert (result.stdout, result.stderr) == (f"{pooler.ini} is valid\n", "")
    assert {file: file.stat().st_ino for file in pooler.directory.iterdir()} == before


@pytest.mark.parametrize("settings, message", [
    ({"pool_mod": "session"}, 'did you mean "pool_mode"?'),
    ({"auth_file": "/nonexistent"}, "/nonexistent"),
    ({"server_tls_sslmode": "verify-ca", "server_tls_ca_file": "/nonexistent"}, "/nonexistent"),
    ({"syslog": 1, "syslog_facility": "local8"}, 'syslog_facility "local8"'),
])
def test_check_refuses_what_a_start_refuses(make_pooler, cli, settings, message):
    ini = make_pooler(**settings).ini
    assert message in cli("check", ini, status=INVALID).stderr
    assert message in cli(ini, status=INVALID).stderr


@pytest.mark.parametrize("setting", ["logfile", "pidfile", "unix_socket_dir", "user", "pkt_buf"])
def test_check_only_warns_of_what_may_work_elsewhere(make_pooler, cli, setting):
    ini = make_pooler(**{setting: "/nonexistent/x"}).ini
    assert "WARNING" in cli("check", ini).stderr


@pytest.fixture
def survey(make_pooler, postgres, cli):
    """Gives the lines about logins, each as its verdict and subject, and the reason."""
    def run(entries, passwords, *flags, status=0, **env):
        databases = {name: f"host=127.0.0.1 port={postgres.port} {keys}"
                     for name, keys in entries.items()}
        output = cli("check", "--connect", make_pooler(databases, passwords).ini, *flags,
                     status=status, **env).stdout
        lines = [" ".join(line.split()).partition(": ") for line in output.splitlines()[1:]]
        return {subject: reason for subject, _, reason in lines}

    return run


def test_connect_proves_each_database_and_user_once(survey):
    entries = {"app": "", "second": "", "forced": "dbname=app user=other", "*": ""}
    assert list(survey(entries, {"other": "other-secret", "app": "app-secret"})) == [
        "ok app as app", "ok second as other", "ok forced as other", "skipped *"]


@pytest.mark.parametrize("keys, reason", [
    ("dbname=app user=app password=wrong-secret", "password authentication failed"),
    ("dbname=absent", '"absent" does not exist'),
    ("dbname=app user=stranger", "the configuration has none"),
    ("dbname=app connect_query='SELECT 1/0'", "connect_query: ERROR: division by zero"),
    ("dbname=app timezone=Nowhere", "Nowhere"),
    ("dbname=app sslmode=require", "does not support SSL"),
])
def test_connect_names_the_database_that_fails_and_goes_on(survey, keys, reason):
    lines = survey({"bad": keys, "app": ""}, {"app": "app-secret"}, status=NO_CONNECTION)
    (bad, why), (good, _) = lines.items()
    assert bad.startswith("FAILED bad as ") and reason in why
    assert good == "ok app as app"


def test_connect_finds_the_one_user_whose_password_is_wrong(survey):
    passwords = {"app": "app-secret", "other": "wrong-secret"}
    lines = survey({"app": "", "second": ""}, passwords, status=NO_CONNECTION)
    assert list(lines) == ["ok app as app", "ok second as app", "FAILED app as other"]


def test_connect_can_be_pointed_through_the_fallback(survey):
    lines = survey({"*": ""}, {"other": "other-secret"}, "--dbname=second", "-U", "other")
    assert list(lines) == ["ok second as other"]


def test_connect_does_not_claim_to_have_tried_a_hashed_secret(survey):
    assert list(survey({"app": ""}, {"app": "md5" + "0" * 32})) == ["reached app as app"]


@pytest.mark.parametrize("query, reason", [
    ("SELECT $1::text, NULL", "auth_query runs"),
    ("SELECT $1::text", "expected 2 columns"),
    ("SELECT rolname, rolpassword FROM pg_authid WHERE rolname = $1", "permission denied"),
])
def test_connect_runs_auth_query_once_where_it_belongs(survey, query, reason):
    keys = f"auth_user=other auth_dbname=second auth_query='{query}'"
    works = reason == "auth_query runs"
    lines = survey({"app": keys, "*": keys}, {"other": "other-secret"},
                   status=0 if works else NO_CONNECTION)
    look_up = f"{'ok' if works else 'FAILED'} second as other"
    assert list(lines) == [look_up, "ok app as other", "skipped *"]
    assert reason in lines[look_up]


def test_check_reads_a_password_file(survey, make_pooler, cli, tmp_path):
    keys = f"user=app password_file={tmp_path}/password"
    assert "password_file" in cli("check", make_pooler({"app": keys}).ini).stderr
    survey({"app": keys}, {}, status=NO_CONNECTION)
    (tmp_path / "password").write_text("app-secret\n")
    assert list(survey({"app": keys}, {})) == ["ok app as app"]


def test_connect_takes_nothing_from_the_environment(survey):
    survey({"app": "user=app"}, {}, status=NO_CONNECTION, PGPASSWORD="app-secret")
    survey({"app": ""}, {"app": "app-secret"}, PGOPTIONS="-c wrong=1", PGSERVICE="absent")


def test_connect_reports_a_server_that_is_down(make_pooler, cli):
    with reserved_port() as port:
        pooler = make_pooler({"app": f"host=127.0.0.1 port={port}"})
        output = cli("check", pooler.ini, "--connect", status=NO_CONNECTION).stdout
    assert output.count("Connection refused") == 1


def test_connect_tries_every_host_of_a_list(make_pooler, postgres, cli):
    keys = f"port={postgres.port} dbname=app user=app"
    databases = {"both": f"host=127.0.0.1,::1 {keys}", "one": f"host=127.0.0.1,/nonexistent {keys}"}
    output = cli("check", "--connect", make_pooler(databases).ini, status=NO_CONNECTION).stdout
    _, both, one = output.splitlines()
    assert both.startswith("ok") and one.startswith("FAILED") and "/nonexistent" in one


def test_connect_checks_certificates_as_the_pooler_does(make_pooler, cli):
    with scratch_directory("pki-", unprivileged=True) as directory:
        ours, other = Authority(directory, "ours"), Authority(directory, "other")
        with Postgres(ours.issue("host", "DNS:db.test").postgres_settings()) as server:
            entry = (f"host=127.0.0.1 port={server.port} dbname=postgres user=postgres "
                     f"password={server.password} channel_binding=require")
            databases = {
                "named": f"{entry} sslmode=verify-full tls_name=db.test",
                "unnamed": f"{entry} sslmode=verify-full",
                "foreign": f"{entry} sslmode=verify-ca sslrootcert={other.certificate}",
                "unchecked": f"{entry} sslmode=require",
            }
            ini = make_pooler(databases, server_tls_ca_file=ours.certificate).ini
            output = cli("check", "--connect", ini, status=NO_CONNECTION).stdout
    verdicts = [line.split()[0] for line in output.splitlines()[1:]]
    assert verdicts == ["ok", "FAILED", "FAILED", "ok"]


@pytest.fixture
def ctl(pooler, cli):
    return lambda *words, **more: cli("ctl", "-f", pooler.ini, *words, **more)


def test_ctl_prints_a_table_whose_columns_line_up(ctl):
    heading, *rows = ctl("show", "databases").stdout.splitlines()
    assert heading.split()[:3] == ["name", "host", "port"]
    app = next(row for row in rows if row.startswith("app "))
    assert app.index("127.") == heading.index("host")


def test_ctl_json_has_the_consoles_rows_with_their_types(pooler, ctl):
    rows = json.loads(ctl("--json", "SHOW DATABASES").stdout)
    as_text = [{key: None if value is None else str(value) for key, value in row.items()}
               for row in rows]
    assert [list(row.items())[:6] for row in as_text] == [
        list(row.items())[:6] for row in pooler.console("SHOW DATABASES")]
    app = next(row for row in rows if row["name"] == "app")
    assert (app["pool_size"], app["force_user"]) == (2, None)
    assert json.loads(ctl("SHOW STATS", "--json").stdout)[0]["total_xact_count"] >= 0
    assert json.loads(ctl("RELOAD", "--json").stdout) == {"status": "RELOAD"}


def test_a_users_name_cannot_drive_the_terminal(start_pooler, postgres, cli):
    name = "a\x9b2J\x1b[2Jé"
    pooler = start_pooler({"app": f"host=127.0.0.1 port={postgres.port} user=app"},
                          auth_type="any", hold_warning_time=0.05, default_pool_size=1)
    pooler.hold_server(user=name, password="")
    pooler.wait_for_log("server held for")
    doctor = ["doctor", "-f", pooler.ini, "-U", "admin"]
    holders = ["ctl", *doctor[1:], "SHOW HOLDERS"]
    wait_until(lambda: pooler.console("SHOW ADVICE")[0]["user"] == name, "a finding")
    as_json = cli(*holders, "--json").stdout
    assert json.loads(as_json)[0]["user"] == name
    for text in (cli(*doctor, status=4).stdout, cli(*holders).stdout, as_json, pooler.log):
        assert "[2J" in text and text.replace("\n", "").isprintable()


def test_ctl_operates_the_pooler(pooler, ctl):
    assert ctl("PAUSE", "app").stdout == "PAUSE\n"
    paused = [row["name"] for row in pooler.console("SHOW DATABASES") if row["paused"] == "1"]
    assert paused == ["app"]
    ctl("shutdown;")
    assert pooler.wait() == 0


def test_ctl_tells_a_refusal_from_a_pooler_that_is_down(pooler, ctl):
    result = ctl("--json", "SHOW NONSENSE", status=REFUSED)
    assert result.stdout == "" and "invalid command" in result.stderr
    pooler.stop()
    assert str(pooler.directory) in ctl("SHUTDOWN", status=NO_CONNECTION).stderr


def test_ctl_gives_the_cause_of_a_refusal(pooler, cli, ctl):
    assert "needs a restart" in ctl("SET workers = 3", status=REFUSED).stderr
    pooler.settings["pool_mod"] = "session"
    pooler.write_config()
    where = ["--host", pooler.directory, "-p", pooler.port]
    assert "pool_mod" in cli("ctl", *where, "RELOAD", status=REFUSED).stderr


def test_ctl_logs_in_by_options_environment_or_auth_file(pooler, cli, ctl):
    where = ["--host", "127.0.0.1", "-p", pooler.port, "-U", "admin"]
    version = cli("-V").stdout.splitlines()[0]
    assert version in cli("ctl", *where, "SHOW VERSION", PGPASSWORD="admin-secret").stdout
    cli("ctl", *where, "SHOW VERSION", status=NO_CONNECTION, PGPASSWORD="wrong")
    cli("ctl", "SHOW VERSION", **pooler.endpoint("admin").env)
    ctl("--host=127.0.0.1", "-U", "admin", "SHOW VERSION")


def test_ctl_without_a_password_says_how_to_get_in(pooler, cli):
    where = ["--host", "127.0.0.1", "-p", pooler.port, "-U", "admin"]
    assert "-u NAME" in cli("doctor", *where, status=NO_CONNECTION).stderr
    assert "-u NAME" not in cli("doctor", *where, status=NO_CONNECTION, PGPASSWORD="wrong").stderr


@pytest.mark.skipif(not UNPRIVILEGED, reason="only root can change its user")
def test_ctl_as_root_becomes_the_poolers_user(make_pooler, cli):
    pooler = make_pooler(user=UNPRIVILEGED.pw_name)
    os.chown(pooler.directory, UNPRIVILEGED.pw_uid, UNPRIVILEGED.pw_gid)
    # LeakSanitizer cannot inspect a process that has changed its user.
    env = {"ASAN_OPTIONS": "detect_leaks=0"}
    pooler.start(env=env)
    assert cli("ctl", "-f", pooler.ini, "RELOAD", **env).stdout == "RELOAD\n"
