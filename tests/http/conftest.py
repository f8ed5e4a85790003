import pytest

from tests.support.web import Web


@pytest.fixture
def web(server):
    with Web(server) as web:
        yield web
