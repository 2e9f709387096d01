"""A PostgreSQL client that sends exactly the bytes it is given and hides no reply."""

import contextlib
import dataclasses
import socket
import ssl
import struct
from collections.abc import Mapping
from typing import Self
from urllib.parse import quote

from . import passwords, wire
from .process import PATIENCE, environment
from .wire import Message

AUTH_OK, AUTH_PLAIN, AUTH_MD5, AUTH_SASL, AUTH_SASL_CONTINUE, AUTH_SASL_FINAL = 0, 3, 5, 10, 11, 12


class ServerError(Exception):
    """An ErrorResponse."""

    def __init__(self, fields: Mapping[str, str]) -> None:
        super().__init__(f"{fields['S']} {fields['C']}: {fields['M']}")
        self.fields = fields
        self.sqlstate = fields["C"]


@dataclasses.dataclass(frozen=True)
class Endpoint:
    """Where to connect, and as whom. A host that starts with / is a socket directory."""

    host: str
    port: int
    user: str
    password: str
    database: str
    tls: ssl.SSLContext | None = None  # for open_socket() and connect()
    direct_tls: bool = False  # without an SSLRequest

    @property
    def uri(self) -> str:
        user, password, database = (
            quote(part, safe="") for part in (self.user, self.password, self.database)
        )
        host = f"[{self.host}]" if ":" in self.host else quote(self.host, safe="")
        return f"postgresql://{user}:{password}@{host}:{self.port}/{database}"

    @property
    def env(self) -> dict[str, str]:
        """A whole environment for a libpq program."""
        return environment() | {
            "PGHOST": self.host,
            "PGPORT": str(self.port),
            "PGUSER": self.user,
            "PGPASSWORD": self.password,
            "PGDATABASE": self.database,
        }

    def open_socket(self) -> socket.socket:
        if not self.host.startswith("/"):
            sock = socket.create_connection((self.host, self.port), PATIENCE)
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return self._encrypt(sock, self.tls) if self.tls else sock
        sock = socket.socket(socket.AF_UNIX)
        try:
            sock.connect(f"{self.host}/.s.PGSQL.{self.port}")
        except OSError:
            sock.close()
            raise
        sock.settimeout(PATIENCE)
        return sock

    def _encrypt(self, sock: socket.socket, context: ssl.SSLContext) -> socket.socket:
        with sock:
            if not self.direct_tls:
                sock.sendall(wire.SSL_REQUEST)
                assert sock.recv(1) == b"S", "TLS was declined"
            return context.wrap_socket(sock, server_hostname=self.host)

    def accepts(self) -> bool:
        """Waits for the other side to drop the probe, which then counts against no limit."""
        with contextlib.suppress(OSError), Peer(self.open_socket()) as peer:
            peer.socket.shutdown(socket.SHUT_WR)
            peer.until_closed()
            return True
        return False

    def connect(self, version: int = wire.PROTOCOL_3_0, **parameters: str) -> "Client":
        """Logs in, with these startup parameters. Raises ServerError if refused."""
        client = Client(self)
        try:
            client.start(version, **parameters)
            client.finish_login()
        except BaseException:
            client.close()
            raise
        return client


class Peer:
    """One end of a connection that carries typed messages."""

    def __init__(self, sock: socket.socket) -> None:
        self.socket = sock
        self._input = sock.makefile("rb")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Closes the socket without a Terminate."""
        self._input.close()
        self.socket.close()

    def reset(self) -> None:
        """Closes with a TCP reset."""
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close()

    def send(self, *data: bytes) -> None:
        self.socket.sendall(b"".join(data))

    def read(self, size: int) -> bytes:
        data = self._input.read(size)
        if len(data) < size:
            raise EOFError("the peer closed the connection")
        return data

    def read_header(self) -> tuple[str, int]:
        """The next message's type and the size of its body."""
        kind, size = struct.unpack("!cI", self.read(5))
        return kind.decode("latin-1"), size - 4

    def receive(self) -> Message:
        kind, size = self.read_header()
        return Message(kind, self.read(size))

    def until(self, kinds: str, count: int = 1) -> list[Message]:
        """Every message up to and including the `count`th of one of these types."""
        messages = []
        try:
            while count:
                messages.append(self.receive())
                count -= messages[-1].kind in kinds
        except (EOFError, OSError) as error:
            error.add_note(f"waiting for {kinds!r} after {messages[-10:]}")
            raise
        return messages

    def until_closed(self) -> list[Message]:
        messages = []
        with contextlib.suppress(EOFError, ConnectionResetError):
            while True:
                messages.append(self.receive())
        return messages


class Client(Peer):
    """Connected but not logged in; Endpoint.connect() does both."""

    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(endpoint.open_socket())
        self.endpoint = endpoint
        self.greeting: list[Message] = []
        self.auth_requests: list[int] = []
        self.parameters: dict[str, str] = {}
        self.key = b""
        self.status = ""
        self._scram = passwords.Scram(endpoint.password)

    def receive(self) -> Message:
        message = super().receive()
        if message.kind == "S":
            name, value, _ = message.body.decode(errors="replace").split("\0")
            self.parameters[name] = value
        elif message.kind == "K":
            self.key = message.body
        elif message.kind == "Z":
            self.status = message.body.decode()
        return message

    def start(self, version: int = wire.PROTOCOL_3_0, **parameters: str) -> None:
        identity = {"user": self.endpoint.user, "database": self.endpoint.database}
        self.send(wire.startup(identity | parameters, version))

    def finish_login(self) -> None:
        while not self.status:
            message = self.receive()
            self.greeting.append(message)
            if message.kind == "E":
                raise ServerError(message.fields())
            if message.kind == "R":
                self._authenticate(int.from_bytes(message.body[:4], "big"), message.body[4:])

    def _authenticate(self, request: int, data: bytes) -> None:
        self.auth_requests.append(request)
        user, password = self.endpoint.user, self.endpoint.password
        if request == AUTH_PLAIN:
            self.send(wire.message("p", wire.strings(password)))
        elif request == AUTH_MD5:
            self.send(wire.message("p", wire.strings(passwords.md5_response(user, password, data))))
        elif request == AUTH_SASL:
            self.send(sasl_initial_response(self._scram.first()))
        elif request == AUTH_SASL_CONTINUE:
            self.send(wire.message("p", self._scram.final(data)))
        elif request == AUTH_SASL_FINAL:
            assert data == self._scram.signature, "the server's SCRAM signature is wrong"

    def ask(self, *data: bytes, ready: int = 1) -> list[Message]:
        """Sends, and returns the replies up to the `ready`th ReadyForQuery."""
        self.send(*data)
        return self.until("Z", ready)

    def outline(self, *data: bytes, ready: int = 1) -> str:
        """ask(), in the short form of wire.outline()."""
        return wire.outline(self.ask(*data, ready=ready))

    def _checked(self, sql: str) -> list[Message]:
        self.send(wire.query(sql))
        replies = self.until("ZE")
        if replies[-1].kind == "Z":
            return replies
        error = replies[-1].fields()
        if error["S"] == "ERROR":
            self.until("Z")
        raise ServerError(error)

    def query(self, sql: str) -> list[wire.Row]:
        """The rows of a simple Query. Raises ServerError."""
        return wire.rows(self._checked(sql))

    def value(self, sql: str) -> str | None:
        ((value,),) = self.query(sql)
        return value

    def table(self, sql: str) -> list[dict[str, str | None]]:
        """The rows of one statement, by column name."""
        replies = self._checked(sql)
        names = [name for reply in replies if reply.kind == "T" for name, _ in reply.columns()]
        return [dict(zip(names, row, strict=True)) for row in wire.rows(replies)]

    def cancel(self, key: bytes | None = None) -> None:
        """Sends a CancelRequest and, like libpq, waits until its connection is closed."""
        with Peer(self.endpoint.open_socket()) as peer:
            peer.send(wire.cancel_request(self.key if key is None else key))
            replies = peer.until_closed()
        assert not replies, f"a CancelRequest was answered with {replies}"


def sasl_initial_response(data: bytes, mechanism: str = "SCRAM-SHA-256") -> bytes:
    return wire.message("p", wire.strings(mechanism) + struct.pack("!I", len(data)) + data)
