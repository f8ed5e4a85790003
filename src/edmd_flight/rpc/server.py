"""Opens and closes the gRPC port."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
from grpc_health.v1 import health, health_pb2_grpc

from domain.errors import SetupError
from edmd_flight.app.use_case import App

GRACE_SECS = 5
WORKERS = 32


@contextmanager
def serve_grpc(app: App) -> Iterator[int]:
    """Yields the port."""
    address, tls = app.config.grpc.addr, app.config.tls
    # Left to itself, gRPC shares a port that is taken.
    server = grpc.server(ThreadPoolExecutor(WORKERS, "grpc"), options=[("grpc.so_reuseport", 0)])
    health_pb2_grpc.add_HealthServicer_to_server(health.HealthServicer(), server)
    try:
        if tls:
            pair = (tls.key_file.read_bytes(), tls.cert_file.read_bytes())
            port = server.add_secure_port(address, grpc.ssl_server_credentials([pair]))
        else:
            port = server.add_insecure_port(address)
    except RuntimeError:
        raise SetupError(f"cannot serve gRPC at {address}: is the port taken?") from None
    server.start()
    try:
        yield port
    finally:
        server.stop(GRACE_SECS).wait()
