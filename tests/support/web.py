"""Talks to a server's HTTP port, as any outside client would."""

from decimal import Decimal

import requests

ARROW = "application/vnd.apache.arrow.stream"


class Web(requests.Session):
    """Takes paths below /api/v1."""

    def __init__(self, server, token=None):
        super().__init__()
        self.trust_env = False
        self.root = f"{server.http}/api/v1"
        self.headers["Authorization"] = f"Bearer {token or server.token}"

    def request(self, method, url, **options):
        return super().request(method, self.root + url, **{"timeout": 60} | options)

    def sql(self, sql, **fields):
        return self.post("/query/sql", json={"sql": sql, **fields})


def exact(reply, status=200):
    """The JSON of a reply that has this status, with no number read through a float."""
    assert reply.status_code == status, reply.text
    return reply.json(parse_float=Decimal)
