"""A throwaway OpenLDAP server."""

import contextlib
import signal
import socket
import subprocess
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from .certificates import Identity
from .process import end, reserved_port, scratch_directory, spawn, wait_until

BASE = "dc=example,dc=net"


class Directory(NamedTuple):
    port: int
    tls_port: int


def _entries(passwords: Mapping[str, str]) -> Iterator[str]:
    yield f"dn: {BASE}\nobjectClass: domain\ndc: example\n"
    for user, password in passwords.items():
        yield (f"dn: uid={user},{BASE}\nobjectClass: account\nobjectClass: simpleSecurityObject\n"
               f"uid: {user}\ndescription: person\nuserPassword: {password}\n")


def _accepts(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def slapd(passwords: Mapping[str, str], identity: Identity) -> Iterator[Directory]:
    """Serves uid=USER under BASE on 127.0.0.1, with StartTLS and with ldaps."""
    with scratch_directory("slapd-", False) as home, reserved_port() as port, \
            reserved_port() as tls_port:
        conf = home / "slapd.conf"
        conf.write_text(
            "include /etc/ldap/schema/core.schema\ninclude /etc/ldap/schema/cosine.schema\n"
            f"TLSCertificateFile {identity.certificate}\nTLSCertificateKeyFile {identity.key}\n"
            f"database ldif\nsuffix {BASE}\ndirectory {home}\n")
        subprocess.run(["/usr/sbin/slapadd", "-f", conf], input="\n".join(_entries(passwords)),
                       text=True, check=True)
        urls = f"ldap://127.0.0.1:{port} ldaps://127.0.0.1:{tls_port}"
        process = spawn(["/usr/sbin/slapd", "-d", "0", "-f", conf, "-h", urls], home / "log", False)
        try:
            wait_until(lambda: _accepts(port) and _accepts(tls_port), "slapd to listen")
            yield Directory(port, tls_port)
        finally:
            end(process, signal.SIGTERM)
