"""What all routes share: admission, limits and the shape of a failure."""

import json

import pytest

from tests.support.web import Web

MIB = 2**20


@pytest.mark.parametrize("authorization", [None, "Bearer wrong", "Basic YTpi", "Bearer ä"])
def test_a_stranger_gets_401_before_the_body_is_judged(web, authorization):
    reply = web.post("/query/sql", data=b"no JSON", headers={"Authorization": authorization})

    assert (reply.status_code, reply.json()["reason"]) == (401, "UNAUTHENTICATED")
    assert reply.headers["www-authenticate"] == "Bearer"


@pytest.mark.parametrize(
    ("path", "status", "reason"),
    [("/nowhere", 404, "NOT_FOUND"), ("/query/sql", 405, "METHOD_NOT_ALLOWED")],
)
def test_a_wrong_path_or_method_has_a_reason_too(web, path, status, reason):
    reply = web.get(path)

    assert (reply.status_code, reply.json()["reason"]) == (status, reason)


def test_the_limits_on_size_and_rate_hold(start_server):
    server = start_server(
        limits={"max_message_mib": 1}, rate_limit={"requests_per_second": 0.01, "burst": 3}
    )
    largest = json.dumps({"sql": "SELECT 1"}).ljust(MIB).encode()

    with Web(server) as web:
        assert web.post("/query/sql", data=largest).status_code == 200
        for of_known_length_or_chunked in (largest + b" ", iter([largest, b" "])):
            reply = web.post("/query/sql", data=of_known_length_or_chunked)
            assert (reply.status_code, reply.json()["reason"]) == (413, "LIMIT_EXCEEDED")
            assert "max_message_mib" in reply.json()["message"]

        reply = web.sql("SELECT 1")
        assert (reply.status_code, reply.json()["reason"]) == (429, "RATE_LIMITED")
        assert 1 < int(reply.headers["retry-after"]) <= 100
