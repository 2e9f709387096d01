"""Who is measured, and how each is put before the server for one round."""

import contextlib
import re
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol

from support import sample
from support.pooler import Pooler
from support.process import end

from .loads import Target, tenant_names
from .stage import Stage
from .workloads import DIRECT_CLIENTS, SETTINGS, TLS_SETTINGS, Workload

NOT_APPLICABLE = "this measures a feature that it lacks"


class Contender(Protocol):
    @property
    def name(self) -> str: ...

    def objection(self, row: Workload) -> str:
        """Why it cannot run the workload; empty if it can."""

    def serve(
        self, stage: Stage, row: Workload, server_port: int
    ) -> contextlib.AbstractContextManager[Target]: ...


def version_of(program: str, binary: str) -> tuple[int, ...]:
    said = subprocess.run([binary, "--version"], capture_output=True, text=True).stdout
    if not (found := re.match(rf"{program} \D*(\d+(\.\d+)+)", said, re.IGNORECASE)):
        sys.exit(f"{binary} --version does not say that it is {program}")
    return tuple(map(int, found[1].split(".")))


def dotted(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))


@dataclass(frozen=True)
class IniPooler:
    """pgsluice or PgBouncer."""

    name: str
    binary: str
    settings: Mapping[str, object] = field(default_factory=dict)  # its own, asked for by name
    pgbouncer_version: tuple[int, ...] | None = None

    def varied(self, settings: Mapping[str, object]) -> "IniPooler":
        name = " ".join([self.name, *(f"{key}={value}" for key, value in settings.items())])
        return replace(self, name=name, settings={**self.settings, **settings})

    def objection(self, row: Workload) -> str:
        if self.pgbouncer_version and row.ours_only:
            return NOT_APPLICABLE
        if self.pgbouncer_version and self.pgbouncer_version < row.oldest_pgbouncer:
            return f"this needs {dotted(row.oldest_pgbouncer)} or later (make bench PEER=path)"
        return ""

    def configure(self, stage: Stage, row: Workload, server_port: int) -> Pooler:
        encryption = {**TLS_SETTINGS, **stage.identity.settings("client")} if row.tls else {}
        settings = {**SETTINGS, **encryption, **row.settings, **self.settings}
        pooler = sample.pooler(self.binary, stage.postgres, settings)
        pooler.databases = {sample.DATABASE: f"host=127.0.0.1 port={server_port}"}
        pooler.passwords |= dict.fromkeys(tenant_names(row.tenants), "unused")
        pooler.workloads = {} if self.pgbouncer_version else dict(row.workloads)
        return pooler

    @contextlib.contextmanager
    def serve(self, stage: Stage, row: Workload, server_port: int) -> Iterator[Target]:
        with self.configure(stage, row, server_port) as pooler:
            yield Target(sample.endpoint(pooler), pooler)


class OdysseyProcess(Pooler):
    """Writes the ini's settings in Odyssey's terms. The rest stay at Odyssey's defaults."""

    server_port: int
    authority: Path  # Odyssey verifies the server even under "require"

    def write_config(self) -> None:
        settings = self.settings
        method = "none" if settings["auth_type"] == "trust" else settings["auth_type"]
        prepared = "yes" if "max_prepared_statements" in settings else "no"
        certificate = "" if "client_tls_sslmode" not in settings else f"""
            tls "require"
            tls_cert_file "{settings["client_tls_cert_file"]}"
            tls_key_file "{settings["client_tls_key_file"]}"
        """
        self.ini.write_text(f"""
            log_format "%t %l %m\\n"
            log_to_stdout yes
            log_session no
            locks_dir "{self.directory}"
            client_max {settings["max_client_conn"]}
            listen {{
                host "127.0.0.1"
                port {self.port}
                backlog {settings["listen_backlog"]}
                {certificate}
            }}
            storage "server" {{
                type "remote"
                host "127.0.0.1"
                port {self.server_port}
                tls "{settings["server_tls_sslmode"]}"
                tls_ca_file "{self.authority}"
            }}
            database "{sample.DATABASE}" {{
                user "{sample.USER}" {{
                    authentication "{method}"
                    password "{self.passwords[sample.USER]}"
                    storage "server"
                    storage_user "{sample.USER}"
                    storage_password "{sample.PASSWORD}"
                    pool "transaction"
                    pool_size {settings["default_pool_size"]}
                    pool_discard no
                    pool_smart_discard no
                    pool_reserve_prepared_statement {prepared}
                }}
            }}
        """)

    def stop(self) -> None:
        if self._process:
            end(self._process, signal.SIGKILL)


class Odyssey(IniPooler):
    def objection(self, row: Workload) -> str:
        if row.ours_only:
            return NOT_APPLICABLE
        if "query_wait_timeout" in row.settings:
            return "no wait limit is set up for it"
        return "no limit across pools is set up for it" if row.tenants else ""

    def configure(self, stage: Stage, row: Workload, server_port: int) -> Pooler:
        ini = super().configure(stage, row, server_port)
        process = OdysseyProcess(self.binary, ini.databases, ini.passwords, ini.settings)
        process.server_port = server_port
        process.authority = stage.authority.certificate
        return process


class Direct:
    """No pooler: a backend for each client."""

    name = "direct"

    def objection(self, row: Workload) -> str:
        if row.ours_only:
            return NOT_APPLICABLE
        if row.load.clients > DIRECT_CLIENTS:
            return f"the server takes {DIRECT_CLIENTS} clients"
        return ""

    @contextlib.contextmanager
    def serve(self, stage: Stage, row: Workload, server_port: int) -> Iterator[Target]:
        yield Target(replace(sample.endpoint(stage.postgres), port=server_port), None)
