"""Configurations and monitoring that were written for PgBouncer."""

import http.client
import os
import signal
import subprocess
from pathlib import Path

import pytest

from support.certificates import LOOPBACK_NAMES, Authority
from support.client import Endpoint, ServerError
from support.postgres import Postgres
from support.process import (PATIENCE, end, environment, reserved_port, scratch_directory, spawn,
                             wait_until)

DEBIAN_INI = Path("/etc/pgbouncer/pgbouncer.ini")

# In the style of what the operator generates for a Pooler.
CLOUDNATIVE_PG = """
[databases]
* = host=localhost port={server_port}

[pgbouncer]
pool_mode = session
auth_user = cnpg_pooler_pgbouncer
auth_query = SELECT usename, passwd FROM public.user_search($1)
auth_dbname = postgres

admin_users = pgbouncer
auth_hba_file = {directory}/pg_hba.conf
auth_type = hba
client_tls_ca_file = {authority}
client_tls_cert_file = {host.certificate}
client_tls_key_file = {host.key}
client_tls_sslmode = prefer
default_pool_size = 10
ignore_startup_parameters = extra_float_digits,options
listen_addr = 127.0.0.1
listen_port = {port}
log_stats = 0
max_client_conn = 1000
server_tls_ca_file = {authority}
server_tls_cert_file = {pooler.certificate}
server_tls_key_file = {pooler.key}
server_tls_sslmode = verify-ca
unix_socket_dir = {directory}
"""
CLOUDNATIVE_PG_HBA = """
local pgbouncer pgbouncer peer
host all all 0.0.0.0/0 md5
host all all ::/0 md5
"""
USER_SEARCH = """
CREATE FUNCTION user_search(uname text) RETURNS TABLE (usename name, passwd text)
LANGUAGE sql SECURITY DEFINER AS 'SELECT usename, passwd FROM pg_shadow WHERE usename = $1'
"""

# In the style of what the image's entry point generates.
EDOBURU = """\
################## Auto generated ##################
[databases]
{database} = host=127.0.0.1 port={server_port} auth_user=app
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
user = {user}
auth_file = {auth_file}
auth_type = {auth_type}
pool_mode = transaction
ignore_startup_parameters = extra_float_digits

# Log settings
admin_users = app

# Connection sanity checks, timeouts
server_reset_query = DISCARD ALL

# TLS settings

# Dangerous timeouts
################## end file ##################
"""


def check(binary, *arguments):
    result = subprocess.run([binary, "check", *arguments], capture_output=True, text=True,
                            timeout=PATIENCE)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_debians_own_file_runs(binary, make_pooler):
    if not os.access(DEBIAN_INI, os.R_OK):
        pytest.skip(f"cannot read {DEBIAN_INI}")
    if str(DEBIAN_INI) in subprocess.getoutput("dpkg --verify pgbouncer"):
        pytest.skip(f"{DEBIAN_INI} has been edited, and may name real servers")
    check(binary, DEBIAN_INI)

    # What follows the file moves it off the machine's own port and directories.
    pooler = make_pooler(logfile="file.log", pidfile="pid", auth_type=None, pool_mode=None)
    pooler.ini.write_text(f"%include {DEBIAN_INI}\n{pooler.ini.read_text()}")
    pooler.start()
    assert pooler.connect().value("SELECT 1") == "1"


def test_a_cloudnative_pg_pooler_runs(binary, make_pooler):
    pooler = make_pooler()
    with scratch_directory("pki-", unprivileged=True) as directory:
        ca = Authority(directory, "cluster")
        host = ca.issue("host", LOOPBACK_NAMES)
        settings = host.postgres_settings() | {"ssl_ca_file": ca.certificate}
        with Postgres(settings, ["hostssl all cnpg_pooler_pgbouncer all cert"]) as server:
            server.sql("CREATE ROLE cnpg_pooler_pgbouncer LOGIN")
            server.sql("CREATE ROLE app LOGIN PASSWORD 'app-secret'")
            server.sql("CREATE DATABASE app OWNER app")
            server.sql(USER_SEARCH)
            (pooler.directory / "pg_hba.conf").write_text(CLOUDNATIVE_PG_HBA)
            pooler.ini.write_text(CLOUDNATIVE_PG.format(
                directory=pooler.directory, port=pooler.port, server_port=server.port,
                authority=ca.certificate, host=host, pooler=ca.issue("cnpg_pooler_pgbouncer")))
            assert "auth_query runs" in check(binary, "--connect", pooler.ini)

            pooler.start()
            with pooler.app().connect() as client:
                assert client.value("SELECT current_user") == "app"
            with pytest.raises(ServerError):
                pooler.connect(password="wrong")
            operator = pooler.connect("pgbouncer", "", "pgbouncer", str(pooler.directory))
            for command in ("PAUSE", "RELOAD", "RESUME", "SHOW POOLS", "SHOW STATS"):
                operator.query(command)
            pooler.send_signal(signal.SIGINT)
            assert pooler.wait() == 0


@pytest.mark.parametrize("database, auth_type", [("*", "md5"), ("app", "scram-sha-256")])
def test_the_edoburu_images_file_runs(make_pooler, postgres, database, auth_type):
    pooler = make_pooler()
    pooler.ini.write_text(EDOBURU.format(
        database=database, auth_type=auth_type, port=pooler.port, server_port=postgres.port,
        auth_file=pooler.auth_file, user=pooler.directory.owner()))
    pooler.start()
    assert pooler.connect(extra_float_digits="2").value("SELECT 1") == "1"
    assert pooler.connect(database="pgbouncer").table("SHOW POOLS")


def test_debians_exporter_reads_the_console(pooler):
    pooler.hold_server()
    with reserved_port() as port:
        # Its metrics for each database need columns that PgBouncer dropped in 1.8, so without
        # --database it fails against any later one too. It still runs all four SHOWs.
        command = ["prometheus-pgbouncer-exporter", "--host=127.0.0.1", f"--port={port}",
                   "--pgbouncer-host=127.0.0.1", f"--pgbouncer-port={pooler.port}",
                   "--pgbouncer-user=admin", "--database=none"]
        log = pooler.directory / "exporter.log"
        exporter = spawn(command, log, False, environment() | pooler.endpoint("admin").env)
        web = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)
        try:
            door = Endpoint("127.0.0.1", port, "", "", "")
            wait_until(lambda: door.accepts() or exporter.poll(), "the exporter")
            assert exporter.poll() is None, log.read_text()
            web.request("GET", "/metrics")
            metrics = web.getresponse().read().decode().splitlines()
        finally:
            web.close()
            end(exporter, signal.SIGTERM)
    assert "pgbouncer_used_servers 1.0" in metrics
