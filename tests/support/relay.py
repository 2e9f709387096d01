"""Stand-ins for a server, on a loopback port: a scripted one, and a relay to a real one."""

import contextlib
import socket
import threading
from collections.abc import Callable, Iterable
from typing import Self

from . import wire
from .client import Endpoint, Peer

Tamper = Callable[[bytes], Iterable[bytes]]


def _shut(sock: socket.socket, how: int) -> None:
    with contextlib.suppress(OSError):
        sock.shutdown(how)


class Listener:
    """Inside a `with` block, calls serve() for each connection, on a thread of its own."""

    def __init__(self) -> None:
        self._socket = socket.create_server(("127.0.0.1", 0))
        self.port: int = self._socket.getsockname()[1]
        self.accepted = 0
        self.finished: list[socket.socket] = []
        self._sockets: list[socket.socket] = []
        self._acceptor = threading.Thread(target=self._accept, daemon=True)

    def __enter__(self) -> Self:
        self._acceptor.start()
        return self

    def __exit__(self, *_: object) -> None:
        _shut(self._socket, socket.SHUT_RDWR)
        self._acceptor.join()
        self._socket.close()
        for sock in self._sockets:
            _shut(sock, socket.SHUT_RDWR)

    def stop_sending(self) -> None:
        """Each peer sees the end of its input, and what it sends is still read."""
        for sock in self._sockets:
            _shut(sock, socket.SHUT_WR)

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                sock, _ = self._socket.accept()
                sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._sockets.append(sock)
                self.accepted += 1
                threading.Thread(target=self._run, args=[sock], daemon=True).start()

    def _run(self, sock: socket.socket) -> None:
        with sock, contextlib.suppress(OSError, EOFError):
            self.serve(sock)
        self.finished.append(sock)

    def serve(self, sock: socket.socket) -> None:
        raise NotImplementedError


class MockServer(Listener):
    """Answers each startup packet with `reply`, then reads until the other side closes."""

    def __init__(self, reply: bytes) -> None:
        super().__init__()
        self._reply = reply

    def serve(self, sock: socket.socket) -> None:
        with Peer(sock) as peer:
            while (start := peer.read(8)) == wire.SSL_REQUEST:
                peer.send(b"N")
            peer.read(int.from_bytes(start[:4], "big") - len(start))
            peer.send(self._reply)
            peer.until_closed()


class Relay(Listener):
    """Passes connections on to `target`.

    Each read from the server is replaced by the pieces that `tamper` makes of it. While `gate`
    is clear, new connections wait, cancel requests among them.
    """

    def __init__(self, target: Endpoint, tamper: Tamper = lambda data: [data]) -> None:
        super().__init__()
        self._target = target
        self._tamper = tamper
        self.gate = threading.Event()
        self.gate.set()

    def __exit__(self, *details: object) -> None:
        super().__exit__(*details)
        self.gate.set()

    def serve(self, sock: socket.socket) -> None:
        self.gate.wait()
        with self._target.open_socket() as server:
            server.settimeout(None)
            requests = threading.Thread(
                target=_pump, args=[sock, server, lambda data: [data]], daemon=True
            )
            requests.start()
            _pump(server, sock, self._tamper)
            requests.join()


def _pump(source: socket.socket, sink: socket.socket, tamper: Tamper) -> None:
    try:
        while data := source.recv(1 << 16):
            for piece in tamper(data):
                sink.sendall(piece)
    except OSError:
        _shut(source, socket.SHUT_RDWR)
    _shut(sink, socket.SHUT_WR)
