"""Cuts the connection of a Flight call, since pyarrow cannot cancel a call from the server."""

import socket
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address
from urllib.parse import unquote

import psutil


def cut_connection(port: int, peer: str) -> None:
    """`peer` is as gRPC spells it: `ipv4:127.0.0.1:50123`, or `ipv6:%5B::1%5D:50123`."""
    host, _, peer_port = unquote(peer).partition(":")[2].rpartition(":")
    wanted = (port, _plain(host.strip("[]")), int(peer_port))
    for found in psutil.Process().net_connections("tcp"):
        if not found.raddr or found.raddr.port != int(peer_port):
            continue
        # The number may have passed to another socket, so the copy is asked whose it is.
        with suppress(OSError), socket.fromfd(found.fd, found.family, found.type) as copy:
            remote = copy.getpeername()
            if (copy.getsockname()[1], _plain(remote[0]), remote[1]) == wanted:
                copy.shutdown(socket.SHUT_RDWR)


def _plain(host: str) -> IPv4Address | IPv6Address:
    """gRPC serves IPv4 from IPv6 sockets."""
    address = ip_address(host.partition("%")[0])
    return getattr(address, "ipv4_mapped", None) or address
