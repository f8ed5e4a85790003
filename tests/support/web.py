"""Talks to a server's HTTP port, as any outside client would."""

import requests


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
