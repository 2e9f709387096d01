"""Throwaway certificates, made by the openssl command."""

import os
import ssl
import subprocess
from pathlib import Path
from typing import NamedTuple

EC_KEY = ("ec", "-pkeyopt", "ec_paramgen_curve:prime256v1")
RSA_KEY = ("rsa:2048",)
LOOPBACK_NAMES = "DNS:localhost,IP:127.0.0.1"


class Identity(NamedTuple):
    certificate: Path
    key: Path

    def settings(self, side: str) -> dict[str, object]:
        """For the side "client" or "server" of a pooler."""
        return {f"{side}_tls_cert_file": self.certificate, f"{side}_tls_key_file": self.key}

    def postgres_settings(self) -> dict[str, object]:
        return {"ssl": "on", "ssl_cert_file": self.certificate, "ssl_key_file": self.key}


class Authority:
    """Keeps its files in `directory`, whose owner owns them: PostgreSQL insists on that."""

    def __init__(self, directory: Path, name: str, key: tuple[str, ...] = EC_KEY) -> None:
        self._directory = directory
        self._name = name
        self._own = self._make(name, name, key)
        self.certificate = self._own.certificate

    def _make(self, stem: str, name: str, key: tuple[str, ...], *more: str | Path) -> Identity:
        made = Identity(self._directory / f"{stem}.crt", self._directory / f"{stem}.key")
        subprocess.run(
            ["openssl", "req", "-x509", "-noenc", "-days", "2", "-subj", f"/CN={name}",
             "-newkey", *key, "-out", made.certificate, "-keyout", made.key, *more],
            check=True, capture_output=True)
        owner = self._directory.stat()
        os.chown(made.key, owner.st_uid, owner.st_gid)
        return made

    def issue(self, name: str, others: str = "", key: tuple[str, ...] = EC_KEY) -> Identity:
        """`name` is the common name, and `others` the subjectAltName."""
        return self._make(
            f"{self._name}-{name}", name, key, "-CA", self._own.certificate,
            "-CAkey", self._own.key, "-addext", "basicConstraints=CA:FALSE",
            *(["-addext", f"subjectAltName={others}"] if others else []))

    def client(self, identity: Identity | None = None) -> ssl.SSLContext:
        """For a client that trusts this authority alone."""
        context = ssl.create_default_context(cafile=self.certificate)
        if identity:
            context.load_cert_chain(*identity)
        return context
