"""Texts of PgBouncer's that alerts and scripts look for."""

import re
import signal

import pytest

from support.client import ServerError
from support.process import wait_until


def test_a_servers_refusal_is_logged_with_its_severity(start_pooler, postgres):
    pooler = start_pooler({"app": f"host=127.0.0.1 port={postgres.port} dbname=absent"})
    with pytest.raises(ServerError, match="3D000"):
        pooler.connect()
    assert 'server login failed: FATAL database "absent" does not exist' in pooler.log


def test_a_failed_change_is_logged_with_its_cause_first(pooler):
    with pytest.raises(ServerError, match="SET failed"):
        pooler.console("SET server_tls_key_file = 'absent'")
    assert re.search(r"ERROR TLS setup failed: .*so nothing has changed", pooler.log)


def test_a_signal_to_resume_is_ignored_during_a_shutdown(pooler):
    with pooler.connect():
        pooler.console("SHUTDOWN WAIT_FOR_CLIENTS")
        pooler.send_signal(signal.SIGUSR2)
        wait_until(lambda: "got SIGUSR2 while shutting down, ignoring" in pooler.log, "the line")


def test_under_trust_a_user_whom_auth_query_lacks_is_no_such_user(start_pooler):
    pooler = start_pooler(auth_type="trust", auth_user="app", auth_query="SELECT $1, '' LIMIT 0")
    with pytest.raises(ServerError, match="no such user"):
        pooler.app("guest", "unused").connect()
