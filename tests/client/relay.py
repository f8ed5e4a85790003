"""A TCP relay on loopback that stands between a client and a real server, and breaks on demand."""

import socket
import socketserver
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

ShouldCut = Callable[[bytes], bool]


class Relay(socketserver.ThreadingTCPServer):
    """Cuts the connection in place of forwarding a piece of data for which a test says so."""

    daemon_threads = True

    def __init__(self, server_url: str) -> None:
        super().__init__(("127.0.0.1", 0), _Connection)
        self.url = f"grpc://127.0.0.1:{self.server_address[1]}"
        self.target = ("127.0.0.1", urlsplit(server_url).port)
        self.cut_request: ShouldCut = lambda data: False
        self.cut_reply: ShouldCut = lambda data: False
        self.cuts = 0


class _Connection(socketserver.BaseRequestHandler):
    server: Relay

    def handle(self) -> None:
        relay = self.server
        with socket.create_connection(relay.target) as upstream:
            arguments = (upstream, self.request, lambda data: relay.cut_reply(data))
            threading.Thread(target=self._forward, args=arguments, daemon=True).start()
            self._forward(self.request, upstream, lambda data: relay.cut_request(data))

    def _forward(self, source: socket.socket, sink: socket.socket, should_cut: ShouldCut) -> None:
        with suppress(OSError):
            while data := source.recv(1 << 16):
                if should_cut(data):
                    self.server.cuts += 1
                    break
                sink.sendall(data)
        for end in (source, sink):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


@contextmanager
def relay_to(server_url: str) -> Iterator[Relay]:
    with Relay(server_url) as relay:
        threading.Thread(target=relay.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield relay
        finally:
            relay.shutdown()


def once_after(byte_count: int) -> ShouldCut:
    passed = 0

    def should_cut(data: bytes) -> bool:
        nonlocal passed
        passed += len(data)
        return passed - len(data) <= byte_count < passed

    return should_cut
