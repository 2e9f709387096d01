"""PostgreSQL's messages as bytes. No sockets here."""

import struct
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

PROTOCOL_3_0 = 0x30000
PROTOCOL_3_2 = 0x30002
SSL_REQUEST = struct.pack("!II", 8, 80877103)
GSS_REQUEST = struct.pack("!II", 8, 80877104)
CANCEL_CODE = 80877102

Row = tuple[str | None, ...]


class Message(NamedTuple):
    kind: str
    body: bytes

    def fields(self) -> dict[str, str]:
        """Of an ErrorResponse or a NoticeResponse."""
        parts = self.body.decode(errors="replace").split("\0")
        return {part[0]: part[1:] for part in parts if part}

    def row(self) -> Row:
        """Of a DataRow in text format."""
        values: list[str | None] = []
        at = 2
        while at < len(self.body):
            (size,) = struct.unpack_from("!i", self.body, at)
            at += 4 + max(size, 0)
            values.append(None if size < 0 else self.body[at - size:at].decode(errors="replace"))
        return tuple(values)

    def columns(self) -> list[tuple[str, bytes]]:
        """Of a RowDescription: each name, and the 18 bytes that follow it."""
        columns = []
        rest = self.body[2:]
        while rest:
            name, _, rest = rest.partition(b"\0")
            columns.append((name.decode(errors="replace"), rest[:18]))
            rest = rest[18:]
        return columns

    def __repr__(self) -> str:
        return f"{self.kind} {self.body[:300]!r}{'...' if len(self.body) > 300 else ''}"


def outline(messages: Iterable[Message]) -> str:
    """Types, with rows' values, errors' SQLSTATEs and the status: "T D:1,a E:22012 Z:I"."""
    details: dict[str, Callable[[Message], str]] = {
        "D": lambda m: ",".join(str(value) for value in m.row()),
        "E": lambda m: m.fields()["C"],
        "Z": lambda m: m.body.decode(),
    }
    return " ".join(
        f"{m.kind}:{details[m.kind](m)}" if m.kind in details else m.kind for m in messages
    )


def masked(message: Message) -> Message:
    """Without what differs between two right answers: table OIDs, source lines and pids.

    In a failed transaction a statement cannot be prepared on a new server, so the routine that
    refuses it differs too.
    """
    if message.kind == "T":
        columns = (strings(name) + bytes(4) + rest[4:] for name, rest in message.columns())
        return Message("T", message.body[:2] + b"".join(columns))
    if message.kind == "A":
        return Message("A", bytes(4) + message.body[4:])
    if message.kind in ("E", "N"):
        hidden = (b"F", b"L", b"R") if b"\0C25P02\0" in message.body else (b"F", b"L")
        fields = (field for field in message.body.split(b"\0") if field[:1] not in hidden)
        return Message(message.kind, b"\0".join(fields))
    return message


def rows(messages: Iterable[Message]) -> list[Row]:
    return [message.row() for message in messages if message.kind == "D"]


def errors(messages: Iterable[Message]) -> list[dict[str, str]]:
    return [message.fields() for message in messages if message.kind == "E"]


def strings(*texts: str) -> bytes:
    """Lone surrogates stand for bytes that are not UTF-8."""
    return b"".join(text.encode(errors="surrogateescape") + b"\0" for text in texts)


def header(kind: str, body_size: int) -> bytes:
    return kind.encode("latin-1") + struct.pack("!i", body_size + 4)


def message(kind: str, body: bytes = b"") -> bytes:
    return header(kind, len(body)) + body


def startup(parameters: Mapping[str, str], version: int = PROTOCOL_3_0) -> bytes:
    pairs = b"".join(strings(name, value) for name, value in parameters.items())
    return message("", struct.pack("!I", version) + pairs + b"\0")


def cancel_request(key: bytes) -> bytes:
    """`key` is the body of BackendKeyData."""
    return message("", struct.pack("!I", CANCEL_CODE) + key)


def _array(item_format: str, items: Sequence[int]) -> bytes:
    return struct.pack(f"!H{len(items)}{item_format}", len(items), *items)


def _values(values: Sequence[str | bytes | None]) -> bytes:
    parts = [struct.pack("!H", len(values))]
    for value in values:
        data = value.encode() if isinstance(value, str) else value
        parts.append(struct.pack("!i", -1) if data is None else struct.pack("!i", len(data)) + data)
    return b"".join(parts)


def query(sql: str) -> bytes:
    return message("Q", strings(sql))


def parse(name: str, sql: str, types: Sequence[int] = ()) -> bytes:
    return message("P", strings(name, sql) + _array("I", types))


def bind(
    statement: str,
    values: Sequence[str | bytes | None] = (),
    portal: str = "",
    formats: Sequence[int] = (),
    result_formats: Sequence[int] = (),
) -> bytes:
    arguments = _array("H", formats) + _values(values) + _array("H", result_formats)
    return message("B", strings(portal, statement) + arguments)


def describe(name: str, what: str = "S") -> bytes:
    return message("D", strings(what + name))


def close(name: str, what: str = "S") -> bytes:
    return message("C", strings(what + name))


def execute(portal: str = "", limit: int = 0) -> bytes:
    return message("E", strings(portal) + struct.pack("!I", limit))


def run(statement: str, *values: str | bytes | None) -> bytes:
    """Bind and Execute."""
    return bind(statement, values) + execute()


def extended(sql: str, *values: str | bytes | None) -> bytes:
    """Parse, Bind and Execute of the unnamed statement."""
    return parse("", sql) + run("", *values)


def function_call(oid: int, *values: str | bytes | None) -> bytes:
    """Arguments and result in text format."""
    return message("F", struct.pack("!IH", oid, 0) + _values(values) + b"\0\0")


def copy_data(data: bytes) -> bytes:
    return message("d", data)


def copy_fail(reason: str) -> bytes:
    return message("f", strings(reason))


SYNC = message("S")
FLUSH = message("H")
COPY_DONE = message("c")
TERMINATE = message("X")
