"""One server that posts its events to one receiver."""

import pytest

from tests.support.receiver import Receiver
from tests.support.server import ServerProcess, new_database

TENANTS = [f"e{number}" for number in range(40)]


@pytest.fixture(scope="package")
def shared_receiver():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture(scope="package")
def posting_process(postgres, shared_receiver, tmp_path_factory):
    url = shared_receiver.url.replace("//", "//erp:pass%20word@") + "?token=url-token"
    process = ServerProcess(
        tmp_path_factory.mktemp("events"),
        new_database(postgres),
        TENANTS,
        env={"RUST_LOG": "debug"},
        webhook=shared_receiver.settings | {"erp_webhook_url": url, "erp_webhook_timeout_secs": 60},
        confirmation={"check_interval_secs": 0.2},
        smgw={"sweep_interval_secs": 0.3},
    )
    with process.running():
        yield process


@pytest.fixture
def server(posting_process):
    return posting_process.fresh_tenant()


@pytest.fixture
def receiver(shared_receiver, server):
    shared_receiver.answer = lambda post: 204
    shared_receiver.posts.clear()
    shared_receiver.accepted.clear()
    yield shared_receiver
    server.sql("DELETE FROM outbox")
