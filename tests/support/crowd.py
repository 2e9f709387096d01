"""More clients than the usual limit on open files leaves room for."""

import resource

SIZE = 1000

# The pooler's settings. A thousand SCRAM logins would take most of a test's time.
SETTINGS = {"max_client_conn": SIZE + 100, "auth_type": "plain", "log_connections": 0}


def make_room() -> None:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
